"""Whether learners start at zero or midway. The wrong start biases every learning rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latentbold.behavior.data.coding import Coding
from latentbold.behavior.data.sample import Sample
from latentbold.behavior.estimation.fitting import estimate
from latentbold.behavior.estimation.groups import LEAST_FOR_A_PRIOR
from latentbold.behavior.settings import Method

_MOST_PARTICIPANTS = 50
_CLEAR_LEAD = 2.0  # of log-likelihood


def deciding(participants: Sequence[str]) -> list[str]:
    """Choose participants who are enough to settle the start, evenly over the sample."""
    return sorted(participants)[:: -(-len(participants) // _MOST_PARTICIPANTS)]


def choose_starts(sample: Sample, method: Method, threads: int) -> tuple[Coding, list[str]]:
    """Hold each open start at whichever value fits better. Return the coding, and what was chosen.

    One choice serves the whole study, since a single participant's choices say little about it.
    Without a clear lead, or with nothing to estimate, zero stands if it is among the outcomes.
    """
    notes = []
    for name in sample.settings.open_starts:
        (low, high), usual = _range(sample, name), sample.space.held[name]
        middle = round((low + high) / 2, 1 - int(np.floor(np.log10(high - low or 1)))) + 0.0
        is_plausible = low <= usual <= high
        if middle == usual or (is_plausible and not sample.space.free):
            notes.append(f"values start at {name} = {usual:g}.")
            continue
        other = sample.recoded(
            replace(sample.coding, starts={**sample.coding.starts, name: middle})
        )
        before, after = (_log_likelihood(each, method, threads) for each in (sample, other))
        if after - before > (_CLEAR_LEAD if is_plausible else -_CLEAR_LEAD):
            sample = other
        is_close = abs(after - before) < _CLEAR_LEAD
        undecided = " The choices hardly tell these apart." if is_close else ""
        notes.append(
            f"values start at {name} = {sample.space.held[name]:g}. The log-likelihood is "
            f"{before:.1f} from {usual:g}, and {after:.1f} from the midpoint, {middle:g}."
            f"{undecided} To choose for yourself, use set = {{ {name} = ... }}."
        )
    return sample.coding, notes


def _log_likelihood(sample: Sample, method: Method, threads: int) -> float:
    """Integrate over a population where there is one, whatever the fit's own method.

    At each participant's best estimates, a flexible model would make up for the wrong start.
    """
    if method == "pooled" or len(sample.participants) < LEAST_FOR_A_PRIOR:
        own: Method = "pooled" if method == "pooled" else "individual"
        return -float(estimate(sample, own, threads=threads).nll.sum())
    return float(estimate(sample, "hierarchical", threads=threads).log_marginal.sum())


def _range(sample: Sample, name: str) -> tuple[float, float]:
    """The central 95% of the input that a parameter is like, or else the parameter's bounds."""
    kind = sample.model.parameters[name]
    if kind.like is None:
        return kind.low, kind.high
    values = np.concatenate([one.known(kind.like) for one in sample.trials.values()])
    low, high = np.quantile(values, [0.025, 0.975], method="nearest").tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))
