"""What notebooks and the command line both call. Slow imports wait until the plan is valid."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from latentbold.authoring.plans import PlanLike, as_plan, dataset_plan
from latentbold.core.errors import InputError
from latentbold.core.settings import Several, TextOrInteger
from latentbold.core.validation import checked
from latentbold.workflows.resources import allot

if TYPE_CHECKING:
    from latentbold.report.results import Results

log = logging.getLogger("latentbold")


class ResourceOptions(TypedDict, total=False):
    """What a call may use. Results do not depend on it.

    Attributes
    ----------
    nprocs, mem_gb
        Processors and memory. Default: those allotted by Slurm, the cgroup or the machine.
    work_dir
        The folder for scratch files. Default: `out/.work`.
    plugin
        A Nipype plugin to run the steps, such as "SGE". "Linear" runs them in this process.
    """

    nprocs: int | None
    mem_gb: float | None
    work_dir: Path | str | None
    plugin: str | None


@checked
def run(
    bids: Path | str,
    out: Path | str,
    plan: PlanLike | None = None,
    *,
    level: Literal["participant", "group"] = "group",
    participants: Several[TextOrInteger] = (),
    derivatives: Path | str | None = None,
    report: bool = True,
    draft: bool = False,
    **resources: Unpack[ResourceOptions],
) -> Results:
    """Analyse a BIDS dataset as its plan says. Only what has changed in `out` is redone.

    Parameters
    ----------
    plan
        A plan's file, a BIDS Stats Model's, or a dictionary of a plan's keys. Default:
        `code/latentbold.toml` in the dataset.
    level
        "participant" stops after the first level; "group" goes on to the verdicts.
    participants
        The labels of those to analyse at the participant level. Default: everyone.
    derivatives
        The preprocessed data. Default: the one such folder in `bids/derivatives`.
    report
        Whether to draw the report, its figures and the quality pages.
    draft
        At the participant level: leave any finished results in `out` as they are, and keep the new
        ones in its draft until the group level has succeeded.
    **resources
        `nprocs`, `mem_gb`, `work_dir` and `plugin`, as on the command line.

    Raises
    ------
    InputError
        For a problem with the plan or the data, naming the file, the place and the remedy.
    """
    if draft and level == "group":
        raise InputError("--draft is for the participant level. The group level ends the draft.")
    return _on_dataset(level, bids, out, plan, participants, derivatives, report, resources, draft)


@checked
def check(
    bids: Path | str,
    out: Path | str,
    plan: PlanLike | None = None,
    *,
    participants: Several[TextOrInteger] = (),
    derivatives: Path | str | None = None,
    **resources: Unpack[ResourceOptions],
) -> Results:
    """Fit the behaviour, write the designs and VIFs, and raise any problem, without reading BOLD.

    The arguments are those of `run`. Finished results in `out` are never changed: if the designs or
    tables differ from theirs, the results returned are those of the draft.
    """
    return _on_dataset("check", bids, out, plan, participants, derivatives, False, resources)


@checked
def export(
    bids: Path | str,
    out: Path | str,
    plan: PlanLike | None = None,
    *,
    participants: Several[TextOrInteger] = (),
    derivatives: Path | str | None = None,
    **resources: Unpack[ResourceOptions],
) -> Results:
    """Write each design's events and modulators for FSL and SPM. The arguments are as for `run`."""
    return _on_dataset("export", bids, out, plan, participants, derivatives, False, resources)


@checked
def fit(
    trials: Path | str,
    out: Path | str,
    plan: PlanLike | None = None,
    *,
    models: Several[str] = (),
    method: str | None = None,
    columns: Mapping[str, str] | None = None,
    set: Mapping[str, float | str] | None = None,
    report: bool = True,
    **resources: Unpack[ResourceOptions],
) -> Results:
    """Fit and compare learning models. For a data frame, see `latentbold.behavior.fit`.

    Parameters
    ----------
    trials
        A BIDS folder, or the file of one table with `participant_id`.
    models
        In place of a plan: built-in names, or `"my_models.py:name"`.
    method, columns, set
        As in a plan's `[behavior.*]`, for each of `models` that has those inputs or parameters.
    """
    allotted = allot(Path(out), **resources)
    if plan is not None and (models or method or columns or set):
        raise InputError("Give either --plan, or --model and its options, not both.")
    if plan is None:
        from latentbold.authoring.flags import plan_from_flags

        plan = plan_from_flags(models, method, columns or {}, set or {})
    plan = as_plan(plan)
    from latentbold.stages.inputs import on_trials
    from latentbold.workflows.run import execute

    return execute(on_trials(_path(trials, "trials"), plan, Path(out), report), allotted)


@checked
def infer(
    maps: Path | str,
    out: Path | str,
    plan: PlanLike | None = None,
    *,
    report: bool = True,
    **resources: Unpack[ResourceOptions],
) -> Results:
    """Run group tests, regional tests and verdicts on contrast maps that were made elsewhere.

    Parameters
    ----------
    maps
        The file of a table with `participant_id`, `contrast`, `path` and any covariates.
    plan
        Default: a test of each contrast's mean.
    """
    plan, allotted = as_plan(plan or {}), allot(Path(out), **resources)
    from latentbold.stages.inputs import on_maps
    from latentbold.workflows.run import execute

    return execute(on_maps(_path(maps, "maps"), plan, Path(out), report), allotted)


def open_results(out: Path | str) -> Results:
    """Open an output folder, of this release or an earlier one. Nothing in it is changed."""
    from latentbold.report.results import Results

    results = Results(out)
    if not results.finished and "contrast_maps" in results.tables:
        log.warning("%s is not finished, so its files may come from different runs.", results.root)
    return results


def _on_dataset(
    command: str,
    bids: Path | str,
    out: Path | str,
    plan: PlanLike | None,
    participants: Sequence[str],
    derivatives: Path | str | None,
    report: bool,
    resources: ResourceOptions,
    draft: bool = False,
) -> Results:
    root, preprocessed = (
        _path(bids, "bids"),
        _path(derivatives, "derivatives") if derivatives else None,
    )
    plan, allotted = dataset_plan(root, plan, preprocessed), allot(Path(out), **resources)
    from latentbold.dataset import Dataset
    from latentbold.stages.analysis import Command
    from latentbold.stages.inputs import on_dataset
    from latentbold.workflows.run import execute

    dataset = Dataset(root, plan, preprocessed)
    analysis, damaged = on_dataset(Command(command), dataset, Path(out), participants, report)
    return execute(replace(analysis, withheld=draft), allotted, damaged)


def _path(given: object, name: str) -> Path:
    if not isinstance(given, Path | str):
        raise InputError(f"{name} is a {type(given).__name__}. Give the path of a file or folder.")
    return Path(given).absolute()
