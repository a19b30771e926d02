"""What a participant's responses score without any model, and which of them are scored."""

import hashlib
from typing import NamedTuple

import numpy as np

from latentbold.behavior.data.sample import Sample


class Baseline(NamedTuple):
    """One participant's scored responses.

    Attributes
    ----------
    nll
        That of guessing, with log-normal times and normal ratings at their own mean and SD.
    only_option
        The option that they always chose, or nothing.
    digest
        Equal for two fits whose likelihoods can be compared.
    """

    responses: int
    nll: float
    only_option: str
    digest: str


def baseline(sample: Sample, participant: str) -> Baseline:
    """Describe a participant's scored responses."""
    model, trials = sample.model, sample.trials[participant]
    scored = sample.of(participant)["_scored"] > 0
    records, nll, only = sample.of(participant)[scored], 0.0, ""
    digest = hashlib.sha256(records["_scored"].tobytes())
    for labels in (trials.labels(key)[scored] for key in ("run", "trial")):
        is_number = labels.dtype.kind in "fiu"
        digest.update(labels.astype(float).tobytes() if is_number else repr(list(labels)).encode())
    if model.choices:
        chosen = set(trials.values["choice"][scored & trials.answered].tolist())
        only = chosen.pop() if len(chosen) == 1 else ""
        nll += np.log(records["offered"][records["choice"] >= 0].sum(axis=1)).sum()
    for role in (role for role in model.choices if role != "choice"):
        nll += (records[role] >= 0).sum() * np.log(len(sample.coding.levels[role]))
    for role in model.continuous:
        values = records[role][sample.made(records, role)]
        digest.update(values.tobytes())
        if role in model.times.values():
            values = np.log(values)
            nll += values.sum()
        if len(values):
            nll += len(values) / 2 * (1 + np.log(2 * np.pi * max(values.var(), 1e-300)))
    return Baseline(int(records["_scored"].sum()), nll, only, f"c{digest.hexdigest()[:8]}")
