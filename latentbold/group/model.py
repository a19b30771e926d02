"""One group test of one contrast: whose maps it takes, and its design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, Note, blame, listing
from latentbold.core.settings import Kind
from latentbold.group.covariates import STUDY, design_of, tested_factors
from latentbold.group.settings import GroupTest
from latentbold.group.study import MapFiles, People, Study, Sweep, same_people
from latentbold.stats.group_design import GroupDesign
from latentbold.tables.columns import as_text, column, stack
from latentbold.tables.selection import select_rows
from latentbold.tables.syntax import fold

_FEWEST_IN_GROUP = 3


@dataclass(frozen=True)
class GroupModel:
    """A test's inputs. Participants of other studies have `study:` in front of their labels.

    Attributes
    ----------
    contrast
        What tables call the contrast, or the difference, that is tested.
    maps
        One contrast's maps; or two contrasts', whose difference is tested.
    variance_groups
        Each participant's group, where groups have their own variances.
    factors
        The covariates whose groups are compared.
    """

    name: str
    test: GroupTest
    contrast: str
    maps: list[MapFiles]
    design: GroupDesign
    variance_groups: np.ndarray | None
    factors: list[str]
    notes: list[Note]
    studies: Sequence[Study] = field(compare=False)
    covariates: pd.DataFrame = field(compare=False)

    @property
    def title(self) -> str:
        """What messages call this test."""
        return f"group.{self.name}, {self.contrast}"

    @property
    def contrasts(self) -> tuple[str, ...]:
        """The first-level contrasts that are read."""
        return self.test.paired or (self.contrast,)

    @property
    def participants(self) -> list[str]:
        """Those who are tested, in the order of the design."""
        return self.maps[0].participants

    @property
    def effect(self) -> str:
        """The tested effect, as the plan names it."""
        return "; ".join(self.test.effects)

    @property
    def people(self) -> People:
        """The fingerprints of those who are tested."""
        marks = {s.pooled_label(who): own for s in self.studies for who, own in s.people.items()}
        return {who: marks.get(who, set()) for who in self.participants}

    def gather(self, read: Callable[[Study, str], pd.DataFrame]) -> list[pd.DataFrame]:
        """For each contrast, join the tables that `read` gives by study, in the design's order."""
        return [
            _pooled({study: read(study, contrast) for study in self.studies}).loc[self.participants]
            for contrast in self.contrasts
        ]


def build_model(
    name: str, test: GroupTest, contrast: str, studies: Sequence[Study], sweep: Sweep | None = None
) -> GroupModel:
    """Gather and check what a test needs for one contrast. The first of the studies is this one."""
    with blame(f"group.{name}, {contrast}"):
        _require_poolable(studies)
        parts = [
            _pooled({study: study.rows(each, sweep) for study in studies})
            for each in test.paired or (contrast,)
        ]
        table = _covariates(test, studies)
        chosen = table.index[select_rows(table, test.where)]
        present = [chosen.isin(part.index) for part in parts]
        if (halves := chosen[present[0] != present[-1]]).size:
            raise InputError(
                f"{listing(halves)} lack one of the two maps. Add it, or exclude them."
            )
        notes = []
        if test.where:
            left_out = listing(table.index.drop(chosen))
            notes.append(Note(f"group.{name} leaves out {left_out} by `where`."))
        if not present[0].all():
            without = listing(chosen[~present[0]])
            notes.append(Note(f"{contrast} is tested without {without}: no map.", warn=True))
        table = table.loc[chosen[present[0]]]
        parts = [part.loc[table.index] for part in parts]
        lacking = np.any([p["variance"].isna() & p["path"].notna() for p in parts], axis=0)
        if test.mixed_effects and lacking.any():
            raise InputError(
                f"mixed effects need variance maps, and {listing(table.index[lacking])} have none. "
                "Give their paths in a `variance` column of the maps table."
            )
        if test.mixed_effects is None and lacking.any() and not lacking.all():
            without = listing(table.index[lacking])
            text = f"{contrast} is tested without weights, since {without} have no variance map."
            notes.append(Note(text, warn=True))
        design = design_of(test, table)
        design.require_dof(test.correction)
        if design.is_f and test.tail != "two":
            raise InputError("the effect is an F test, which has no direction. Remove `tail`.")
        factors = tested_factors(test, design, table)
        groups = _variance_groups(table, test.variance_by, factors)
    weighted = test.mixed_effects is not False and not lacking.any()
    maps = [MapFiles.of(part, weighted) for part in parts]
    test = test.model_copy(update={"contrasts": None})  # its other contrasts play no part
    return GroupModel(name, test, contrast, maps, design, groups, factors, notes, studies, table)


def sweeps_of(study: Study, test: GroupTest | None, contrast: str) -> list[Sweep]:
    """The values at which a test can be repeated. Other studies were not swept with this one."""
    if test and test.studies:
        return []
    contrasts = test.paired if test and test.paired else (contrast,)
    return sorted({sweep for each in contrasts for sweep in study.sweeps(each)})


def _pooled(tables: dict[Study, pd.DataFrame]) -> pd.DataFrame:
    renamed = [t.set_axis(list(map(study.pooled_label, t.index))) for study, t in tables.items()]
    return stack(renamed) if len(renamed) > 1 else renamed[0]


def _covariates(test: GroupTest, studies: Sequence[Study]) -> pd.DataFrame:
    tables = {study: study.covariates for study in studies}
    used = set(map(fold, test.named(Kind.COVARIATE)))
    for name, reason in studies[0].unusable.items():
        if fold(name) in used:
            raise InputError(f"'{name}' cannot be a covariate, because {reason}.")
    if test.studies:
        tables = {study: table.assign(**{STUDY: study.name}) for study, table in tables.items()}
    table = _pooled(tables)
    table = table.assign(participant_id=table.index)
    table.attrs["source"] = "the participants' covariates"
    return table


def _variance_groups(
    covariates: pd.DataFrame, name: str | None, factors: list[str]
) -> np.ndarray | None:
    """Label by the covariate `name` or else, if its groups are large enough, the first factor."""
    if name == "none" or not (name or factors):
        return None
    levels = as_text(column(covariates, name or factors[0]))
    if name is None and (levels.isna().any() or levels.value_counts().min() < _FEWEST_IN_GROUP):
        return None
    if levels.isna().any():
        raise InputError(f"'{name}' has no value for {listing(levels.index[levels.isna()])}.")
    return levels.to_numpy(str)


def _require_poolable(studies: Sequence[Study]) -> None:
    for other in studies[1:]:
        studies[0].require_space(other.name, other.space)
    for first, second in combinations(studies, 2):
        if shared := same_people(first.people, second.people):
            raise InputError(
                f"the studies '{first.name}' and '{second.name}' hold the same participants "
                f"({listing(who for who, _ in shared)}), who would be counted twice."
            )


@dataclass(frozen=True)
class VoxelTest:
    """A model, and the image of any small volume to search, with its radius if it is a sphere."""

    model: GroupModel
    seed: int
    region: Path | None = None
    radius: float | None = None
