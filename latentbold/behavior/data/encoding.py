"""Write a participant's trials as the records that a compiled model reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latentbold.behavior.data.coding import Coding
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.modeling.definition import Number
from latentbold.behavior.modeling.layout import NEW_PARTICIPANT, RESET
from latentbold.core.errors import InputError


def _indices(labels: np.ndarray, levels: Any) -> np.ndarray:
    order = {level: index for index, level in enumerate(levels)}
    return np.array([order.get(label, -1) for label in labels.tolist()])


def encode(trials: Trials, coding: Coding, records: np.ndarray) -> None:
    """Fill one participant's records."""
    model, levels = trials.settings.model, coding.levels
    for role, values in trials.values.items():
        records[role] = _indices(values, levels[role]) if role in levels else values
    if model.choices:
        _encode_offers(trials, coding.options, records)
    is_free = records["offered"].sum(axis=1) > 1
    for role in model.responses:
        counts = is_free & trials.answered if role in model.choices else trials.stepped
        records["_scored"] += trials.present(role) & counts & ~trials.untimed()
    for name, names in coding.splits.items():
        index = np.maximum(_indices(trials.levels[name], names), 0)
        records["_cell"] = records["_cell"] * len(names) + index
    records["_stepped"], records["_reset"] = trials.stepped, RESET * trials.reset
    records["_reset"][trials.stepped.argmax()] = NEW_PARTICIPANT
    if not records["_scored"].any():
        raise InputError(
            f"{trials.place(model.responses[0], 0)}: no trial offers a free choice, so "
            "there is nothing to fit. Check `offered` and `forced`, or add the participant to "
            "data.exclude."
        )


def _encode_offers(trials: Trials, names: Sequence[str], records: np.ndarray) -> None:
    kind = trials.settings.model.inputs["choice"]
    offered: np.ndarray = np.ones(records["offered"].shape, dtype=bool)
    if trials.offered is not None:
        rows = {offer: [name in offer for name in names] for offer in set(trials.offered)}
        offered = np.array([rows[offer] for offer in trials.offered])
    options = np.arange(len(names))
    if unavailable := getattr(kind, "unavailable", None):
        offered &= options != records[unavailable][:, None]
    records["_pair"] = np.where(offered.sum(axis=1) == 2, offered @ options, -1)
    if len(names) == 2:
        records["_pair"] = 1
    _require_pairs(trials, len(names), records["_pair"] < 0)
    offered[trials.forced] = options == records["choice"][trials.forced, None]
    records["offered"] = offered


def _require_pairs(trials: Trials, options: int, unpaired: np.ndarray) -> None:
    model = trials.settings.model
    remedy = (
        f'There are {options} in all: name each trial\'s two with columns = {{ offered = "..." }}'
    )
    if getattr(model.inputs["choice"], "between_two", False):
        problem = f"was not a choice between two options, as {model.name} needs."
        merge = "or merge codes with `recode`"
        trials.refuse("choice", unpaired & trials.answered, f"{problem} {remedy}, {merge}.")
    for role, kind in model.inputs.items():
        if isinstance(kind, Number) and kind.forgone:
            problem = "is the outcome of the other option, but this trial does not have two."
            ignore = f'or ignore it with columns = {{ {role} = "none" }}'
            wrong = unpaired & trials.answered & trials.present(role)
            trials.refuse(role, wrong, f"{problem} {remedy}, {ignore}.")
