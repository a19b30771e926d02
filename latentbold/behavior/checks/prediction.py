"""How well a fit predicts: other participants' choices, and patterns that were not fitted."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from latentbold.behavior.checks.simulation import Simulator
from latentbold.behavior.data.sample import Sample
from latentbold.behavior.estimation.result import Fit
from latentbold.behavior.modeling.definition import Number
from latentbold.behavior.settings import Simulations
from latentbold.core.errors import InputError
from latentbold.core.validation import checked

FOLDS = 5
SPLITS = 100
_TRIALS_AT_ONCE = 250_000


@checked
def cross_validate(fit: Fit, threads: PositiveInt = 1) -> pd.Series:
    """Score each participant at parameters that come from other participants alone.

    The score is the mean probability given to their choices, at the mean of the estimates of
    four fifths of the sample. Individual estimates are reused over 100 random splits. Pooled and
    hierarchical ones depend on everybody, so they are fitted afresh for each fold of one split.
    """
    sample, rng = fit.sample, np.random.default_rng([fit.seed, 3])
    names = np.array(sample.participants)
    if len(names) < 2:
        raise InputError("Cross-validation between participants needs at least two of them.")
    scores = np.empty((SPLITS if fit.method == "individual" else 1, len(names)))
    for split in scores:
        for fold in np.array_split(rng.permutation(len(names)), min(FOLDS, len(names))):
            values = np.delete(fit.estimates.values, fold, axis=0)
            if fit.method != "individual":
                training = sample.subset(np.delete(names, fold).tolist())
                values = fit.refit(training, threads).estimates.values
            means = dict(zip(sample.space.free, pd.DataFrame(values).mean(), strict=True))
            for index in fold:
                records = sample.of(names[index])
                chances = sample.trace(records, means)[1]["p_choice"][records["_scored"] > 0]
                split[index] = np.nan_to_num(chances).mean()
    return pd.Series(scores.mean(axis=0), fit.parameters.index, name="cv_accuracy")


@dataclass(frozen=True)
class Played:
    """One participant's trials, as they or several agents played them.

    Attributes
    ----------
    table
        The events, one row a trial.
    records
        The model's inputs and `offered`, as (players, trials). Labels are indices; n/a is -1.
    scored
        Which trials have a free choice.
    """

    sample: Sample
    participant: str
    table: pd.DataFrame
    records: np.ndarray
    scored: np.ndarray


Signature: TypeAlias = Callable[[Played], Mapping[str, np.ndarray]]
"""Measures behaviour: it gives, for each of its statistics, one value a player."""


def _share(hits: np.ndarray, cases: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (hits & cases).sum(axis=1) / cases.sum(axis=1)


def choice_signature(played: Played) -> dict[str, np.ndarray]:
    """Measure how often a choice is repeated, after good and bad outcomes, and each option taken.

    An outcome is good if it is above the player's mean. A choice counts as a chance to repeat
    when it is free and the previous choice is on offer.
    """
    records, model = played.records[:, played.records["choice"][0] >= 0], played.sample.model
    choices, free = records["choice"], records["_scored"] > 0
    again = np.take_along_axis(records["offered"][:, 1:], choices[:, :-1, None], axis=2)[..., 0]
    stays, cases = choices[:, 1:] == choices[:, :-1], free[:, 1:] & (again > 0)
    found = {"stay": _share(stays, cases)}
    if isinstance(model.inputs.get("outcome"), Number):
        outcomes = records["outcome"]
        excess = (outcomes - np.nanmean(outcomes, axis=1, keepdims=True))[:, :-1]
        found["stay_after_good"] = _share(stays, cases & (excess > 0))
        found["stay_after_bad"] = _share(stays, cases & (excess <= 0))
    if len(options := played.sample.coding.levels["choice"]) <= 6:
        found |= {f"chose_{name}": _share(choices == i, free) for i, name in enumerate(options)}
    return found


@checked
def predictive_check(
    fit: Fit, signature: Signature = choice_signature, simulations: Simulations = 1000
) -> pd.DataFrame:
    """Compare a signature's mean over participants with its spread over simulated studies.

    Each participant is replaced by agents with that participant's own estimates. The result has
    each statistic's `observed` value; the `mean`, `sd` and central 95% (`low`, `high`) of its
    simulated values; and `p`, twice the share of simulations in the nearer tail.
    """
    sample, rng, measured = fit.sample, np.random.default_rng([fit.seed, 4]), []
    simulator = Simulator(sample)
    for name, trials in sample.trials.items():
        own, table = sample.of(name), trials.rows.table()
        batch, scored = max(1, _TRIALS_AT_ONCE // len(own)), own["_scored"] > 0
        sizes = np.diff([*range(0, simulations, batch), simulations])
        agents = (simulator.play(name, fit.values(name), size, rng) for size in sizes)
        parts = [
            pd.DataFrame(signature(Played(sample, name, table, records, scored)))
            for records in itertools.chain([own[None]], agents)
        ]
        measured.append(pd.concat(parts, ignore_index=True))
    means = pd.concat(measured).groupby(level=0).mean().dropna(axis=1)
    observed, simulated = means.iloc[0], means.iloc[1:]
    tail = np.minimum((simulated <= observed).sum(), (simulated >= observed).sum())
    columns = {
        "observed": observed,
        "mean": simulated.mean(),
        "sd": simulated.std(),
        "low": simulated.quantile(0.025),
        "high": simulated.quantile(0.975),
        "p": np.minimum(2 * (tail + 1) / (simulations + 1), 1),
    }
    return pd.DataFrame(columns).rename_axis("statistic").reset_index()
