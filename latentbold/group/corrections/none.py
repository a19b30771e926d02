"""The cluster-forming threshold alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from latentbold.group.search import Corrected, Search

SENTENCE = "Maps are thresholded at p < {cluster_p:g}, uncorrected."
REFERENCES: list[str] = []
NEEDS_NEIGHBOURS = False


def correct(search: Search) -> Corrected:
    return search.by_cluster(None)
