"""Read a 4D image one volume at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from numpy.typing import NDArray

from latentbold.geometry.images import CUT_SHORT, damaged


def stream_voxels(image: Any, index: NDArray[np.intp]) -> Iterator[NDArray[Any]]:
    """Yield each volume's values at ``index``, which counts voxels in Fortran order.

    A NIfTI file is read once, to its end, so that its checksum is verified.

    Raises
    ------
    InputError
        If the file is cut short or corrupt.
    """
    stored, name = image.dataobj, image.get_filename()
    if not (isinstance(stored, ArrayProxy) and name and name.endswith((".nii", ".nii.gz"))):
        for volume in range(image.shape[3]):
            yield np.asarray(stored[..., volume]).ravel(order="F").take(index)
        return
    scaled = (stored.slope, stored.inter) != (1, 0)
    try:
        for raw in _volumes(Path(name), stored):
            values = raw.take(index)
            yield values * float(stored.slope) + float(stored.inter) if scaled else values
    except CUT_SHORT as error:
        raise damaged(Path(name), error) from None


def _volumes(path: Path, stored: Any) -> Iterator[NDArray[Any]]:
    """Yield the raw volumes, each in the same buffer."""
    buffer = np.empty(int(np.prod(stored.shape[:3])) * stored.dtype.itemsize, np.uint8)
    stream: io.BufferedIOBase
    with igzip.open(path, "rb") if path.suffix == ".gz" else path.open("rb") as stream:
        stream.read(stored.offset)
        for volume in range(stored.shape[3]):
            if stream.readinto(buffer.data) < buffer.size:
                raise EOFError(f"it ends in volume {volume + 1} of {stored.shape[3]}")
            yield buffer.view(stored.dtype)
        while stream.read(1 << 20):
            pass
