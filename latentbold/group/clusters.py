"""Clusters and their peaks, found and listed as SPM does."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from latentbold.geometry.base import Geometry
from latentbold.group.kernels import enhance, largest_cluster

_SEPARATION_MM = 8
_PEAKS = 3


class Neighbourhood:
    """Which elements of a mask touch, and the measures of a flat map that depend on that."""

    def __init__(self, geometry: Geometry, mask: np.ndarray) -> None:
        self._neighbours = geometry.neighbours(mask)
        self._coordinates = geometry.coordinates(mask)

    def label(self, statistic: np.ndarray, passing: np.ndarray, min_voxels: int = 1) -> np.ndarray:
        """Number the clusters of `passing` elements from 1, highest peak first.

        Elements of opposite sign never join.
        """
        members = np.flatnonzero(passing)
        members = members[np.argsort(-np.abs(statistic[members]), kind="stable")]
        side = np.append(np.where(statistic < 0, -1, 1) * passing, 0)
        rank = np.zeros(len(statistic), int)
        rank[members] = np.arange(len(members))
        beside = self._neighbours[members]
        rows, columns = np.nonzero(side[beside] == side[members, None])
        links = np.ones(len(rows), bool), (rows, rank[beside[rows, columns]])
        graph = sparse.csr_array(links, shape=(len(members), len(members)))
        found = connected_components(graph, directed=False)[1]
        large = np.bincount(found)[found] >= min_voxels
        labels = np.zeros(len(statistic), np.int32)
        labels[members[large]] = pd.factorize(found[large])[0] + 1
        return labels

    def peaks(self, height: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        """Find each cluster's highest peaks, up to three and more than 8 mm apart.

        Returns `cluster x y z voxel`, highest first within a cluster; `voxel` indexes `height`.
        """
        voxels = np.flatnonzero(labels)
        beside = self._neighbours[voxels]
        higher = np.append(height, 0)[beside] > height[voxels, None]
        same_cluster = np.append(labels, 0)[beside] == labels[voxels, None]
        voxels = voxels[~(higher & same_cluster).any(axis=1)]
        places = self._coordinates[voxels]
        kept: dict[int, list[int]] = {}
        for peak in np.lexsort((-height[voxels], labels[voxels])):
            others = kept.setdefault(labels[voxels[peak]], [])
            if len(others) < _PEAKS and all(
                np.linalg.norm(places[peak] - places[other]) > _SEPARATION_MM for other in others
            ):
                others.append(peak)
        rows = np.array([peak for peaks in kept.values() for peak in peaks], int)
        table = pd.DataFrame(places[rows].round(2) + 0.0, columns=["x", "y", "z"])
        table.insert(0, "cluster", labels[voxels[rows]])
        return table.assign(voxel=voxels[rows])

    def largest_cluster(
        self, maps: np.ndarray, threshold: float, two_tailed: bool, by_mass: bool = False
    ) -> np.ndarray:
        """The largest extent, or mass above `threshold`, in each row of float32 `maps`."""
        largest, waiting = np.empty(len(maps)), np.zeros(maps.shape[1] + 1, np.float32)
        largest_cluster(maps, threshold, two_tailed, by_mass, self._neighbours, waiting, largest)
        return largest

    def enhance(self, heights: np.ndarray, two_tailed: bool) -> np.ndarray:
        """Threshold-free cluster enhancement of one map; each sign is enhanced by itself."""
        heights = heights.astype(np.float32, copy=False)
        scores = np.zeros(len(heights))
        for tail in (heights, -heights) if two_tailed else (heights,):
            voxels = _highest_first(tail)
            beside = self._neighbours.take(voxels, axis=0)  # so the loop reads its rows in order
            labels = np.zeros(len(heights) + 1, np.int32)
            scores[voxels] = enhance(tail.take(voxels), voxels, beside, labels)
        return scores


def cluster_table(peaks: pd.DataFrame, labels: np.ndarray, statistic: np.ndarray) -> pd.DataFrame:
    """One row a cluster: its highest peak, its size, and its other peaks as text."""
    table = peaks.drop_duplicates("cluster").reset_index(drop=True)
    others = peaks[peaks["cluster"].duplicated()]
    text: dict[int, list[str]] = {}
    for cluster, x, y, z, voxel in others.itertuples(index=False):
        text.setdefault(cluster, []).append(f"{statistic[voxel]:.2f} at ({x:g}, {y:g}, {z:g})")
    return table.assign(
        peak_t=statistic[table["voxel"]],
        n_voxels=np.bincount(labels)[table["cluster"]],
        subpeaks=["; ".join(text[c]) if c in text else None for c in table["cluster"]],
    )


def _highest_first(heights: np.ndarray) -> np.ndarray:
    """Order the positions of the positive float32 heights, twice as fast as `argsort`.

    Positive floats sort as their bits do, so a height and its position make one integer to sort.
    """
    positions = np.flatnonzero(heights > 0)
    keys = heights.take(positions).view(np.int32).astype(np.int64) << 32 | positions
    keys.sort()
    return keys[::-1].astype(np.int32)  # the lower half is the position
