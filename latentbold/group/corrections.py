"""Corrections for multiple comparisons. Each takes a Search and returns an Corrected."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from latentbold.group import simulation, smoothness
from latentbold.group.permutation import null_distribution
from latentbold.group.random_fields import RandomField, resel_counts, sphere_resels
from latentbold.group.search import Corrected, Search
from latentbold.group.variances import is_understated
from latentbold.stats.permutation import Rearrangements, p_values


def cluster_permutation(search: Search, by_mass: bool = False) -> Corrected:
    """Cluster extent, or mass above the threshold, against its permutation maximum."""
    threshold = float(_root(search, search.threshold))
    excess = (_root(search, search.height) - threshold).clip(0) if by_mass else search.clusters > 0
    p, details = _permute(
        search,
        np.bincount(search.clusters, excess),
        lambda maps: search.neighbourhood.largest_cluster(
            maps, threshold, search.two_tailed, by_mass
        ),
    )
    return search.by_cluster(p, **details)


def cluster_mass(search: Search) -> Corrected:
    """Cluster mass against its permutation maximum."""
    return cluster_permutation(search, by_mass=True)


def peak_permutation(search: Search) -> Corrected:
    """Each voxel's height against the permutation maximum."""

    def highest(maps: np.ndarray) -> np.ndarray:
        top: np.ndarray = maps.max(axis=1)
        return np.maximum(top, -maps.min(axis=1)) if search.two_tailed else top

    p, details = _permute(search, _root(search, search.height), highest)
    return search.by_voxel(p, **details)


def tfce(search: Search) -> Corrected:
    """Threshold-free cluster enhancement against its permutation maximum."""
    enhance = partial(search.neighbourhood.enhance, two_tailed=search.two_tailed)
    p, details = _permute(
        search,
        enhance(_root(search, search.sign * search.fit.statistic)),
        lambda maps: np.array([enhance(row).max() for row in maps]),
    )
    return search.by_voxel(p, **details)


def cluster_rft(search: Search) -> Corrected:
    """Cluster extent by random field theory."""
    field, fwhm, details = _random_field(search)
    sizes = np.bincount(search.clusters) / fwhm.prod()
    return search.by_cluster(field.cluster_p(search.threshold, sizes), **details)


def peak_rft(search: Search) -> Corrected:
    """Peak height by random field theory, or Bonferroni's bound where that is lower."""
    field, _, details = _random_field(search)
    # The Euler characteristic counts peaks only when they are high. Lower down it falls again,
    # so p is held to at least that of every higher voxel.
    order = np.argsort(-search.height)
    heights, p = search.height[order], np.empty(len(order))
    p[order] = np.maximum.accumulate(field.peak_p(heights))
    return search.by_voxel(np.where(search.height > 1, p.clip(max=1), 1), **details)


def cluster_simulation(search: Search) -> Corrected:
    """Cluster extent against simulated noise as smooth as the residuals."""
    settings, residuals = search.settings, smoothness.standardize(search.residuals)
    noise: smoothness.MixedAcf | np.ndarray
    if settings.acf == "mixed":
        noise = smoothness.mixed_acf(residuals, search.mask, search.voxel_mm)
        described = f"mixed ACF a = {noise.a:.3f}, b = {noise.b:.2f} mm, c = {noise.c:.2f} mm"
    else:
        noise = smoothness.classic_fwhm(residuals, search.mask)
        described = f"Gaussian {_millimetres(noise * search.voxel_mm)}"
    largest = simulation.largest_clusters(
        search.region,
        search.voxel_mm,
        noise,
        settings.cluster_p,
        search.two_tailed,
        settings.permutations,
        settings.seed,
        search.threads,
    )
    p = p_values(np.bincount(search.clusters), np.append(largest, np.inf))
    return search.by_cluster(p, smoothness=described, permutations=len(largest))


def fdr(search: Search) -> Corrected:
    """Benjamini and Hochberg's false discovery rate over voxels."""
    return search.by_voxel(false_discovery_rate(search.uncorrected(search.height)))


def none(search: Search) -> Corrected:
    """The cluster-forming threshold alone."""
    return Corrected(None, search.clusters > 0, {"threshold": search.threshold})


def false_discovery_rate(p: np.ndarray) -> np.ndarray:
    """The q value of each p value."""
    order, q = np.argsort(-p), np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q


def _root(search: Search, statistic: np.ndarray | float) -> np.ndarray:
    """Permutations work on the root of F, which has the scale of t."""
    return np.asarray(np.sqrt(statistic) if search.fit.design.is_f else statistic)


def _permute(
    search: Search, observed: np.ndarray, measure: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, dict[str, Any]]:
    fit, settings = search.fit, search.settings
    ways = Rearrangements(fit, settings.permutations, settings.seed, flips=is_understated(fit))
    null = null_distribution(fit, ways, measure, search.sign, search.threads)
    # The arrangement observed, and any mirror image of it, must tie with it despite rounding.
    null[np.isclose(null, null[0], rtol=1e-6)] = observed.max()
    kind = "sign flips" if ways.flips else "permutations"
    details = {"permutations": ways.count, "rearranged": f"all {kind}" if ways.exact else kind}
    return p_values(observed, null), details


def _random_field(search: Search) -> tuple[RandomField, np.ndarray, dict[str, Any]]:
    fwhm = smoothness.spm_fwhm(search.residuals, search.mask)
    if search.radius is None:
        resels = resel_counts(search.region, fwhm)
    else:
        resels = sphere_resels(search.radius, fwhm * search.voxel_mm)
    field = RandomField(search.distribution, resels, len(search.height), 1 + search.two_tailed)
    return field, fwhm, {"smoothness": _millimetres(fwhm * search.voxel_mm), "resels": resels[3]}


def _millimetres(fwhm: np.ndarray) -> str:
    return "FWHM " + " x ".join(f"{width:.1f}" for width in fwhm) + " mm"
