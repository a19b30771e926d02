"""The null distribution of a whole-map measure, by permutation."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from latentbold.group import kernels, variances
from latentbold.group.fitting import VoxelFit
from latentbold.stats.linear_model import LinearFit, plain_basis, unit
from latentbold.stats.permutation import Rearrangements

_BATCH = 50  # rearrangements at a time; fixed, so that results do not depend on threads
_TILE = 1024  # voxels at a time, so that their projections stay in cache


class _Tile(NamedTuple):
    """Some voxels' residuals. `mixing` turns their projections into those on their own bases."""

    data: np.ndarray
    mixing: np.ndarray | None


class NullModel:
    """The residuals of the nuisance model at the voxels searched, ready to be rearranged.

    Where weights differ between voxels, so do the design's bases. Each is then kept as a small
    matrix that mixes the projections on one shared basis, since the bases themselves would take as
    much memory as the maps for each regressor.

    Parameters
    ----------
    unequal
        Whether participants may differ in variance although the fit has no weights.
    """

    def __init__(self, fit: VoxelFit, searched: np.ndarray, unequal: bool) -> None:
        self._fit, self._dof = fit, fit.dof[searched].astype(np.float32)
        if fit.weights_vary:
            self._basis = plain_basis(fit.design)
            blocks = fit.each(partial(_weighted_tiles, self._basis), searched)
        else:
            blocks = fit.each(lambda own: _tiles(unit(own.null_residuals)), searched)
            self._basis = fit.each(lambda own: own.basis[..., 0], np.flatnonzero(searched)[:1])[0]
        self._tiles = [tile for block in blocks for tile in block]
        if unequal and not fit.weighted:
            variances.refit_nuisance(fit.design, [tile.data for tile in self._tiles])

    def distribution(
        self, ways: Rearrangements, measure: Callable[[np.ndarray], np.ndarray], sign: int
    ) -> np.ndarray:
        """Apply `measure` to the map of `sign` * t, or of the root of F, under each rearrangement.

        `measure` takes float32 maps (rearrangements, voxels) and returns one number for each.
        """
        null, threads = np.empty(ways.count), self._fit.threads
        rank, basis = len(self._fit.design.contrast), sign * self._basis

        def work(thread: int) -> None:
            buffer = np.empty((_BATCH, len(self._dof)), np.float32)
            for first in range(thread * _BATCH, len(null), threads * _BATCH):
                weights = ways.weights(basis, first, first + _BATCH).astype(np.float32, order="C")
                maps, start = buffer[: weights.shape[1]], 0
                for data, mixing in self._tiles:
                    projections = weights @ data
                    if mixing is not None:
                        kernels.mix(projections, mixing)
                    kernels.heights(projections, rank, self._dof, maps, start)
                    start += data.shape[1]
                null[first : first + _BATCH] = measure(maps)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
        return null


def _weighted_tiles(shared: np.ndarray, fit: LinearFit) -> list[_Tile]:
    """Scale the weights so that the last vector of each voxel's basis needs no mixing."""
    scale = fit.scale / np.sqrt(shared[-1] ** 2 @ fit.scale**2)
    data = scale * unit(fit.null_residuals)
    if len(shared) == 1:
        return _tiles(data)
    overlap = shared @ (fit.basis * scale)  # of each own vector with each weighted shared one
    return _tiles(data, np.linalg.inv(overlap.T).transpose(1, 2, 0))


def _tiles(data: np.ndarray, mixing: np.ndarray | None = None) -> list[_Tile]:
    def cut(array: np.ndarray, start: int) -> np.ndarray:
        return np.ascontiguousarray(array[..., start : start + _TILE], np.float32)

    starts = range(0, data.shape[1], _TILE)
    return [_Tile(cut(data, n), None if mixing is None else cut(mixing, n)) for n in starts]
