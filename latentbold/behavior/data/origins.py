"""Which of a trial's inputs each latent is computed from, found by trying other values."""

from contextlib import suppress

import numpy as np

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.modeling.definition import Number
from latentbold.core.errors import InputError

_TRIALS = 16


def origins(sample: Sample) -> dict[str, list[str]]:
    """List, for each latent, the numeric inputs that change it on the trial on which they change.

    So the outcome is behind a prediction error, but not behind the value of the option chosen.
    """
    found: dict[str, list[str]] = {latent: [] for latent in sample.model.outputs}
    for role, kind in sample.model.inputs.items():
        if isinstance(kind, Number):
            changed = set().union(*(_changed(sample, who, role) for who in sample.participants))
            for latent in changed:
                found[latent].append(role)
    return found


def _changed(sample: Sample, participant: str, role: str) -> set[str]:
    records, trials, values = sample.of(participant), sample.trials[participant], sample.typical()
    usual, known = sample.trace(records, values)[1], trials.known(role)
    candidates = np.flatnonzero(trials.present(role) & trials.stepped)[: 4 * _TRIALS]
    changed: set[str] = set()
    for trial in candidates[:: len(candidates) // _TRIALS + 1]:
        edited = records[: trial + 1].copy()
        edited[role][trial] = known[np.abs(known - records[role][trial]).argmax()]
        with suppress(InputError):  # the model cannot take that value beside the trial's others
            out = sample.trace(edited, values)[1][trial]
            changed.update(
                latent
                for latent in (*sample.model.latents, sample.model.returned)
                if not np.isclose(out[latent], usual[latent][trial], atol=0, equal_nan=True)
            )
    return changed
