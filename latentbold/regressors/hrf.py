"""Responses to events, evaluated in continuous time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from latentbold.regressors.names import suffixes
from latentbold.stats.estimability import Floats

LENGTH = 32.0
_STEP = 0.002


@cache
def _kernels(family: str) -> tuple[Floats, Floats, Floats]:
    """Give times, and the three basis functions and their integrals at those times."""
    from nilearn.glm import first_level as nilearn  # slow to import

    shape, dispersion = {
        "spm": (nilearn.spm_hrf, nilearn.spm_dispersion_derivative),
        "glover": (nilearn.glover_hrf, nilearn.glover_dispersion_derivative),
    }[family]
    canonical = shape(_STEP, 1, LENGTH)
    # SPM's time derivative is a difference over one second; nilearn's is over a tenth.
    areas = np.stack(
        [canonical, canonical - shape(_STEP, 1, LENGTH, 1.0), dispersion(_STEP, 1, LENGTH)]
    )
    # nilearn delays its curves by one sample.
    times = np.linspace(0, LENGTH, len(canonical)) - _STEP
    return times, areas / _STEP, np.cumsum(areas, axis=1) - areas / 2


def responses(
    onsets: Floats,
    durations: Floats,
    frame_times: Floats,
    hrf: str = "spm",
    fir_delays: Sequence[int] = (),
) -> Floats:
    """Give each trial's response, as basis functions by volumes by trials.

    The scale is SPM's: a long boxcar levels off at 1, and a stick (a duration of 0) has the area of
    a boxcar of one second.
    """
    since = frame_times[:, None] - onsets
    sticks = durations == 0
    if hrf == "fir":
        width = frame_times[1] - frame_times[0]
        since = since - width * np.array(fir_delays)[:, None, None]
        overlap = np.clip(since, 0, width) - np.clip(since - durations, 0, width)
        return np.where(sticks, np.floor(since / width + 1e-9) == 0, overlap)
    times, heights, integrals = _kernels(hrf.split()[0])
    found = np.zeros((len(suffixes(hrf)), *since.shape))
    volume, trial = np.nonzero((since > 0) & (since < durations + LENGTH))
    lag = since[volume, trial]
    for values, height, integral in zip(found, heights, integrals, strict=False):
        boxcar = np.interp(lag, times, integral) - np.interp(
            lag - durations[trial], times, integral
        )
        values[volume, trial] = np.where(sticks[trial], np.interp(lag, times, height), boxcar)
    return found
