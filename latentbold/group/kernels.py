"""Compiled inner loops of the permutation and simulation tests.

Maps are flat arrays, and `neighbours` are rows of `Geometry.neighbours`. Scratch arrays have one
element more than a map, which stands for a neighbour that is not there and always holds zero.
"""

import numpy as np
from numba import njit


@njit(fastmath=True, cache=True, nogil=True, error_model="numpy")
def heights(
    projections: np.ndarray, rank: int, dof: np.ndarray, maps: np.ndarray, start: int
) -> None:
    """Write t, or the root of F, into `maps[:, start:]` from projections of unit-length data."""
    regressors, count, width = projections.shape
    left = np.empty(width, np.float32)
    factor, floor = dof[start : start + width] / np.float32(rank), np.float32(1e-7)
    for row in range(count):
        first, out = projections[0, row], maps[row, start : start + width]
        for v in range(width):
            left[v] = np.float32(1) - first[v] * first[v]
            out[v] = first[v]
        for j in range(1, regressors):
            other = projections[j, row]
            for v in range(width):
                left[v] -= other[v] * other[v]
            if j < rank:
                for v in range(width):
                    out[v] = np.sqrt(out[v] * out[v] + other[v] * other[v])
        for v in range(width):
            out[v] *= np.sqrt(factor[v] / max(left[v], floor))


@njit(fastmath=True, cache=True, nogil=True)
def mix(projections: np.ndarray, mixing: np.ndarray) -> None:
    """Multiply each voxel's projections by its upper triangular matrix, whose last entry is 1."""
    regressors, count, width = projections.shape
    for row in range(count):
        for j in range(regressors - 1):
            own, factor = projections[j, row], mixing[j, j]
            for v in range(width):
                own[v] *= factor[v]
            for k in range(j + 1, regressors):
                other, factor = projections[k, row], mixing[j, k]
                for v in range(width):
                    own[v] += factor[v] * other[v]


@njit(cache=True, nogil=True, error_model="numpy")
def largest_cluster(
    maps: np.ndarray,
    threshold: float,
    two_tailed: bool,
    by_mass: bool,
    neighbours: np.ndarray,
    waiting: np.ndarray,
    largest: np.ndarray,
) -> None:
    """Write each map's largest extent or mass into `largest`. `waiting` starts as zeros."""
    seeds, queue = np.empty(len(waiting), np.int32), np.empty(len(waiting), np.int32)
    upper = np.float32(threshold)
    for row in range(len(maps)):
        values, found, best = maps[row], 0, 0.0
        for start in range(0, len(values), 64):
            # Few voxels pass, so a vectorised look at each stretch saves most of the scan.
            stretch, passing = values[start : start + 64], np.int32(0)
            for v in range(len(stretch)):
                passing |= np.int32(abs(stretch[v]) > upper)
            for v in range(len(stretch) if passing else 0):
                if stretch[v] > upper or (two_tailed and stretch[v] < -upper):
                    seeds[found] = start + v
                    waiting[seeds[found]] = stretch[v]
                    found += 1
        for seed in range(found):
            value = waiting[seeds[seed]]
            if value == 0:
                continue
            queue[0], waiting[seeds[seed]] = seeds[seed], 0
            done, size, total = 0, 1, np.float64(abs(value))
            while done < size:
                for neighbour in neighbours[queue[done]]:
                    if waiting[neighbour] * value > 0:
                        total += abs(waiting[neighbour])
                        queue[size], waiting[neighbour] = neighbour, 0
                        size += 1
                done += 1
            best = max(best, total - size * threshold if by_mass else float(size))
        largest[row] = best


@njit(cache=True, nogil=True, error_model="numpy")
def enhance(
    height: np.ndarray, voxels: np.ndarray, neighbours: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Exact TFCE (extent^0.5, height^2) of voxels given in falling order of positive height.

    As the threshold falls each voxel joins its neighbours' clusters, and becomes the parent of the
    last voxel to have joined each. A cluster's extent is constant from a voxel down to its parent,
    so the integral is a sum along parents. `labels` starts as zeros.
    """
    count = len(height)
    merged, last = np.empty(count + 1, np.int32), np.empty(count + 1, np.int32)
    parent, extent = np.empty(count, np.int32), np.empty(count, np.int32)
    near = np.empty(neighbours.shape[1] + 1, np.int32)
    clusters = 0
    for i in range(count):
        found, previous = 0, 0
        for k in range(neighbours.shape[1]):  # without branches, which would be unpredictable here
            label = labels[np.uint32(neighbours[i, k])]
            near[np.uint32(found)] = label
            new = (label != 0) & (label != previous)
            found += new
            previous = label if new else previous
        own, size = 0, 1
        for j in range(found):
            root = near[j]
            while merged[root] != root:
                merged[root] = merged[merged[root]]
                root = merged[root]
            if root == own:
                continue
            parent[last[root]] = i
            size += extent[last[root]]
            if own:
                merged[max(own, root)] = min(own, root)
            own = min(own, root) if own else root
        if own == 0:
            clusters += 1
            own = merged[clusters] = clusters
        labels[voxels[i]], last[own], extent[i], parent[i] = own, i, size, -1
    score = np.empty(count)
    for i in range(count - 1, -1, -1):
        above, top = parent[i], np.float64(height[i])
        bottom, rest = (np.float64(height[above]), score[above]) if above >= 0 else (0.0, 0.0)
        score[i] = rest + np.sqrt(extent[i]) * (top * top * top - bottom * bottom * bottom) / 3
    return score
