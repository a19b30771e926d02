"""Benjamini and Hochberg's false discovery rate over voxels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = "The false discovery rate over voxels is held at {level:g} (Benjamini & Hochberg, 1995)."
REFERENCES = [
    "Benjamini, Y., & Hochberg, Y. (1995). Controlling the false discovery rate. "
    "Journal of the Royal Statistical Society B, 57, 289-300."
]
NEEDS_NEIGHBOURS = False


def correct(search: Search) -> Corrected:
    return search.by_voxel(false_discovery_rate(search.uncorrected(search.height)))


def false_discovery_rate(p: np.ndarray) -> np.ndarray:
    """The q value of each p value."""
    order, q = np.argsort(-p), np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q
