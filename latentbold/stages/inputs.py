"""Settle who is analysed, and find their files, before any work."""

import logging

from latentbold.core.errors import InputError, for_each, listing, unknown
from latentbold.core.files import participant_id
from latentbold.stages.analysis import Analysis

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


def verify(analysis: Analysis, participants: list[str]) -> None:
    """Raise one error for everything that is missing from the plan or the participants' files."""
    plan = analysis.plan
    name = plan.path or "The plan"
    if analysis.imaging:
        if not plan.glm:
            raise InputError(f"{name} has no [glm.*] section. `latentbold init` drafts one.")
        for_each(analysis.dataset.runs, participants)
    elif not analysis.maps and not plan.behavior:
        raise InputError(f"{name} has no [behavior.*] section, so there is nothing to fit.")
