"""Open and save NIfTI files, with our errors."""

import math
import zlib
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from zlib_ng import zlib_ng

from latentbold.core import limits
from latentbold.core.errors import InputError
from latentbold.core.files import require

CUT_SHORT: tuple[Any, ...] = (OSError, EOFError, zlib.error, isal_zlib.error)
UNREADABLE = (*CUT_SHORT, ImageFileError, HeaderDataError, ValueError)
GZIP_BEST_RATIO = 1032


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


def image_bytes(image: nib.Nifti1Image) -> bytes:
    """Return the content of a ``.nii.gz`` file; the same image always gives the same bytes.

    isal is not used here: its output now and then differs between processes.
    """
    packer = zlib_ng.compressobj(1, wbits=31, strategy=zlib_ng.Z_RLE)
    return packer.compress(image.to_bytes()) + packer.flush()
