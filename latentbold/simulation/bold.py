"""Simulate one run's BOLD and confounds. Sizes are in percent of a voxel's mean."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from latentbold.regressors import Event, frame_times, task_regressors
from latentbold.simulation.brain import Brain
from latentbold.tables.selection import select_rows

MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
HEAD_RADIUS_MM = 50.0
NOISE_FWHM_MM = 6.0
CORRELATED, WHITE, DRIFT, MOVEMENT = 0.4, 0.3, 0.5, 0.4
CORRELATION_SECONDS = 2.5
BASELINE = 1000.0


def time_course(
    events: pd.DataFrame, run: int, effect: dict[str, Any], tr: float, n: int
) -> np.ndarray:
    """Return one run's response to the rows that an effect selects.

    A modulator is centred over all of the participant's runs, so that the same value gives the
    same response in each.
    """
    rows = events[select_rows(events, effect["where"])]
    heights = pd.Series(1.0, rows.index)
    if "modulator" in effect:
        heights = rows[effect["modulator"]] - rows[effect["modulator"]].mean()
    own = (rows["run"] == run).to_numpy()
    event = Event("e", rows["onset"].to_numpy()[own], amplitudes=heights.to_numpy(float)[own])
    (design,) = task_regressors([event], [frame_times(n, tr)])
    return np.asarray(design.get("e", np.zeros(n)))


def head_motion(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Return confounds as fMRIPrep names them: a random walk with a few jolts."""
    steps = rng.normal(0, 0.012, (n, 6)) * np.where(rng.random((n, 1)) < 0.01, 10, 1)
    scale = np.repeat([1, 1 / HEAD_RADIUS_MM], 3)
    table = pd.DataFrame(np.cumsum(steps, axis=0) * scale, columns=MOTION)
    table["framewise_displacement"] = [np.nan, *np.abs(steps[1:]).sum(axis=1)]
    return table.round(7)


def volumes(
    rng: np.random.Generator,
    brain: Brain,
    tr: float,
    motion: pd.DataFrame,
    signals: list[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Add signals, each a time course and a pattern, to noise, drift and motion artefacts.

    The noise is spatially smooth, and AR(1) plus white in time.
    """
    n = len(motion)
    box = tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(brain.mask))
    mask = brain.mask[box]
    kernels = [_kernel(size, NOISE_FWHM_MM / brain.affine[0, 0]) for size in mask.shape]

    def field(count: int) -> np.ndarray:
        values = rng.standard_normal((count, *mask.shape), dtype=np.float32) @ kernels[2].T
        values = kernels[0] @ (kernels[1] @ values).reshape(count, len(kernels[0]), -1)
        return values.reshape(count, -1)[:, mask.ravel()]

    lags = np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    covariance = CORRELATED**2 * np.exp(-lags * tr / CORRELATION_SECONDS) + WHITE**2 * np.eye(n)
    series = np.linalg.cholesky(covariance).astype(np.float32) @ field(n)
    slow = DRIFT * np.cos(np.pi * np.outer(np.arange(n) + 0.5, [1, 2]) / n)
    moved = MOVEMENT * (motion[MOTION] - motion[MOTION].mean()).to_numpy()
    moved *= np.repeat([1, HEAD_RADIUS_MM], 3)
    courses = np.column_stack([slow, moved, *(course for course, _ in signals)])
    patterns = np.vstack([field(8), *(pattern[brain.mask] for _, pattern in signals)])
    series += courses.astype(np.float32) @ patterns.astype(np.float32)
    series += 100
    series *= (BASELINE / 100 * (1 + 0.3 * brain.grey[brain.mask])).astype(np.float32)
    data = np.zeros((n, brain.mask.size), dtype=np.int16)
    places = np.ravel_multi_index(np.nonzero(brain.mask), brain.mask.shape, order="F")
    data[:, places] = np.rint(series)
    return data.T.reshape((*brain.mask.shape, n), order="F")


def _kernel(size: int, fwhm: float) -> np.ndarray:
    """Return the matrix that smooths along one axis and keeps unit variance."""
    matrix = gaussian_filter1d(np.eye(size), fwhm / np.sqrt(8 * np.log(2)), mode="constant")
    return (matrix / np.linalg.norm(matrix, axis=1, keepdims=True)).astype(np.float32)
