"""Open NIfTI images with our errors, and turn arrays back into images."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from zlib_ng import zlib_ng

from latentbold.core import limits
from latentbold.core.errors import InputError
from latentbold.core.files import require

CUT_SHORT: tuple[Any, ...] = (OSError, EOFError, zlib.error, isal_zlib.error)
UNREADABLE = (*CUT_SHORT, ImageFileError, HeaderDataError, ValueError)
GZIP_BEST_RATIO = 1032


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxels of a volume and where they lie, in mm."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, image: nib.Nifti1Image) -> "Grid":
        """Return an image's grid."""
        return cls((*image.shape, 1, 1)[:3], image.affine)

    @property
    def voxel_mm(self) -> np.ndarray:
        """The voxel's size along each axis."""
        return nib.affines.voxel_sizes(self.affine)

    def matches(self, other: "Grid") -> bool:
        """Tell whether both grids put the same voxels in the same places."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:.3g}" for size in self.voxel_mm)
        corner = ", ".join(f"{value:.4g}" for value in self.affine[:3, 3])
        axes = "".join(axis or "?" for axis in nib.aff2axcodes(self.affine))
        return f"{' x '.join(map(str, self.shape))} voxels of {sizes} mm ({axes}) from ({corner})"


class DamagedImage(InputError):
    """An image cannot be read. It stops its own participant alone."""


def damaged(path: Path, cause: object) -> InputError:
    """Build the error for an image that cannot be read to its end."""
    return DamagedImage(f"{path} is truncated or corrupt ({cause}). Copy or create it again.")


def open_image(path: Path) -> nib.Nifti1Image:
    """Open an image's header, refusing sizes past the limits. No voxel is read."""
    if path.name.endswith((".gii", ".dtseries.nii", ".dscalar.nii")):
        raise InputError(f"{path}: surface and CIFTI data are not supported. Use volumes (NIfTI).")
    if path.is_file() and not path.stat().st_size:
        raise damaged(path, "it is empty")
    require(path)
    try:
        image = nib.load(path)
    except UNREADABLE as error:
        raise damaged(path, error) from None
    if not isinstance(image, nib.Nifti1Pair | nib.AnalyzeImage):
        raise InputError(f"{path} is not a NIfTI volume. Convert it to one.")
    voxels, volumes = math.prod(image.shape[:3]), math.prod(image.shape[3:])
    if min(image.shape) < 1 or voxels > limits.IMAGE_VOXELS or volumes > limits.IMAGE_VOLUMES:
        raise InputError(
            f"{path}: its header claims a size of {' x '.join(map(str, image.shape))}. The limit "
            f"is {limits.IMAGE_VOXELS:,} voxels by {limits.IMAGE_VOLUMES:,} volumes; the file "
            "is probably damaged."
        )
    if path.name.endswith(".nii.gz") and voxels * volumes > GZIP_BEST_RATIO * path.stat().st_size:
        raise damaged(path, "it is too small for the size in its header")
    if not np.isfinite(image.affine).all() or not np.linalg.det(image.affine):
        raise damaged(path, "its header gives the voxels no position")
    return image  # type: ignore[return-value]


def read_volume(path: Path) -> tuple[np.ndarray, Grid]:
    """Read a three-dimensional image as float32."""
    image = open_image(path)
    if math.prod(image.shape[3:]) > 1:
        raise InputError(f"{path} holds {image.shape[3]} volumes where one is needed.")
    grid = Grid.of(image)
    try:
        if path.name.endswith(".nii.gz"):  # reading to the end checks the gzip checksum
            with igzip.open(path) as stream:
                image = type(image).from_bytes(stream.read(8 * math.prod(grid.shape) + 2**24))
        return image.get_fdata(dtype=np.float32).reshape(grid.shape), grid
    except UNREADABLE as error:
        raise damaged(path, error) from None


def to_image(
    values: np.ndarray, mask: np.ndarray, affine: np.ndarray, outside: float = 0
) -> nib.Nifti1Image:
    """Put values, in the order of ``volume[mask]``, back into a volume."""
    dtype = {"b": np.uint8, "i": np.int32, "u": np.int32}.get(values.dtype.kind, np.float32)
    volume = np.full(mask.shape, outside, dtype=dtype, order="F")
    volume[mask] = values
    image = nib.Nifti1Image(volume, affine)
    image.header.set_xyzt_units("mm")
    return image


def image_bytes(image: nib.Nifti1Image) -> bytes:
    """Return the content of a ``.nii.gz`` file; the same image always gives the same bytes.

    isal is not used here: its output now and then differs between processes.
    """
    packer = zlib_ng.compressobj(1, wbits=31, strategy=zlib_ng.Z_RLE)
    return packer.compress(image.to_bytes()) + packer.flush()
