"""Each voxel's height against the permutation maximum."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentbold.group.corrections import PERMUTED, WINKLER

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = f"Each voxel is {PERMUTED}."
REFERENCES = [WINKLER]
NEEDS_NEIGHBOURS = False


def correct(search: Search) -> Corrected:
    def highest(maps: np.ndarray) -> np.ndarray:
        top: np.ndarray = maps.max(axis=1)
        return np.maximum(top, -maps.min(axis=1)) if search.two_tailed else top

    p, details = search.permute(search.as_t(search.height), highest)
    return search.by_voxel(p, **details)
