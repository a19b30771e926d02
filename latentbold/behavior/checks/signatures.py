"""Signatures: measures of behaviour, taken alike of participants and of simulated agents."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.modeling.definition import Number
from latentbold.core.errors import InputError
from latentbold.tables.columns import as_text, column

PERCENTILES = (10, 30, 50, 70, 90)
_MOST_FOUND = 8  # conditions, where none are named
_MOST_NAMED = 50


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
        Which trials have a free response.
    conditions
        A label for each trial.
    """

    sample: Sample
    participant: str
    table: pd.DataFrame
    records: np.ndarray
    scored: np.ndarray
    conditions: np.ndarray


Signature: TypeAlias = Callable[[Played], Mapping[Any, np.ndarray]]
"""Measures behaviour: it gives, for each of its statistics, one value a player.

A statistic is named by text, or by the pair (name, condition).
"""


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


def usual_signature(played: Played) -> dict[Any, np.ndarray]:
    """Measure `choice_signature`, and the quantiles of times and ratings in each condition.

    Times are taken apart by the option chosen, whose share of the choices comes with them.
    """
    sample, records = played.sample, played.records
    found: dict[Any, np.ndarray] = {**choice_signature(played)} if sample.model.choices else {}
    if sample.model.times and any(played.conditions):  # shares come by condition instead
        found = {name: values for name, values in found.items() if not name.startswith("chose_")}
    choices = {time: choice for choice, time in sample.model.times.items()}
    for role in sample.model.continuous:
        for condition in sorted(set(played.conditions[played.scored])):
            own = records[:, played.scored & (played.conditions == condition)]
            made = ~np.isnan(own[role])
            parts = {condition: made}
            if role in choices:
                parts = _by_option(sample, own, choices[role], condition) or parts
            for label, marks in parts.items():
                if marks is not made:
                    found[f"share_of_{choices[role]}", label] = _share(marks, made)
                for percent, values in zip(PERCENTILES, _quantiles(own[role], marks), strict=True):
                    found[f"{role}_q{percent}", label] = values
    return found


def _by_option(
    sample: Sample, records: np.ndarray, role: str, condition: str
) -> dict[str, np.ndarray]:
    """Mark each option's choices in a condition, unless it has many options."""
    options = np.arange(len(sample.coding.levels[role]))
    if role == "choice":
        options = options[records["offered"].any(axis=(0, 1))]
    names = [f"chose {sample.coding.levels[role][option]}" for option in options.tolist()]
    labels = [", ".join(filter(None, [condition, name])) for name in names]
    found = {label: records[role] == option for label, option in zip(labels, options, strict=True)}
    return found if len(found) <= 4 else {}


def _quantiles(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Interpolate each player's quantiles of their marked values, as (quantiles, players)."""
    ordered = np.sort(np.where(marks, values, np.nan), axis=1)
    at = np.outer(np.maximum(marks.sum(axis=1) - 1, 0), PERCENTILES) / 100
    low, high = (np.take_along_axis(ordered, f(at).astype(int), 1) for f in (np.floor, np.ceil))
    return (low + at % 1 * (high - low)).T


def conditions_of(sample: Sample, columns: Sequence[str]) -> np.ndarray:
    """Label every record by some columns or, without them, by what sets the model's difficulty.

    That is the columns of its splits, or else the pairs on offer, or else its `evidence`.
    """
    records, columns = (
        sample.records,
        list(dict.fromkeys(columns or sample.settings.split.values())),
    )
    if not sample.model.continuous:
        return np.full(len(records), "")
    if columns:
        tables = [one.rows.table() for one in sample.trials.values()]
        parts = [
            f"{name} " + pd.concat([as_text(column(table, name)) for table in tables]).fillna("n/a")
            for name in columns
        ]
        labels = np.array([", ".join(cells) for cells in zip(*parts, strict=True)])
        if len(set(labels)) > _MOST_NAMED:
            raise InputError(
                f"{list(columns)} make {len(set(labels))} conditions, over the limit of "
                f"{_MOST_NAMED}. Give columns that name conditions."
            )
        return labels
    offers, which = np.unique(records["offered"], axis=0, return_inverse=True)
    if 1 < (offers.sum(axis=1) > 1).sum() <= _MOST_FOUND:
        names = [" or ".join(np.compress(offer, sample.coding.options)) for offer in offers]
        return np.array(names)[which.ravel()]
    if not isinstance(sample.model.inputs.get("evidence"), Number):
        return np.full(len(records), "")
    evidence = pd.Series(records["evidence"])
    if evidence.nunique() > _MOST_FOUND:
        evidence = pd.qcut(evidence, 4, precision=2, duplicates="drop")
    named = "evidence " + as_text(evidence).fillna("n/a")
    return named.to_numpy(str) if evidence.nunique() > 1 else np.full(len(records), "")
