"""Run an analysis's workflow, and raise what went wrong as one error."""

import logging
import pickle
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from latentbold.core.errors import InputError, combined
from latentbold.report.results import Results
from latentbold.stages.analysis import Analysis, Command
from latentbold.store.description import is_finished
from latentbold.store.folder import Store
from latentbold.workflows.graph import build_workflow
from latentbold.workflows.nodes import OUTCOME
from latentbold.workflows.plugins import PROGRAMS, find_plugin
from latentbold.workflows.preflight import refuse_mistakes
from latentbold.workflows.resources import Resources
from latentbold.workflows.scheduler import LocalPlugin
from latentbold.workflows.tasks import Outcome

log = logging.getLogger("latentbold")


def execute(
    analysis: Analysis[Any], resources: Resources, damaged: Mapping[str, InputError] | None = None
) -> Results:
    """Run an analysis, and open its results: in OUT, or in the draft if that is where they stay.

    Those with a `damaged` image fail, and the others are still fitted.
    """
    if resources.plugin:
        resources = replace(resources, plugin=find_plugin(resources.plugin))
    damaged, wanted = damaged or {}, replace(analysis, nprocs=resources.nprocs)
    if damaged:
        sound = [name for name in analysis.participants if name not in damaged]
        if not sound or analysis.command not in (Command.PARTICIPANT, Command.GROUP):
            raise combined(damaged.values())
        log.warning("%s\nFitting the other participants meanwhile.", combined(damaged.values()))
        wanted = replace(
            wanted, command=Command.PARTICIPANT, participants=sound, report=False, withheld=True
        )
    refuse_mistakes(wanted)
    with wanted.turn(shared=wanted.command == Command.PARTICIPANT) as running:
        if not analysis.participants:  # the plan excludes all who were asked for
            return Results(running.store.out)
        try:
            outcomes = _run(running, resources)
            _raise_any([*(each.problem for each in outcomes if each.problem), *damaged.values()])
        except BaseException:
            _tell_what_is_kept(running.store)
            raise
        (last,) = (each for each in outcomes if each.task.files)
        results = Results(Path(str(last.outputs["description"])).parent)
        results.answer()  # read now, since the next command may change the folder
        return results


def _raise_any(problems: list[Exception]) -> None:
    if problems:
        others = [problem for problem in problems if not isinstance(problem, InputError)]
        raise others[0] if others else combined(problems)


def _tell_what_is_kept(store: Store) -> None:
    if store.is_draft and is_finished(store.out):
        log.warning(
            "%s still holds the results of the last run that finished. What this run has made is "
            "in %s, and is not made again.",
            store.out,
            store.root,
        )


def _run(analysis: Analysis[Any], resources: Resources) -> list[Outcome]:
    workflow = build_workflow(analysis, resources.mem_gb)
    try:
        resources.work.mkdir(parents=True, exist_ok=True)
    except PermissionError:
        raise InputError(f"{resources.work} cannot be written to. Choose another folder.") from None
    with tempfile.TemporaryDirectory(dir=resources.work, ignore_cleanup_errors=True) as scratch:
        workflow.base_dir = scratch
        workflow.config["execution"] = {
            "crashdump_dir": str(resources.work),
            "crashfile_format": "txt",
            "create_report": False,
            "remove_unnecessary_outputs": False,
            "poll_sleep_duration": 0.2,
        }
        limits = {"n_procs": resources.nprocs, "memory_gb": resources.mem_gb}
        nipype_log, crash = logging.getLogger("nipype.workflow"), None
        level = nipype_log.level
        nipype_log.setLevel(logging.CRITICAL)  # it prints five lines a node, and every traceback
        try:
            workflow.run(resources.plugin or LocalPlugin(resources), limits)
        except (RuntimeError, IndexError) as error:  # the latter, if sbatch gave no job id
            crash = error
        finally:
            nipype_log.setLevel(level)
        outcomes = [
            pickle.loads(path.read_bytes()) for path in sorted(Path(scratch).rglob(OUTCOME))
        ]
    if crash and not (resources.plugin and any(each.problem for each in outcomes)):
        if PROGRAMS.get(resources.plugin or ""):
            raise InputError(
                f"--plugin {resources.plugin} could not run a job. Check that the queue takes "
                f"jobs, and that its nodes see {resources.work}, which has any crash files."
            )
        raise crash
    return outcomes
