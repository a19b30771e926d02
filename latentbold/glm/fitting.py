"""Fit any number of GLMs to a participant's runs, reading each image once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from latentbold.core import limits
from latentbold.core.errors import InputError
from latentbold.core.validation import checked
from latentbold.glm.combine import Pool
from latentbold.glm.evidence import Comparison
from latentbold.glm.model import Estimate, Model
from latentbold.glm.noise import estimate_noise
from latentbold.glm.regression import RunFit, regress
from latentbold.glm.series import Flags, Mapper, Recording, Series, cosine_transform
from latentbold.stats.estimability import Estimability, Floats


class _Regression:
    """One GLM's progress through the runs."""

    def __init__(self, model: Model, n_voxels: int) -> None:
        self.settings = model
        self.low_passed: list[int] = []
        self.space = Estimability(model.designs, model.task if model.runs == "concatenate" else ())
        self.pools = [Pool(p, model.combine, n_voxels) for p in self.space.plan(model.contrasts)]

    def measure(self, run: int, series: Series, scale: Floats, mapper: Mapper) -> RunFit | None:
        weights = [p.pooling.shares[run].weights for p in self.pools if run in p.pooling.shares]
        if not weights:
            return None
        basis = cosine_transform(self.space.runs[run].basis)
        noise = estimate_noise(series, basis, self.settings.noise_model, mapper)
        return regress(series, scale, basis, np.vstack(weights), noise, mapper)

    def add(self, run: int, fit: RunFit | None, mapper: Mapper) -> None:
        start = 0
        if fit and fit.noise.low_passed:
            self.low_passed.append(run)
        for pool in self.pools:
            if fit and (share := pool.pooling.shares.get(run)):
                pool.add(run, fit, slice(start, start + len(share.of)), mapper)
                start += len(share.of)

    def estimates(self, mask: Flags, mapper: Mapper) -> dict[str, Estimate]:
        f_tests = [name for name, rows in self.settings.contrasts.items() if len(rows) > 1]
        found = dict(pair for pool in self.pools for pair in pool.estimates(mask, f_tests, mapper))
        return {name: found[name] for name in self.settings.contrasts}


@dataclass
class Fit:
    """What :func:`fit_glms` found.

    Attributes
    ----------
    contrasts : by GLM, then by contrast.
    evidence : by comparison, then by GLM; each has the one map ``cvlme``.
    low_passed : by GLM, the runs that seem to be low-pass filtered, which no noise model suits.
    """

    contrasts: dict[Any, dict[str, Estimate]]
    evidence: dict[Any, dict[str, Estimate]]
    low_passed: dict[Any, list[int]]


@checked
def fit_glms(
    images: Sequence[Any],
    mask: Flags,
    models: Mapping[Any, Model],
    comparisons: Mapping[Any, Mapping[str, Model]] | None = None,
    *,
    threads: PositiveInt = 1,
    scratch: Path | None = None,
) -> Fit:
    """Fit GLMs, and compare sets of GLMs, from one read of each image.

    Parameters
    ----------
    images
        One 4D nibabel image a run, all on one grid. Those backed by a file are streamed.
    mask
        Boolean 3D array of the voxels to analyse.
    models
        The GLMs whose contrasts are wanted.
    comparisons
        Sets of GLMs whose cross-validated log evidence is wanted.
    threads
        How many cores to use. Results do not depend on it.
    scratch
        Where comparisons keep their temporary file.
    """
    mask, comparisons = np.asarray(mask, bool), comparisons or {}
    _check(images, mask, [*models.values(), *(m for c in comparisons.values() for m in c.values())])
    n_voxels = int(mask.sum())
    regressions = {key: _Regression(model, n_voxels) for key, model in models.items()}
    compared = {key: Comparison(group, n_voxels, scratch) for key, group in comparisons.items()}
    jobs: list[_Regression | Comparison] = [*regressions.values(), *compared.values()]
    with _cores(threads) as mapper:
        measure = partial(_measure, images, mask, jobs, mapper)
        for run, found in enumerate(_in_order(measure, len(images), threads)):
            for job in jobs:
                job.add(run, found.pop(job), mapper)
        jobs.clear()
        low_passed = {key: regression.low_passed for key, regression in regressions.items()}
        return Fit(
            {key: regressions.pop(key).estimates(mask, mapper) for key in models},
            {key: comparison.evidence(mask, mapper) for key, comparison in compared.items()},
            low_passed,
        )


def _check(images: Sequence[Any], mask: Flags, models: Sequence[Model]) -> None:
    if not mask.any():
        raise InputError("The mask is empty.")
    for model in models:
        expected = [(*mask.shape, len(design)) for design in model.designs]
        if (shapes := [tuple(image.shape) for image in images]) != expected:
            raise InputError(
                f"The images have shapes {shapes}, but the mask and designs call for {expected}."
            )


def _measure(
    images: Sequence[Any], mask: Flags, jobs: Sequence[Any], mapper: Mapper, run: int
) -> dict[Any, Any]:
    """Read one run, prepare it once for each smoothing and scaling, and give it to every job."""
    (recording,) = mapper(Recording, [images[run]], [mask])
    groups: dict[Hashable, list[Any]] = {}
    for job in jobs:
        key = job.settings.smoothing_fwhm, job.settings.scaling == "none"
        groups.setdefault(key, []).append(job)
    found = {}
    for index, group in enumerate(groups.values(), start=1):
        settings = group[0].settings
        usable = recording.usable(settings.scaling)
        series = recording.series(
            settings.smoothing_fwhm, usable, mapper, last=index == len(groups)
        )
        for job in group:
            # A column with one non-zero value takes its volume out of the fit, and of the mean.
            filled = job.settings.designs[run].to_numpy(float) != 0
            counted = ~filled[:, filled.sum(axis=0) == 1].any(axis=1)
            found[job] = job.measure(
                run, series, series.scale(job.settings.scaling, counted), mapper
            )
        del series
    return found


@contextmanager
def _cores(threads: int) -> Iterator[Mapper]:
    """Give a ``map`` whose callers, however many, share ``threads`` cores."""
    if threads == 1:
        yield map
        return
    with ThreadPoolExecutor(threads) as workers:
        yield workers.map


def _in_order(work: Callable[[int], Any], n_runs: int, threads: int) -> Iterator[Any]:
    """Yield ``work(run)`` in order, with a bounded number of runs in hand."""
    at_once = min(threads, limits.RUNS_AT_ONCE)
    with ThreadPoolExecutor(at_once) as drivers:
        waiting: deque[Future[Any]] = deque()
        for run in range(n_runs):
            if len(waiting) == at_once:
                yield waiting.popleft().result()
            waiting.append(drivers.submit(work, run))
        while waiting:
            yield waiting.popleft().result()
