"""Measures of whole maps that depend on which voxels touch: largest cluster and TFCE."""

import numpy as np

from latentbold.group import kernels
from latentbold.group.clusters import bounding_box, neighbourhood


class Lattice:
    """The voxels of a mask, laid out for the compiled loops."""

    def __init__(self, mask: np.ndarray) -> None:
        padded = np.pad(mask[bounding_box(mask)], 1)
        steps = np.argwhere(neighbourhood(mask.shape)) - 1
        offsets = steps @ [padded.shape[1] * padded.shape[2], padded.shape[2], 1]
        self._offsets = offsets[offsets != 0].astype(np.int32)
        self._position = np.flatnonzero(padded).astype(np.int32)
        self._size = padded.size

    def largest_cluster(
        self, maps: np.ndarray, threshold: float, two_tailed: bool, by_mass: bool = False
    ) -> np.ndarray:
        """The largest extent, or mass above `threshold`, in each row of float32 `maps`."""
        largest, grid = np.empty(len(maps)), np.zeros(self._size, np.float32)
        kernels.largest_cluster(
            maps, threshold, two_tailed, by_mass, self._position, self._offsets, grid, largest
        )
        return largest

    def enhance(self, heights: np.ndarray, two_tailed: bool) -> np.ndarray:
        """Threshold-free cluster enhancement of one map; each sign is enhanced by itself."""
        heights = heights.astype(np.float32, copy=False)
        order = np.argsort(heights)
        ranked = heights[order]
        tails = [order[np.searchsorted(ranked, 0, "right") :][::-1]]
        if two_tailed:
            tails.append(order[: np.searchsorted(ranked, 0, "left")])
        scores, grid = np.zeros(len(heights)), np.zeros(self._size, np.int32)
        for voxels in tails:
            scores[voxels] = kernels.enhance(
                np.abs(heights[voxels]), self._position[voxels], self._offsets, grid
            )
        return scores
