"""Clusters and their peaks, found and listed as SPM does."""

import numpy as np
import pandas as pd
from scipy import ndimage

from latentbold.geometry.maps import is_region_list

_SEPARATION_MM = 8
_PEAKS = 3


def neighbourhood(shape: tuple[int, ...]) -> np.ndarray:
    """Voxels that share a face or an edge; none, in an image that is only a list of regions."""
    if is_region_list(shape):
        return np.pad(np.ones((1, 1, 1), bool), 1)
    return np.asarray(ndimage.generate_binary_structure(3, 2))


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds a mask."""
    return tuple(ndimage.find_objects(mask.astype(np.int8))[0])


def volume(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """In-mask values as a 3D array that is zero elsewhere."""
    result = np.zeros(mask.shape, values.dtype)
    result[mask] = values
    return result


def label_clusters(
    statistic: np.ndarray, passing: np.ndarray, mask: np.ndarray, min_voxels: int = 1
) -> np.ndarray:
    """Number the clusters of `passing` voxels from 1, highest peak first. Signs are kept apart."""
    labels = np.zeros(len(statistic), np.int32)
    for side in (passing & (statistic >= 0), passing & (statistic < 0)):
        found = ndimage.label(volume(side, mask), neighbourhood(mask.shape))[0][mask]
        labels[side] = found[side] + labels.max(initial=0)
    sizes = np.bincount(labels)
    passing = passing & (sizes[labels] >= min_voxels)
    by_height = labels[passing][np.argsort(-np.abs(statistic[passing]), kind="stable")]
    ranked, numbers = pd.unique(by_height), np.zeros(len(sizes), np.int32)
    numbers[ranked] = np.arange(1, len(ranked) + 1)
    return np.asarray(numbers[labels])


def find_peaks(
    height: np.ndarray, labels: np.ndarray, mask: np.ndarray, affine: np.ndarray
) -> pd.DataFrame:
    """Each cluster's highest peaks, up to three and more than 8 mm apart.

    Returns `cluster x y z voxel`, highest first within a cluster; `voxel` indexes `height`.
    """
    voxels = np.flatnonzero(labels)
    indices = np.argwhere(mask)[voxels]
    heights, clusters = (np.pad(volume(values, mask), 1) for values in (height, labels))
    is_peak = np.ones(len(voxels), bool)
    for step in np.argwhere(neighbourhood(mask.shape)):
        beside = tuple((indices + step).T)
        is_peak &= (heights[beside] <= height[voxels]) | (clusters[beside] != labels[voxels])
    voxels, places = voxels[is_peak], indices[is_peak] @ affine[:3, :3].T + affine[:3, 3]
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
