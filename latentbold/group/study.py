"""A study as group tests see it: its maps, its covariates, and who took part."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError, unknown
from latentbold.core.files import natural
from latentbold.geometry.spaces import is_mni

THIS = "this"
Sweep = tuple[str, float]
"""A parameter, and a value at which a GLM was fitted again."""
People = dict[str, set[str]]
"""Each participant's fingerprints. Two who share one are the same person."""


@dataclass(frozen=True)
class MapFiles:
    """One map for each participant, with any mask, and with a variance where that is used."""

    participants: list[str]
    paths: list[Path]
    masks: list[Path | None]
    variances: list[Path] | None = None

    @classmethod
    def of(cls, rows: pd.DataFrame, with_variances: bool = False) -> "MapFiles":
        """Take the files from `Study.rows`. Maps that are still to be made have none.

        Variances are taken only if everyone has one.
        """
        paths = [Path(cell) for cell in rows["path"].dropna()]
        masks = [Path(cell) if isinstance(cell, str) else None for cell in rows["mask"]]
        known = with_variances and rows["variance"].notna().all()
        variances = [Path(cell) for cell in rows["variance"]] if known else None
        return cls(list(rows.index), paths, masks, variances)


class Study:
    """What is known of a study. Subclasses say where that comes from.

    Attributes
    ----------
    maps
        One row a map, with the columns of a maps table.
    covariates
        One row a participant, indexed by label.
    unusable
        The covariates that cannot be used, each with the reason.
    """

    name: str
    space: str | None
    maps: pd.DataFrame
    covariates: pd.DataFrame
    people: People
    unusable: dict[str, str]

    @property
    def contrasts(self) -> list[str]:
        """The contrasts that have maps."""
        return list(self.maps["contrast"].unique())

    def rows(self, contrast: str, sweep: Sweep | None = None) -> pd.DataFrame:
        """One contrast's maps, indexed by participant in the order of their labels."""
        rows = self.maps[self.maps["contrast"] == contrast]
        if rows.empty:
            raise unknown("contrast", contrast, self.contrasts, f"The study '{self.name}'")
        chosen = rows["sweep_parameter"].isna()
        if sweep in self.sweeps(contrast):
            chosen = (rows["sweep_parameter"] == sweep[0]) & (rows["sweep_value"] == sweep[1])
        rows = rows[chosen].set_index("participant_id")
        return rows.loc[sorted(rows.index, key=lambda name: (natural(name), name))]

    def sweeps(self, contrast: str) -> list[Sweep]:
        """The other parameter values at which a contrast was estimated."""
        rows = self._swept[self._swept["contrast"] == contrast]
        return sorted(zip(rows["sweep_parameter"], rows["sweep_value"], strict=True))

    def pooled_label(self, participant: str) -> str:
        """Name a participant among those of several studies."""
        return participant if self.name == THIS else f"{self.name}:{participant}"

    def require_space(self, other: str, space: str | None) -> None:
        """Refuse another study that is in a different space. "MNI" matches any of its kinds."""
        names = {self.space or "MNI", space or "MNI"}
        if len(names) > 1 and not ("MNI" in names and all(map(is_mni, names))):
            raise InputError(
                f"the study '{other}' is in the space {space}, and this one in {self.space}. "
                "Analyse both in one space."
            )

    @cached_property
    def _swept(self) -> pd.DataFrame:
        return self.maps[["contrast", "sweep_parameter", "sweep_value"]].dropna().drop_duplicates()


def distinctive(people: People) -> People:
    """Drop the fingerprints that several participants have, as of a fixed schedule of events."""
    owners = Counter(mark for marks in people.values() for mark in marks)
    return {who: {mark for mark in marks if owners[mark] == 1} for who, marks in people.items()}


def same_people(first: People, second: People) -> list[tuple[str, str]]:
    """Pair the labels of those who are in both samples."""
    owner = {mark: who for who, marks in second.items() for mark in marks}
    found = ((who, owner[mark]) for who, marks in first.items() for mark in marks & owner.keys())
    return sorted(set(found))
