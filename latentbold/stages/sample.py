"""Gather the study that the group level tests, and save what it and later studies read."""

import os
from collections.abc import Iterator
from functools import partial

import pandas as pd

from latentbold.core.errors import Note
from latentbold.dataset import Dataset, MapsTable
from latentbold.dataset.maps import COLUMNS, FILES, read_maps
from latentbold.geometry.spaces import is_native
from latentbold.group.study import THIS, Study
from latentbold.stages.analysis import Analysis
from latentbold.stages.locks import remember
from latentbold.store import names
from latentbold.store.designs import DesignReview
from latentbold.store.fits import BehaviorTables
from latentbold.store.group import SavedSample
from latentbold.store.maps import MapIndex
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.studies import InputStudy, SavedStudy
from latentbold.tables.files import read_table

Imaging = Analysis[Dataset | MapsTable]


def dataset_study(
    analysis: Analysis[Dataset],
    maps: pd.DataFrame,
    remaining: list[str],
    behavior: BehaviorTables | None,
) -> InputStudy:
    """Join participants.tsv, fitted parameters (as `fit.parameter`) and summaries."""
    dataset = analysis.source
    tables = [dataset.described.set_index("participant_id")]
    behavior = behavior or BehaviorTables()
    for path, keys in ((behavior.parameters, ["fit", "parameter"]), (behavior.summaries, ["name"])):
        if path and len(long := read_table(path, keys)):
            long["covariate"] = long[keys].agg(".".join, axis="columns")
            tables.append(long.pivot(index="participant_id", columns="covariate", values="value"))
    return InputStudy(analysis.store, dataset.space, maps, remaining, tables, dataset.fingerprints)


def given_study(analysis: Analysis[MapsTable]) -> InputStudy:
    """Take the maps and covariates of a user's table."""
    covariates, unusable = analysis.source.covariates()
    maps, space = analysis.source.table, analysis.source.space
    study = InputStudy(
        analysis.store, space, maps, analysis.participants, [covariates], lambda _: set()
    )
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
    relative = partial(os.path.relpath, start=os.path.realpath(analysis.store.out))
    paths = {name: study.maps[name].map(relative, na_action="ignore") for name in FILES}
    for who, own in study.maps.groupby("participant_id")["path"]:
        remember(analysis, str(who), list(own))
    table = study.maps[COLUMNS].assign(**paths, space=study.space)
    return _save(analysis, study, {names.INPUT_MAPS: table})


def studies_of(analysis: Imaging, this: Study | SavedSample) -> dict[str, Study]:
    """Return this study, under `THIS`, and the plan's other studies by name."""
    if isinstance(this, SavedSample):
        space, this = this.space, SavedStudy(THIS, analysis.store.root)
        this.space = space
    return {THIS: this} | {n: SavedStudy(n, root) for n, root in analysis.plan.studies.items()}


def _save(analysis: Imaging, study: InputStudy, more: dict[str, pd.DataFrame]) -> SavedSample:
    marks = [" ".join(sorted(marks)) or None for marks in study.people.values()]
    tables = {
        names.SAMPLE: pd.DataFrame({"participant_id": list(study.people), "fingerprints": marks}),
        names.COVARIATES: study.covariates.drop(columns=list(study.unusable)).reset_index(),
    }
    notes = list(_notes(study))
    saved = analysis.store.make(Tables.key("sample"), Work.tables, tables | more, notes)
    scans = {who: sorted(study.fingerprints(who) & own) for who, own in study.people.items()}
    return SavedSample(space=study.space, tables=list(saved.files.values()), scans=scans)


def _notes(study: Study) -> Iterator[Note]:
    if study.space is None:
        yield Note("The maps do not name their space, so they are taken to be in MNI space.")
    if is_native(study.space):
        yield Note(f"No group test is made in '{study.space}', each participant's own space.", True)
    if alike := [who for who, marks in study.people.items() if not marks]:
        yield Note(f"These participants' files are copies of another's: {', '.join(alike)}.", True)
