"""Single volumes from files or from memory, with missing voxels made plain."""

import math
from pathlib import Path

import nibabel as nib
import numpy as np

from latentbold.core.errors import InputError, listing
from latentbold.geometry.images import Grid, read_volume

ImageLike = str | Path | nib.Nifti1Image


def name_of(image: ImageLike) -> str:
    """How a message refers to an image."""
    return str(image if isinstance(image, str | Path) else image.get_filename() or "An image")


def load_volume(image: ImageLike) -> tuple[np.ndarray, Grid]:
    """A three-dimensional image as float32, and its grid."""
    if isinstance(image, str | Path):
        return read_volume(Path(image))
    if math.prod(image.shape[3:]) > 1:
        raise InputError(f"{name_of(image)} holds {image.shape[3]} volumes where one is needed.")
    grid = Grid.of(image)
    return np.asarray(image.dataobj, np.float32).reshape(grid.shape), grid


def load_map(image: ImageLike, mask: ImageLike | None = None) -> tuple[np.ndarray, Grid]:
    """A map with NaN wherever it has no data: outside its mask or, without one, at exact zeros."""
    values, grid = load_volume(image)
    covered = values
    if mask is not None:
        covered, mask_grid = load_volume(mask)
        require_same_grid({name_of(image): grid, name_of(mask): mask_grid})
    return np.where((np.abs(covered) > 0) & np.isfinite(values), values, np.nan), grid


def require_same_grid(grids: dict[str, Grid]) -> Grid:
    """The grid that all the named images share; otherwise an error that names the odd ones."""
    kinds: list[list[str]] = []
    for name, grid in grids.items():
        kind = next((names for names in kinds if grids[names[0]].matches(grid)), None)
        if kind is None:
            kinds.append([name])
        else:
            kind.append(name)
    usual, *odd = sorted(kinds, key=len, reverse=True)
    if odd:
        described = "; ".join(f"{listing(names, 5)}: {grids[names[0]]}" for names in odd[:5])
        raise InputError(
            f"Maps are on different grids. {described}. The others, such as {usual[0]}, have "
            f"{grids[usual[0]]}. Resample them to one grid."
        )
    return grids[usual[0]]


def is_region_list(shape: tuple[int, ...]) -> bool:
    """Whether an image is one row of voxels: a list of regions, which are not neighbours."""
    return sum(length > 1 for length in shape) < 2


def is_mni(space: str | None) -> bool:
    """Whether MNI coordinates apply. Images that name no space are taken to be in MNI."""
    return space is None or space.upper().startswith(("MNI", "IXI549", "ICBM"))
