"""Single maps from files or from memory, with missing voxels made plain."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from latentbold.core.errors import InputError
from latentbold.geometry.base import Geometry, require_one_geometry
from latentbold.geometry.images import UNREADABLE, damaged, open_image
from latentbold.geometry.volumes import geometry_of, sample

ImageLike = str | Path | nib.Nifti1Image


def name_of(image: ImageLike) -> str:
    """How a message refers to an image."""
    return str(image if isinstance(image, str | Path) else image.get_filename() or "An image")


def read_geometry(path: Path | str) -> Geometry:
    """Read an image's geometry from its header."""
    return geometry_of(open_image(Path(path)))


def read_volume(source: ImageLike) -> tuple[np.ndarray, Geometry]:
    """Read a single map as float32, with its geometry."""
    path = Path(source) if isinstance(source, str | Path) else None
    image: Any = open_image(path) if path else source
    if math.prod(image.shape[3:]) > 1:
        raise InputError(f"{name_of(source)} holds {image.shape[3]} volumes where one is needed.")
    geometry = geometry_of(image)
    try:
        if path and path.name.endswith(".nii.gz"):  # reading to the end checks the gzip checksum
            with igzip.open(path) as stream:
                image = type(image).from_bytes(stream.read(8 * math.prod(geometry.shape) + 2**24))
        return np.asarray(image.dataobj, np.float32).reshape(geometry.shape), geometry
    except UNREADABLE as error:
        raise damaged(Path(name_of(source)), error) from None


def read_mask(source: ImageLike) -> np.ndarray:
    """Mark the elements of an image that are above zero."""
    return read_volume(source)[0] > 0


def values_at(source: ImageLike, points: np.ndarray) -> np.ndarray:
    """Read an image's value at each point (mm), or zero where it has none."""
    values, geometry = read_volume(source)
    return np.nan_to_num(sample(values, geometry.affine, points))


def load_map(image: ImageLike, mask: ImageLike | None = None) -> tuple[np.ndarray, Geometry]:
    """A map with NaN wherever it has no data: outside its mask or, without one, at exact zeros."""
    values, geometry = read_volume(image)
    covered = values
    if mask is not None:
        covered, of_mask = read_volume(mask)
        require_one_geometry({name_of(image): geometry, name_of(mask): of_mask})
    return np.where((np.abs(covered) > 0) & np.isfinite(values), values, np.nan), geometry
