"""Which of a dataset's participants a command takes, and doubts about their files."""

import logging
from collections.abc import Sequence
from pathlib import Path

from latentbold.core.errors import InputError, listing, unknown
from latentbold.core.files import participant_id, require
from latentbold.dataset.bids import Dataset

log = logging.getLogger("latentbold")


def chosen_participants(dataset: Dataset, labels: Sequence[str], everyone: bool) -> list[str]:
    """Turn `--participant-label` into participants. With `everyone`, a subset is refused."""
    included = dataset.participants
    if not labels:
        return included
    wanted = {participant_id(label) for label in labels}
    excluded = wanted.intersection(map(participant_id, dataset.plan.data.exclude))
    if strangers := wanted - excluded - set(included):
        raise unknown("participant", min(strangers), included, "--participant-label")
    if excluded:
        log.warning("The plan excludes %s, so there is nothing to do for them.", listing(excluded))
    left_out = [name for name in included if name not in wanted]
    if everyone and left_out:
        raise InputError(
            f"The group level needs every participant, and --participant-label leaves out "
            f"{listing(left_out)}. Drop the option, or list them under data.exclude in the plan."
        )
    return [name for name in included if name in wanted]


def warn_of_copies(events: set[Path]) -> None:
    """No two runs have the same choices at the same times."""
    first: dict[int, Path] = {}
    for path in sorted(events):
        if (other := first.setdefault(hash(require(path).read_bytes()), path)) != path:
            log.warning("%s is a copy of %s. Is it the right file?", path.name, other.name)
