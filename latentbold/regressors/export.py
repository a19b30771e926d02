"""Write a design's events, modulators and confounds as FSL and SPM take them."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.io import savemat

from latentbold.core.errors import Note
from latentbold.core.files import label, require_distinct_labels
from latentbold.regressors.building import Design
from latentbold.regressors.events import Event


def export_run(design: Design, index: int, notes: list[Note]) -> Iterator[tuple[str, bytes]]:
    """Yield the end of each file's name and its content, for the run at this index."""
    weights = [event.weights(design.concatenate) for event in design.events]
    require_distinct_labels([name for own in weights for name in own], "the exported regressors")
    conditions = []
    for event, amplitudes in zip(design.events, weights, strict=True):
        timing = event.timing().sort_values("onset", kind="stable")
        timing = timing[timing["run"] == index]
        own = {name: values[timing.index] for name, values in amplitudes.items()}
        for name, values in own.items():
            rows = np.column_stack([timing["onset"], timing["duration"], values])
            # A row of zeros is how FSL marks a regressor that a run lacks.
            yield (
                f"regressor-{label(name)}_fsl.txt",
                _text(rows if values.any() else np.zeros((1, 3))),
            )
        if len(timing):
            conditions.append(_condition(event, timing.to_numpy()[:, 1:], own, notes))
    yield "spm.mat", _conditions_file(conditions, design.spec.orthogonalize)
    confounds = design.matrices[index].drop(columns=design.task, errors="ignore")
    confounds = confounds.loc[:, ~confounds.columns.str.fullmatch(r"drift_\d+|constant")]
    if confounds.shape[1]:
        yield "confounds.txt", _text(confounds.to_numpy())


def _text(rows: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.savetxt(stream, rows, fmt="%.10g", delimiter="\t")
    return stream.getvalue()


def _condition(
    event: Event, timing: np.ndarray, weights: dict[str, np.ndarray], notes: list[Note]
) -> dict[str, Any]:
    heights, *others = weights.values()
    modulators = dict(zip(event.modulators, others, strict=True))
    if (heights != 1).any():
        modulators = {"amplitude": heights, **modulators}
        text = (
            f"SPM has no event of varying height, so '{event.name}' is exported to it as a plain "
            "event with the modulator 'amplitude'."
        )
        notes.append(Note(text, warn=True))
    return {
        "names": event.name,
        "onsets": timing[:, 0],
        "durations": timing[:, 1],
        "pmod": {name: values for name, values in modulators.items() if values.any()},
    }


def _cells(values: list[Any]) -> np.ndarray:
    """Make a MATLAB cell array of one row."""
    cells = np.empty((1, len(values)), object)
    for index, value in enumerate(values):
        cells[0, index] = value
    return cells


def _conditions_file(conditions: list[dict[str, Any]], orthogonalize: bool) -> bytes:
    content = {
        key: _cells([c[key] for c in conditions]) for key in ("names", "onsets", "durations")
    }
    content["orth"] = _cells([float(orthogonalize)] * len(conditions))
    pmod = np.empty((1, len(conditions)), [("name", object), ("param", object), ("poly", object)])
    for index, own in enumerate(condition["pmod"] for condition in conditions):
        pmod[0, index] = _cells(list(own)), _cells(list(own.values())), _cells([1.0] * len(own))
    stream = io.BytesIO()
    savemat(stream, content | {"pmod": pmod}, oned_as="column")
    return stream.getvalue()
