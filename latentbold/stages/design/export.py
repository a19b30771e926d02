"""Write each design's events and modulators for FSL and SPM."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from scipy.io import savemat

from latentbold.core.errors import InputError
from latentbold.core.files import label
from latentbold.dataset import Step
from latentbold.regressors import Event
from latentbold.stages.analysis import Analysis
from latentbold.stages.design.matrices import Design
from latentbold.stages.design.sources import Sources
from latentbold.stages.design.stage import kept_runs
from latentbold.stages.design.variants import Variant

FOLDER = "export"


def export(analysis: Analysis, participant: str) -> None:
    """Write, for each GLM and run, three-column files, a conditions file and the confounds.

    `design.build` must have run for the participant.
    """
    runs = kept_runs(analysis, participant)
    sources = Sources(analysis, participant)
    for name, glm in analysis.plan.glm.items() if runs else ():
        record = analysis.results.record(f"design {name}", participant)
        inputs = {"design": record and record.inputs, "events": sources.event_inputs(glm.behavior)}
        files = [analysis.results.root / file for file in (record.outputs if record else ())]
        with analysis.results.step(f"export {name}", participant, files=files, **inputs) as step:
            if not step.current:
                _write(step, Design(sources, runs, Variant(name)))


def _write(step: Step, design: Design) -> None:
    weights = [event.weights(design.concatenate) for event in design.events]
    labels = _labels([name for own in weights for name in own], design.variant.glm)
    for index, (run, matrix) in enumerate(zip(design.runs, design.matrices, strict=True)):
        start = f"{FOLDER}/{design.variant.path(design.runs, '', run)}"
        conditions = []
        for event, amplitudes in zip(design.events, weights, strict=True):
            timing = event.timing().sort_values("onset", kind="stable")
            timing = timing[timing["run"] == index]
            own = {name: values[timing.index] for name, values in amplitudes.items()}
            for name, values in own.items():
                rows = np.column_stack([timing["onset"], timing["duration"], values])
                # A row of zeros is how FSL marks a regressor that a run lacks.
                text = _text(rows if values.any() else np.zeros((1, 3)))
                step.file(f"{start}regressor-{labels[name]}_fsl.txt", text)
            if len(timing):
                conditions.append(_condition(step, event, timing.to_numpy()[:, 1:], own))
        step.file(f"{start}spm.mat", _conditions_file(conditions, design.glm.orthogonalize))
        confounds = matrix.drop(columns=design.task, errors="ignore")
        confounds = confounds.loc[:, ~confounds.columns.str.fullmatch(r"drift_\d+|constant")]
        if confounds.shape[1]:
            step.file(f"{start}confounds.txt", _text(confounds.to_numpy()))


def _labels(names: list[str], glm: str) -> dict[str, str]:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(label(name).casefold(), name)) != name:
            raise InputError(
                f"glm.{glm}: '{other}' and '{name}' would both be '{label(name)}' in the names of "
                "exported files, which keep only letters and digits. Rename one."
            )
    return {name: label(name) for name in names}


def _text(rows: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.savetxt(stream, rows, fmt="%.10g", delimiter="\t")
    return stream.getvalue()


def _condition(
    step: Step, event: Event, timing: np.ndarray, weights: dict[str, np.ndarray]
) -> dict[str, Any]:
    heights, *others = weights.values()
    modulators = dict(zip(event.modulators, others, strict=True))
    if (heights != 1).any():
        modulators = {"amplitude": heights, **modulators}
        step.note(
            f"SPM has no event of varying height, so '{event.name}' is exported to it as a plain "
            "event with the modulator 'amplitude'.",
            warn=True,
        )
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
