"""Cluster extent against simulated noise as smooth as the residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentbold.group.corrections import FAMILY_WISE, FORMED

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = (
    f"{FORMED}, and their extent is {FAMILY_WISE} by {{permutations:,}} simulations of noise with "
    "a {acf} autocorrelation fitted to the residuals (Cox et al., 2017)."
)
REFERENCES = [
    "Cox, R. W., Chen, G., Glen, D. R., Reynolds, R. C., & Taylor, P. A. (2017). FMRI clustering "
    "in AFNI: false-positive rates redux. Brain Connectivity, 7, 152-171."
]
NEEDS_NEIGHBOURS = True


def correct(search: Search) -> Corrected:
    from latentbold.group import simulation, smoothness
    from latentbold.stats.permutation import p_values

    settings, residuals = search.settings, search.fit.residuals()
    noise: smoothness.MixedAcf | np.ndarray
    if settings.acf == "mixed":
        noise = smoothness.mixed_acf(residuals, search.mask, search.voxel_mm)
        described = f"mixed ACF a = {noise.a:.3f}, b = {noise.b:.2f} mm, c = {noise.c:.2f} mm"
    else:
        noise = smoothness.classic_fwhm(residuals, search.mask)
        described = f"Gaussian {smoothness.describe(noise * search.voxel_mm)}"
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
