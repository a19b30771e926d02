"""Gaussian smoothing as three matrix products."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]
_ROWS_A_BAND = 12


class Blur:
    """Sums each voxel's neighbours with Gaussian weights of height 1, cut at 4 SD.

    ``sigmas`` are in voxels, and ``index`` gives the flat position of each value in a box of this
    shape. It keeps buffers, so each thread needs its own.
    """

    def __init__(
        self, shape: Sequence[int], sigmas: Sequence[float], index: NDArray[np.intp]
    ) -> None:
        self._index = index
        first, second, self._last = map(_gaussian, shape, sigmas)
        self._first, self._second = list(_bands(first)), list(_bands(second))
        self._box, self._one, self._other = np.zeros((3, *shape), np.float32)

    def __call__(self, values: Singles) -> Singles:
        """Return the weighted sum around each value."""
        box, one, other = self._box, self._one, self._other
        box.reshape(-1)[self._index] = values
        np.matmul(box.reshape(-1, box.shape[2]), self._last, out=one.reshape(-1, box.shape[2]))
        for rows, columns, weights in self._second:
            np.matmul(weights, one[:, columns], out=other[:, rows])
        source, result = other.reshape(len(box), -1), one.reshape(len(box), -1)
        for rows, columns, weights in self._first:
            np.matmul(weights, source[columns], out=result[rows])
        return result.take(self._index)


def _gaussian(size: int, sigma: float) -> Singles:
    distance = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    kernel = np.exp(-0.5 * (distance / sigma) ** 2)
    return np.where(distance <= int(4 * sigma + 0.5), kernel, 0).astype(np.float32)


def _bands(matrix: Singles) -> Iterator[tuple[slice, slice, Singles]]:
    """Cut a banded matrix into blocks that leave out most of its zeros."""
    for start in range(0, len(matrix), _ROWS_A_BAND):
        rows = slice(start, start + _ROWS_A_BAND)
        filled = np.flatnonzero(matrix[rows].any(axis=0))
        columns = slice(filled[0], filled[-1] + 1)
        yield rows, columns, matrix[rows, columns].copy()
