"""From events to design matrices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from latentbold.core.errors import InputError
from latentbold.core.settings import Several
from latentbold.core.validation import checked
from latentbold.regressors.events import Event
from latentbold.regressors.hrf import responses
from latentbold.regressors.names import check_basis, suffixes
from latentbold.regressors.settings import HighPass, HrfName
from latentbold.stats.estimability import Floats


@checked
def frame_times(
    n_volumes: PositiveInt, tr: PositiveFloat, start_time: float | None = None
) -> Floats:
    """Give the time that each volume stands for: by default, the middle of its acquisition."""
    return (tr / 2 if start_time is None else start_time) + tr * np.arange(n_volumes, dtype=float)


@checked
def cosine_drift(
    n_volumes: PositiveInt, tr: PositiveFloat, high_pass_seconds: HighPass = 128.0
) -> pd.DataFrame:
    """Give the cosines with periods of ``high_pass_seconds`` or more; none if that is 0."""
    count = int(2 * n_volumes * tr / high_pass_seconds + 1e-9) if high_pass_seconds else 0
    orders = np.arange(1, min(count, n_volumes - 1) + 1)
    phase = np.pi * np.outer(np.arange(n_volumes) + 0.5, orders) / n_volumes
    return pd.DataFrame(
        np.sqrt(2 / n_volumes) * np.cos(phase), columns=[f"drift_{order}" for order in orders]
    )


@checked
def task_regressors(
    events: Sequence[Event],
    times: Sequence[Floats],
    hrf: HrfName = "spm",
    fir_delays: Several[NonNegativeInt] = (),
    concatenate: bool = False,
) -> list[pd.DataFrame]:
    """Convolve events, run by run.

    Parameters
    ----------
    events
        The events of all runs.
    times
        Each run's :func:`frame_times`.
    hrf, fir_delays
        The basis, by nilearn's names. FIR delays count volumes.
    concatenate
        Centre and orthogonalise over all runs together. Responses never cross into the next run.

    Returns
    -------
    One data frame a run. A regressor that would be zero throughout a run is left out of it.
    """
    check_basis(hrf, fir_delays)
    endings = suffixes(hrf, fir_delays)
    stops = np.cumsum([len(run) for run in times])
    rows = [slice(stop - len(run), stop) for stop, run in zip(stops, times, strict=True)]
    names: list[str] = []
    blocks = [np.empty((stops[-1], 0))]
    for event in events:
        weights, timing = event.weights(concatenate), event.timing().to_numpy()
        amplitudes = np.column_stack(list(weights.values()))
        block = np.empty((stops[-1], len(weights), len(endings)))
        for run, own in enumerate(rows):
            trials = timing[:, 0] == run
            shapes = responses(timing[trials, 1], timing[trials, 2], times[run], hrf, fir_delays)
            block[own] = (shapes @ amplitudes[trials]).transpose(1, 2, 0)
        for own in [slice(None)] if concatenate else rows:
            if event.orthogonalize:
                _orthogonalize(block.reshape(len(block), -1)[own])
            elif hrf != "fir":
                for regressor in range(len(weights)):
                    _orthogonalize(block[own, regressor])
        names += [name + ending for name in weights for ending in endings]
        blocks.append(block.reshape(len(block), -1))
    _refuse_repeats(names)
    matrix = np.hstack(blocks)
    kept = [matrix[own].any(axis=0) for own in rows]
    return [
        pd.DataFrame(matrix[own][:, used], columns=np.array(names, object)[used])
        for own, used in zip(rows, kept, strict=True)
    ]


def _orthogonalize(columns: Floats) -> None:
    """Replace each column, in place, by its residual on those before it."""
    for index in range(1, columns.shape[1]):
        column, earlier = columns[:, index], columns[:, :index]
        residual = column - earlier @ np.linalg.lstsq(earlier, column, rcond=None)[0]
        column[:] = residual if residual @ residual > 1e-20 * (column @ column) else 0


def _refuse_repeats(names: Sequence[str]) -> None:
    index = pd.Index(names)
    if index.has_duplicates:
        raise InputError(
            f"Two regressors would be named {index[index.duplicated()][0]!r}. Rename the event, "
            "or list the modulator or confound once."
        )


def design_matrix(task: pd.DataFrame, *nuisance: pd.DataFrame) -> pd.DataFrame:
    """Put a run's task regressors, nuisance columns and a constant side by side."""
    frames = [task, *nuisance]
    names = [*(name for frame in frames for name in frame.columns), "constant"]
    _refuse_repeats(names)
    columns = [*(frame.to_numpy(float) for frame in frames), np.ones((len(task), 1))]
    return pd.DataFrame(np.hstack(columns), columns=names)


def concatenated(
    designs: Sequence[pd.DataFrame], task: Sequence[str], labels: Sequence[str]
) -> pd.DataFrame:
    """Stack runs: ``task`` columns are shared, and each run's others get its label."""
    named = [
        design.rename(columns={name: f"{name}_{label}" for name in design if name not in task})
        for design, label in zip(designs, labels, strict=True)
    ]
    stacked = pd.concat(named, ignore_index=True)
    order = [*(name for name in task if name in stacked), *(n for n in stacked if n not in task)]
    return pd.DataFrame(np.nan_to_num(stacked[order].to_numpy(float)), columns=order)
