"""Whether two contrasts share their noise, and whether a region is a copy of a test's clusters."""

import numpy as np
from scipy import special

from latentbold.geometry.base import Geometry
from latentbold.group.maps import load_maps
from latentbold.group.terms import Pair
from latentbold.stats.linear_model import unit

ALIKE = 0.5
"""The correlation of two contrasts' residuals beyond which one cannot select for the other."""
_TOSS_UP = 0.5  # in z
_FEWEST_TOSS_UPS = 4


def pair_correlation(pair: Pair, threads: int) -> tuple[float, float]:
    """Read two contrasts' maps, and give their `residual_correlation` around their means."""
    first, second = pair.maps
    paths, masks = [*first.paths, *second.paths], [*first.masks, *second.masks]
    values = load_maps(paths, masks, threads=threads, min_coverage=1).values
    left, right = np.split(values, [len(first.paths)])
    for part in (left, right):
        part -= part.mean(axis=0, dtype=float)
    return residual_correlation(left, right, pair.rows)


def residual_correlation(
    first: np.ndarray, second: np.ndarray, pairs: list[tuple[int, int]]
) -> tuple[float, float]:
    """How two tests' errors correlate on average over voxels, and the p value of that.

    `first` and `second` are residuals (participants, voxels); `pairs` are the rows in each of the
    participants who are in both.
    """
    varies = first.any(axis=0) & second.any(axis=0)
    if len(pairs) < 2 or not varies.any():
        return 0.0, 1.0
    left, right = np.transpose(pairs)
    shares = (unit(first[:, varies])[left] * unit(second[:, varies])[right]).mean(1)
    t = abs(shares.mean()) * np.sqrt(len(shares)) / max(shares.std(ddof=1), 1e-12)
    return float(shares.sum()), float(2 * special.stdtr(len(shares) - 1, -t))


def equals_clusters(region: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether a region is, voxel for voxel, some of a map's clusters."""
    return bool(region.any() and (np.isin(labels, labels[region]) & (labels > 0) == region).all())


def has_close_calls(region: np.ndarray, z: np.ndarray, geometry: Geometry) -> bool:
    """Tell whether voxels on both sides of a cluster's edge are near the threshold.

    A region that is known beforehand can match a strong, sharp effect exactly. It cannot foresee on
    which side of the threshold the voxels near it will fall.
    """
    tested = z != 0
    height, inside = np.append(np.abs(z[tested]), 0), np.append(region[tested], False)
    beside = np.unique(geometry.neighbours(tested)[inside[:-1]])
    within, around = height[inside], height[beside[~inside[beside]]]
    close = np.sum(within < within.min() + _TOSS_UP), np.sum(around > within.min() - _TOSS_UP)
    return bool(min(close) >= _FEWEST_TOSS_UPS)
