"""Run a command's workflows, and leave the output folder true to the plan."""

import logging
import tempfile
from contextlib import suppress

from latentbold.core.errors import InputError, combined
from latentbold.stages import description, inputs, report
from latentbold.stages.analysis import Analysis
from latentbold.workflows.graph import FIRST_LEVEL, Goal, init_latentbold_wf, init_report_wf
from latentbold.workflows.nodes import Outcome, Task, Workflow
from latentbold.workflows.resources import Resources
from latentbold.workflows.scheduler import LocalPlugin

log = logging.getLogger("latentbold")

PARTIAL = ("check", "export", "participant")


def run(
    analysis: Analysis, goal: Goal, labels: list[str], resources: Resources, draw: bool
) -> list[str]:
    """Take the participants with these labels (default: all) to the goal, and return them."""
    participants = inputs.select(analysis, labels, everyone=goal == "group")
    if not participants and goal != "infer":
        return []
    damaged = inputs.verify(analysis, participants)
    sound = [name for name in participants if name not in damaged]
    if damaged and not (sound and goal in ("participant", "group")):
        raise combined(damaged.values())
    description.claim(analysis)
    if goal == "group" and len(participants) == 1:
        untested = ", and no hypothesis is tested" * bool(analysis.plan.hypothesis)
        log.warning("There is one participant, so the group stage is skipped%s.", untested)
    if damaged:
        log.warning("%s\nFitting the other participants meanwhile.", combined(damaged.values()))
    workflow = init_latentbold_wf(analysis, "participant" if damaged else goal, sound, resources)
    failures = _execute(workflow, analysis, resources)
    failures += [Outcome(Task("", FIRST_LEVEL, subject=p), problem=e) for p, e in damaged.items()]
    if failures:
        with suppress(OSError):  # a full disk must not hide its own message
            _after_failure(analysis, participants, failures)
        raise _problem(failures)
    draw = draw and goal not in ("check", "export")
    _after_success(analysis, goal, participants, draw)
    if draw:
        workflow = init_report_wf(analysis, goal, participants, resources)
        if failures := _execute(workflow, analysis, resources):
            raise _problem(failures)
    return participants


def _execute(workflow: Workflow, analysis: Analysis, resources: Resources) -> list[Outcome]:
    """Run a workflow and return its failures."""
    resources.work.mkdir(parents=True, exist_ok=True)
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
        graph = workflow.run(resources.plugin or LocalPlugin(resources), limits)
        outcomes = [node.result.outputs.outcome for node in sorted(graph, key=lambda n: n.name)]
    analysis.results.visited.update(*(outcome.visited for outcome in outcomes))
    analysis.results.changed = any(outcome.changed for outcome in outcomes)
    return [outcome for outcome in outcomes if outcome.problem]


def _problem(failures: list[Outcome]) -> Exception:
    problems = [failure.problem for failure in failures if failure.problem]
    others = [problem for problem in problems if not isinstance(problem, InputError)]
    return others[0] if others else combined(problems)


def _after_success(analysis: Analysis, goal: Goal, participants: list[str], draw: bool) -> None:
    """Remove the results that this plan and input no longer produce."""
    results = analysis.results
    on_request = [report.QUALITY, *(f"export {name}" for name in analysis.plan.glm)]
    if goal in PARTIAL:
        for participant in participants if goal == "participant" else []:
            results.retire_unvisited(participant, spare=on_request)
        results.retire_stale(participants)
        description.unfinished(analysis)
    else:
        description.finished(analysis)
        results.retire_study_to(participants, spare=[*on_request, description.REPORT])
        results.retire_stale(participants)
    if not draw:
        report.withdraw_stale(analysis, participants, whole=goal not in PARTIAL)


def _after_failure(analysis: Analysis, participants: list[str], failures: list[Outcome]) -> None:
    """Keep what still holds. Without someone's first level, no group result does."""
    results = analysis.results
    if unfitted := [each.task.subject for each in failures if each.task.phase == FIRST_LEVEL]:
        description.unfinished(analysis, certainly=True)
        for owner in [*unfitted, None]:
            results.retire_unvisited(owner)
    if results.changed:
        results.retire_stale(participants)
        description.unfinished(analysis)
        report.withdraw_stale(analysis, participants, whole=False)
