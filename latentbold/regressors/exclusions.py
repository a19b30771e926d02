"""Which runs and participants the rules on motion and missed trials leave out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentbold.regressors.confounds import measure
from latentbold.regressors.settings import Exclusions, Limits
from latentbold.tables.columns import find_column

FD = "framewise_displacement"


class BrokenRule(NamedTuple):
    """A rule that a run breaks or, where `run` is None, that the participant breaks."""

    run: int | None
    rule: str
    value: int | float
    limit: int | float


def displacement(confounds: pd.DataFrame, rules: Exclusions) -> np.ndarray:
    """Give the framewise displacement from the second volume on; none if it is not there."""
    if rules.needs_motion:
        return measure(confounds, FD)[1:]
    if find_column(confounds, FD):  # only for the report, so gaps in it do not matter
        return pd.to_numeric(confounds[FD], errors="coerce").to_numpy(float)[1:]
    return np.empty(0)


def apply_rules(
    rules: Exclusions, motion: Mapping[int, np.ndarray], missed: Mapping[int, np.ndarray]
) -> tuple[list[int], list[BrokenRule]]:
    """Return the runs that remain, if any, and the rules that were broken.

    `motion` has each run's `displacement`, and `missed` has a flag for each of its trials.
    """

    def broken_by(runs: list[int], limits: Limits, culprit: int | None) -> Iterator[BrokenRule]:
        fd = np.concatenate([motion[run] for run in runs])
        flags = np.concatenate([missed.get(run, np.empty(0)) for run in runs])
        values = {"missed": flags.mean()} if len(flags) else {}
        if len(fd):
            high = np.mean(fd > rules.fd_threshold)
            values |= {"mean_fd": fd.mean(), "max_fd": fd.max(), "high_motion": high}
        for rule, limit in limits:
            if limit is not None and values.get(rule, 0) > limit + 1e-12:
                yield BrokenRule(culprit, rule, float(values[rule]), limit)

    of_runs = [rule for run in motion for rule in broken_by([run], rules.run, run)]
    kept = [run for run in motion if all(rule.run != run for rule in of_runs)]
    if len(kept) < rules.min_runs:
        return [], [*of_runs, BrokenRule(None, "min_runs", len(kept), rules.min_runs)]
    of_participant = list(broken_by(kept, rules.participant, None))
    return [] if of_participant else kept, of_runs + of_participant
