"""Gather the study that the group level tests, and save what it and later studies read."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from latentbold.core.errors import Note
from latentbold.dataset import Dataset, MapsTable
from latentbold.dataset.maps import COLUMNS, FILES, read_maps
from latentbold.geometry.spaces import is_native
from latentbold.group.study import THIS, People, Study, distinctive
from latentbold.stages.analysis import Analysis
from latentbold.store import names
from latentbold.store.designs import DesignReview
from latentbold.store.fits import BehaviorTables
from latentbold.store.group import SavedSample
from latentbold.store.maps import MapIndex
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.studies import SavedStudy
from latentbold.tables.files import read_table

Imaging = Analysis[Dataset | MapsTable]


class InputStudy(Study):
    """This study, as its inputs give it. `fingerprints` has those of a participant's own data."""

    def __init__(
        self,
        analysis: Imaging,
        maps: pd.DataFrame,
        participants: list[str],
        covariates: list[pd.DataFrame],
        fingerprints: Callable[[str], set[str]],
    ) -> None:
        self.name, self.space, self.maps = THIS, analysis.source.space, maps
        self._store, self._fingerprints = analysis.store, fingerprints
        index = pd.Index(participants, name="participant_id")
        joined = pd.concat(
            [pd.DataFrame(index=index), *(t.reindex(index) for t in covariates)], axis=1
        )
        twice = joined.columns.duplicated()
        reason = "participants.tsv and the behavioural results both have that name"
        self.covariates, self.unusable = (
            joined.loc[:, ~twice],
            dict.fromkeys(joined.columns[twice], reason),
        )

    @cached_property
    def people(self) -> People:  # type: ignore[override]
        """Labels say nothing, since every study has a sub-01, so people are told by their files."""
        self._store.records()  # they remember the hashes of large maps
        found = {who: self._fingerprints(who) for who in self.covariates.index}
        rows = self.maps[self.maps["sweep_parameter"].isna()].dropna(subset="path")
        for who, path in zip(rows["participant_id"], rows["path"], strict=True):
            found[who].add(self._store.hash(Path(path))[:16])
        return distinctive(found)


def dataset_study(
    analysis: Analysis[Dataset],
    maps: pd.DataFrame,
    remaining: list[str],
    behavior: BehaviorTables | None,
) -> InputStudy:
    """Join participants.tsv, fitted parameters (as `fit.parameter`) and summaries."""
    dataset, tables = analysis.source, []
    if (dataset.root / "participants.tsv").exists():
        tables.append(dataset.participant_table.set_index("participant_id"))
    behavior = behavior or BehaviorTables()
    for path, keys in ((behavior.parameters, ["fit", "parameter"]), (behavior.summaries, ["name"])):
        if path and len(long := read_table(path, keys)):
            long["covariate"] = long[keys].agg(".".join, axis="columns")
            tables.append(long.pivot(index="participant_id", columns="covariate", values="value"))
    return InputStudy(analysis, maps, remaining, tables, dataset.fingerprints)


def given_study(analysis: Analysis[MapsTable]) -> InputStudy:
    """Take the maps and covariates of a user's table."""
    covariates, unusable = analysis.source.covariates()
    maps = analysis.source.table
    study = InputStudy(analysis, maps, analysis.participants, [covariates], lambda _: set())
    study.unusable |= unusable
    return study


def save_fitted(
    analysis: Analysis[Dataset],
    index: MapIndex,
    review: DesignReview,
    behavior: BehaviorTables | None,
) -> SavedSample:
    """Save the sample whose maps the first level has made."""
    study = dataset_study(analysis, read_maps(index.maps_table), review.remaining, behavior)
    return _save(analysis, study, {})


def save_given(analysis: Analysis[MapsTable]) -> SavedSample:
    """Save the sample of a user's table, with a copy of the table that is relative to OUT."""
    study = given_study(analysis)
    relative = partial(os.path.relpath, start=os.path.realpath(analysis.store.root))
    paths = {name: study.maps[name].map(relative, na_action="ignore") for name in FILES}
    table = study.maps[COLUMNS].assign(**paths, space=study.space)
    return _save(analysis, study, {names.INPUT_MAPS: table})


def studies_of(analysis: Imaging, this: Study | SavedSample) -> dict[str, Study]:
    """Return this study, under `THIS`, and the plan's other studies by name."""
    if isinstance(this, SavedSample):
        space, this = this.space, SavedStudy(THIS, analysis.store.root)
        this.space = space
    return {THIS: this} | {n: SavedStudy(n, root) for n, root in analysis.plan.studies.items()}


def _save(analysis: Imaging, study: Study, more: dict[str, pd.DataFrame]) -> SavedSample:
    marks = [" ".join(sorted(marks)) or None for marks in study.people.values()]
    tables = {
        names.SAMPLE: pd.DataFrame({"participant_id": list(study.people), "fingerprints": marks}),
        names.COVARIATES: study.covariates.drop(columns=list(study.unusable)).reset_index(),
    }
    notes = list(_notes(study))
    saved = analysis.store.make(Tables.key("sample"), Work.tables, tables | more, notes)
    return SavedSample(space=study.space, tables=list(saved.files.values()))


def _notes(study: Study) -> Iterator[Note]:
    if study.space is None:
        yield Note("The maps do not name their space, so they are taken to be in MNI space.")
    if is_native(study.space):
        yield Note(f"No group test is made in '{study.space}', each participant's own space.", True)
    if alike := [who for who, marks in study.people.items() if not marks]:
        yield Note(f"These participants' files are copies of another's: {', '.join(alike)}.", True)
