"""Settle who is analysed, and find their files, before any work."""

import logging
from pathlib import Path

from latentbold.core.errors import InputError, for_each, listing, unknown
from latentbold.core.files import participant_id, require
from latentbold.dataset import Run
from latentbold.geometry.images import DamagedImage
from latentbold.plan import Plan
from latentbold.plan.lock import compare
from latentbold.stages.analysis import Analysis
from latentbold.stages.design.sources import read_header

log = logging.getLogger("latentbold")


def select(analysis: Analysis, labels: list[str], everyone: bool) -> list[str]:
    """Turn `--participant-label` into participants. With `everyone`, a subset is refused."""
    if analysis.maps:
        return []
    included = analysis.behavior.participants
    if not labels:
        return included
    wanted = {participant_id(label) for label in labels}
    excluded = wanted.intersection(map(participant_id, analysis.plan.data.exclude))
    for name in sorted(wanted - excluded - set(included)):
        raise unknown("participant", name, included, "--participant-label")
    if excluded:
        log.warning("The plan excludes %s, so there is nothing to do for them.", listing(excluded))
    left_out = [name for name in included if name not in wanted]
    if everyone and left_out:
        raise InputError(
            f"The group level needs every participant, and --participant-label leaves out "
            f"{listing(left_out)}. Drop the option, or list them under data.exclude in the plan."
        )
    return [name for name in included if name in wanted]


def verify(analysis: Analysis, participants: list[str]) -> dict[str, InputError]:
    """Raise one error for all that is missing from the plan or the participants' files.

    Return those with a damaged image, who need not stop the others.
    """
    plan = analysis.plan
    damaged: dict[str, InputError] = {}

    def open_headers(run: Run) -> None:
        try:
            read_header(run)
        except DamagedImage as error:
            damaged.setdefault(run.participant, error)

    name = plan.path or "The plan"
    if analysis.imaging:
        if not plan.glm:
            raise InputError(f"{name} has no [glm.*] section. `latentbold init` drafts one.")
        runs = [run for own in for_each(analysis.dataset.runs, participants) for run in own]
        for_each(open_headers, runs)
        if plan.behavior:
            _tell_of_copies({run.events for run in runs})
    elif not analysis.maps and not plan.behavior:
        raise InputError(f"{name} has no [behavior.*] section, so there is nothing to fit.")
    _tell_of_lock(plan)
    return damaged


def _tell_of_copies(events: set[Path]) -> None:
    """No two runs have the same choices at the same times."""
    first: dict[int, Path] = {}
    for path in sorted(events):
        if (other := first.setdefault(hash(require(path).read_bytes()), path)) != path:
            log.warning("%s is a copy of %s. Is it the right file?", path.name, other.name)


def _tell_of_lock(plan: Plan) -> None:
    """Say before any work which hypotheses will no longer count as confirmatory, and why."""
    if plan.path is None or not plan.hypothesis:
        return
    lock = compare(plan)
    if lock is None and (others := sorted(plan.path.parent.glob("*.preregistration.md"))):
        log.warning(
            "%s has no lock of its name, so its hypotheses are exploratory. Locked here: %s.",
            plan.path.name,
            listing(path.name.removesuffix(".preregistration.md") for path in others),
        )
    for change in lock.deviations if lock else []:
        if change.demotes:
            told = f"{change.key} was locked as {change.locked} and is now {change.now}"
            log.warning("%s. Now exploratory: %s.", told, listing(change.demotes, 5))
