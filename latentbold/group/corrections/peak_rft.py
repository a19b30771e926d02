"""Peak height by random field theory, or Bonferroni's bound where that is lower."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentbold.group.corrections import BY_FIELDS, WORSLEY

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = f"Each voxel is {BY_FIELDS}, or by Bonferroni's bound if lower."
REFERENCES = [WORSLEY]
NEEDS_NEIGHBOURS = True


def correct(search: Search) -> Corrected:
    field, _, details = search.random_field()
    # The Euler characteristic counts peaks only when they are high. Lower down it falls again,
    # so p is held to at least that of every higher voxel.
    order = np.argsort(-search.height)
    heights, p = search.height[order], np.empty(len(order))
    p[order] = np.maximum.accumulate(field.peak_p(heights))
    return search.by_voxel(np.where(search.height > 1, p.clip(max=1), 1), **details)
