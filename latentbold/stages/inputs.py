"""Settle what an analysis runs on and who takes part, and check it before any work."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from latentbold.core.errors import InputError, for_each
from latentbold.dataset import Dataset, MapsTable, Run, TrialsTable
from latentbold.dataset.choosing import chosen_participants, warn_of_copies
from latentbold.dataset.sources import RunSource
from latentbold.geometry.images import DamagedImage
from latentbold.plan import Plan
from latentbold.plan.deviations import lock_warnings
from latentbold.stages.analysis import BEHAVIOUR, Analysis, Command, Source
from latentbold.stages.locks import comparison
from latentbold.store.folder import Store
from latentbold.store.sources import whole_sources

log = logging.getLogger("latentbold")


def on_dataset(
    command: Command, dataset: Dataset, out: Path, labels: Sequence[str], report: bool
) -> tuple[Analysis[Dataset], dict[str, InputError]]:
    """Prepare to analyse runs. Also return the errors of participants with a damaged image."""
    plan = dataset.plan
    participants = chosen_participants(dataset, labels, everyone=command == Command.GROUP)
    if not plan.glm:
        name = plan.path or "The plan"
        raise InputError(f"{name} has no [glm.*] section. `latentbold init` drafts one.")
    runs = [run for own in for_each(dataset.runs, participants) for run in own]
    damaged: dict[str, InputError] = {}

    def open_headers(run: Run) -> None:
        try:
            RunSource(run)
        except DamagedImage as error:
            damaged.setdefault(run.participant, error)

    for_each(open_headers, runs)
    if plan.behavior:
        warn_of_copies({run.events for run in runs})
    if command == Command.GROUP and len(participants) == 1:
        untested = ", and no hypothesis is tested" if plan.hypothesis else ""
        log.warning("There is one participant, so the group stage is skipped%s.", untested)
    subject = f"the task '{dataset.task}'"
    analysis = Analysis(command, plan, dataset, subject, participants, Store(out), report)
    return _checked(analysis), damaged


def on_trials(trials: Path, plan: Plan, out: Path, report: bool) -> Analysis[Dataset | TrialsTable]:
    """Prepare to analyse the behaviour in a BIDS folder or a table."""
    source = Dataset(trials, plan) if trials.is_dir() else TrialsTable(trials, plan)
    if not plan.behavior:
        name = plan.path or "The plan"
        raise InputError(f"{name} has no [behavior.*] section, so there is nothing to fit.")
    everyone = source.participants
    return _checked(Analysis(Command.FIT, plan, source, BEHAVIOUR, everyone, Store(out), report))


def on_maps(maps: Path, plan: Plan, out: Path, report: bool) -> Analysis[MapsTable]:
    """Prepare to test the maps that a table lists."""
    if maps.is_dir():
        raise InputError(
            f"{maps} is a folder. Give a table with one row a map, and the columns participant_id, "
            "contrast, path (relative to the table) and any covariates."
        )
    if plan.model_selection:
        raise InputError("model_selection needs first-level evidence, which `infer` does not have.")
    source, subject = MapsTable(maps, plan), "a table of maps"
    source.require_listable_from(out)
    everyone = source.participants
    return _checked(Analysis(Command.INFER, plan, source, subject, everyone, Store(out), report))


def _checked(analysis: Analysis[Source]) -> Analysis[Source]:
    for warning in lock_warnings(analysis.plan, comparison(analysis)):
        log.warning("%s", warning)
    analysis.require_own_folder()
    paths = analysis.plan.files
    if isinstance(analysis.source, MapsTable):
        paths += map(Path, analysis.source.table["path"])
    return replace(analysis, read_from=whole_sources(paths, analysis.store.out))
