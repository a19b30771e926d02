"""The maps of a conjunction, and whether they are independent enough for the global null."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from latentbold.core.errors import InputError
from latentbold.group.study import MapFiles, Study, same_people


class TMap(NamedTuple):
    """A finished test's t map. `z` is its z map, if some voxels have fewer degrees of freedom."""

    path: Path
    mask: Path
    dof: float
    z: Path | None = None


@dataclass(frozen=True)
class Term:
    """One map of a conjunction: a finished test, or else the plain mean of participants' maps.

    `maps` is None where they are not needed, or a study's folder was copied without them.
    """

    title: str
    study: Study
    finished: TMap | None
    maps: MapFiles | None


@dataclass(frozen=True)
class Pair:
    """Two terms that may share participants, with those participants' rows in each."""

    titles: tuple[str, str]
    maps: tuple[MapFiles, MapFiles]
    rows: list[tuple[int, int]]
    same_study: bool


def possibly_dependent(terms: Sequence[Term]) -> list[Pair]:
    """Pair the terms that share participants, or might: the data must settle equal labels."""
    pairs = []
    for first, second in combinations(terms, 2):
        shared = same_people(first.study.people, second.study.people)
        if first.maps is None or second.maps is None:
            if shared:
                raise InputError(
                    f"the global null assumes independent maps, but {first.title} and "
                    f'{second.title} come from the same participants. Use null = "conjunction".'
                )
            continue
        left, right = first.maps.participants, second.maps.participants
        same_study = first.study is second.study
        if same_study or not shared:
            shared = [(who, who) for who in left]
        rows = [(left.index(a), right.index(b)) for a, b in shared if a in left and b in right]
        if rows:
            titles, maps = (first.title, second.title), (first.maps, second.maps)
            pairs.append(Pair(titles, maps, rows, same_study))
    return pairs
