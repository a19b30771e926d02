"""Cluster extent by random field theory."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentbold.group.corrections import BY_FIELDS, FORMED, WORSLEY

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = f"{FORMED}, and their extent is {BY_FIELDS}."
REFERENCES = [WORSLEY]
NEEDS_NEIGHBOURS = True


def correct(search: Search) -> Corrected:
    field, fwhm, details = search.random_field()
    sizes = np.bincount(search.clusters) / fwhm.prod()
    return search.by_cluster(field.cluster_p(search.threshold, sizes), **details)
