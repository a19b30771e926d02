"""Family-wise error by random field theory (Worsley et al., 1996; Friston et al., 1994)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from latentbold.group.distributions import Distribution

_ROUGHNESS = 4 * np.log(2) / (2 * np.pi)
_TINY = np.finfo(float).eps


def resel_counts(mask: np.ndarray, fwhm: ArrayLike) -> np.ndarray:
    """A mask's resel counts in 0 to 3 dimensions, for a smoothness given in voxels."""
    subsets = [axes for size in range(4) for axes in combinations(range(3), size)]
    cells = {axes: int(full_cells(mask, axes).sum()) for axes in subsets}
    counts = np.zeros(4)
    for axes in subsets:
        net = sum((-1) ** (len(s) - len(axes)) * cells[s] for s in subsets if set(axes) <= set(s))
        counts[len(axes)] += net / np.asarray(fwhm)[list(axes)].prod()
    return counts


def sphere_resels(radius: float, fwhm: ArrayLike) -> np.ndarray:
    """The resel counts of a ball, with radius and smoothness in the same units."""
    size = radius / np.cbrt(np.asarray(fwhm).prod())
    return np.array([1, 4 * size, 2 * np.pi * size**2, 4 / 3 * np.pi * size**3])


def full_cells(mask: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Which edges, squares or cubes along `axes` have every corner in the mask."""
    for axis in axes:
        mask = np.delete(mask, 0, axis) & np.delete(mask, -1, axis)
    return mask


def euler_densities(distribution: Distribution, u: ArrayLike) -> np.ndarray:
    """Euler characteristic densities in 0 to 3 dimensions at height `u`, stacked on axis 0."""
    u, v, k = np.asarray(u, float), distribution.dof, distribution.rank
    if v is None:
        factors = np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi) * np.array([u**0, u, u**2 - 1])
    elif k is None:
        ratio = np.exp(special.gammaln((v + 1) / 2) - special.gammaln(v / 2)) / np.sqrt(v / 2)
        decay = (1 + u**2 / v) ** ((1 - v) / 2) / np.sqrt(2 * np.pi)
        factors = decay * np.array([u**0, u * ratio, u**2 * (v - 1) / v - 1])
    else:
        x = np.maximum(k * u / v, _TINY)
        cubic = (v - 1) * (v - 2) * x**2 - (2 * v * k - v - k - 1) * x + (k - 1) * (k - 2)
        base = (1 - (v + k) / 2) * np.log1p(x) - special.gammaln(v / 2) - special.gammaln(k / 2)
        terms = [
            2 ** (1 - d / 2) * np.exp(base + special.gammaln((v + k - d) / 2)) * x ** ((k - d) / 2)
            for d in (1, 2, 3)
        ]
        factors = np.array(terms) * np.array([x**0, (v - 1) * x - (k - 1), cubic])
    return np.array(
        [distribution.tail(u), *(_ROUGHNESS ** (d / 2) * factors[d - 1] for d in (1, 2, 3))]
    )


@dataclass(frozen=True)
class RandomField:
    """A smooth statistic map over a search region.

    `tails` is 2 where both signs are searched. `maps` above 1 describes the minimum of that many
    independent maps under the global null.
    """

    distribution: Distribution
    resels: np.ndarray
    n_voxels: int
    tails: int = 1
    maps: int = 1

    def expected_clusters(self, u: ArrayLike) -> np.ndarray:
        """The expected Euler characteristic above `u`."""
        densities = self._densities(u)
        # A region full of holes has negative resel counts, yet holds at least one voxel.
        return np.asarray(
            self.tails * np.maximum(np.tensordot(self.resels, densities, 1), densities[0])
        )

    def peak_p(self, u: ArrayLike) -> np.ndarray:
        """The chance of a peak as high as `u` anywhere; Bonferroni's bound where that is lower."""
        one_voxel = self.tails * self.distribution.tail(u) ** self.maps
        return np.asarray(
            np.minimum(-np.expm1(-self.expected_clusters(u)), self.n_voxels * one_voxel)
        )

    def cluster_p(self, u: float, size: ArrayLike) -> np.ndarray:
        """The chance of a cluster of `size` resels or more above `u`, anywhere."""
        densities, d = self._densities(u), np.flatnonzero(self.resels).max()
        one_cluster = np.ones_like(size, float)
        if d > 0:
            scaled = special.gamma(d / 2 + 1) * np.asarray(size) * densities[d] / densities[0]
            one_cluster = np.exp(-(scaled ** (2 / d)))
        return np.asarray(-np.expm1(-self.expected_clusters(u) * one_cluster))

    def _densities(self, u: ArrayLike) -> np.ndarray:
        single = np.maximum(euler_densities(self.distribution, u), _TINY)
        flag = np.sqrt(np.pi) / special.gamma(np.arange(1, 5) / 2)
        flag = flag.reshape(4, *[1] * (single.ndim - 1))
        factor = product = single * flag
        for _ in range(self.maps - 1):
            product = np.array([(product[: d + 1] * factor[d::-1]).sum(axis=0) for d in range(4)])
        return np.asarray(product / flag)
