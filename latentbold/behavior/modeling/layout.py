"""How a model's four arguments lie in memory. Every field is made of 8-byte words."""

from dataclasses import dataclass

import numpy as np

from latentbold.behavior.modeling.definition import Model, Number

RESET, NEW_PARTICIPANT = 1, 2
"""Values of a trial's `_reset` field."""


@dataclass(frozen=True)
class Layout:
    """The record types of a step's arguments.

    Beside the model's inputs, a trial holds `offered` and the engine's own fields: `_reset`,
    `_cell` (its row of parameter values), `_scored` (how many of its responses are scored),
    `_stepped` (whether the step runs) and `_pair` (the sum of the indices of the two options shown,
    or -1 if there were more).
    """

    parameters: np.dtype
    trial: np.dtype
    state: np.dtype
    out: np.dtype


def layout_of(model: Model, n_options: int) -> Layout:
    """Lay a model out for a task with `n_options` options."""
    sizes = {
        name: ()
        if memory.size is None
        else (n_options if memory.size == "options" else memory.size,)
        for name, memory in model.state.items()
    }
    trial = [
        *((name, "i8", ()) for name in ("_reset", "_cell", "_scored", "_stepped", "_pair")),
        *((r, "f8" if isinstance(kind, Number) else "i8", ()) for r, kind in model.inputs.items()),
        ("offered", "i8", (n_options,)),
    ]
    return Layout(
        np.dtype([(name, "f8") for name in model.parameters], align=True),
        np.dtype(trial, align=True),
        np.dtype([(n, "f8", size) for n, size in sizes.items()] or [("_", "f8", ())], align=True),
        np.dtype([(name, "f8") for name in (model.returned, "wanted", *model.latents)], align=True),
    )


def initial_state(model: Model, layout: Layout) -> np.ndarray:
    """Give each word of the state a row: its start, its parameter or -1, the reset it obeys."""
    rows = []
    for name, memory in model.state.items():
        obeys = NEW_PARTICIPANT if memory.kept else RESET
        if isinstance(memory.initial, str):
            row = 0.0, list(model.parameters).index(memory.initial), obeys
        else:
            row = float(memory.initial), -1, obeys
        rows += [row] * (layout.state[name].itemsize // 8)
    return np.array(rows, dtype=float).reshape(-1, 3)
