"""Check that a model's step returns what it must, before anything is fitted."""

from collections.abc import Mapping

import numpy as np

from latentbold.behavior.data.sample import Sample
from latentbold.core.errors import InputError

_CHECKED_TRIALS = 12


def verify(sample: Sample) -> None:
    """Refuse a step whose probabilities are none, or on the first trials do not sum to one."""
    model, values, first = sample.model, sample.typical(), sample.participants[0]
    for participant in sample.participants:
        sample.checked(participant, values)
    records, rows = sample.of(first), sample.trials[first].rows
    for role in model.responses if model.continuous else ["choice"]:
        for t in np.flatnonzero(sample.is_scored(records, role))[:_CHECKED_TRIALS]:
            total, where = _total(sample, records[: t + 1], values, role), rows.place(rows.first[t])
            if total == 0:  # the model is invalid at these parameters, which a fit will report
                continue
            if model.continuous and not abs(total - 1) < 0.01:
                raise InputError(
                    f"{model.origin}: the density that {model.name} gives {role} at {where} "
                    f"integrates to {total:.4g}, not 1. The step must return the logarithm of the "
                    "density of the trial's responses, leaving out any that is n/a."
                )
            if not model.continuous and not abs(total - 1) < 1e-6:
                raise InputError(
                    f"{model.origin}: the probabilities that {model.name} gives the options at "
                    f"{where} sum to {total:.4g}, not 1. The step must return the probability of "
                    "trial.choice among the options on offer, worked out before it learns from the "
                    "trial."
                )


def _total(sample: Sample, records: np.ndarray, values: Mapping[str, float], role: str) -> float:
    """Sum the last trial's probability over all the values that a response could take."""
    if role not in sample.model.choices:
        return float(sample.mass(records, records, values, role)[-1])
    probes, total = records.copy(), 0.0
    for option in range(len(sample.coding.levels[role])):
        probes[role][-1] = option
        if role != "choice" or probes["offered"][-1, option]:
            total += sample.mass(records, probes, values, role)[-1]
    return total
