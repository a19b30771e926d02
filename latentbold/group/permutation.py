"""The null distribution of a whole-map measure, by permutation."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from latentbold.group import kernels
from latentbold.stats.linear_model import LinearFit
from latentbold.stats.permutation import Rearrangements

_BATCH = 50  # rearrangements at a time; fixed, so that results do not depend on threads
_TILE = 1024  # voxels at a time, so that their projections stay in cache


def null_distribution(
    fit: LinearFit,
    rearrangements: Rearrangements,
    measure: Callable[[np.ndarray], np.ndarray],
    sign: int = 1,
    threads: int = 1,
) -> np.ndarray:
    """Apply `measure` to the map of `sign` * t, or of the root of F, under each rearrangement.

    `measure` takes float32 maps (rearrangements, voxels) and returns one number for each.
    """
    data, design = rearrangements.data, fit.design
    voxels = data.shape[2]
    tiles = {
        start: np.ascontiguousarray(sign * data[..., start : start + _TILE], np.float32)
        for start in range(0, voxels, _TILE)
    }
    null, dof = np.empty(rearrangements.count), np.full(voxels, fit.dof, np.float32)

    def work(thread: int) -> None:
        buffer = np.empty((_BATCH, voxels), np.float32)
        for first in range(thread * _BATCH, len(null), threads * _BATCH):
            weights = rearrangements.weights(first, first + _BATCH).astype(np.float32, order="C")
            maps = buffer[: weights.shape[1]]
            for start, tile in tiles.items():
                kernels.heights(weights @ tile, len(design.contrast), dof, maps, start)
            null[first : first + _BATCH] = measure(maps)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    return null
