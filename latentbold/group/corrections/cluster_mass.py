"""Cluster mass above the threshold against its permutation maximum."""

from __future__ import annotations

from typing import TYPE_CHECKING

from latentbold.group.corrections import FORMED, PERMUTED, WINKLER

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = f"{FORMED}, and their mass is {PERMUTED}."
REFERENCES = [WINKLER]
NEEDS_NEIGHBOURS = True


def correct(search: Search) -> Corrected:
    return search.permute_clusters(by_mass=True)
