"""Threshold-free cluster enhancement against its permutation maximum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentbold.group.corrections import PERMUTED, WINKLER

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = f"Threshold-free cluster enhancement (Smith & Nichols, 2009) is {PERMUTED}."
REFERENCES = [
    WINKLER,
    "Smith, S. M., & Nichols, T. E. (2009). Threshold-free cluster enhancement. "
    "NeuroImage, 44, 83-98.",
]
NEEDS_NEIGHBOURS = True


def correct(search: Search) -> Corrected:
    def enhance(heights: np.ndarray) -> np.ndarray:
        return search.neighbourhood.enhance(heights, search.two_tailed)

    p, details = search.permute(
        enhance(search.as_t(search.sign * search.statistic)),
        lambda maps: np.array([enhance(row).max() for row in maps]),
    )
    return search.by_voxel(p, **details)
