"""Fit any number of GLMs to a participant's runs, reading each image once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from latentbold.core import limits
from latentbold.core.errors import InputError, blame, listing
from latentbold.core.validation import checked
from latentbold.glm.blanks import counted_volumes, stretches, without_blanks
from latentbold.glm.estimation import Regression
from latentbold.glm.evidence import Comparison
from latentbold.glm.model import Estimate, Model
from latentbold.glm.regional import Averaging, RunMeans
from latentbold.glm.series import Flags, Mapper, Recording


@dataclass
class Fit:
    """What :func:`fit_glms` found.

    Attributes
    ----------
    contrasts : by GLM, then by contrast.
    evidence : by comparison, then by GLM; each has the one map ``cvlme``.
    pass_bands : by GLM, then by low-pass filtered run, the share of its frequencies fitted.
    blank : for each run, the volumes that held no data and were taken out of every fit.
    means : by key of ``averaged``, each run's regional means.
    """

    contrasts: dict[Any, dict[str, Estimate]]
    evidence: dict[Any, dict[str, Estimate]]
    pass_bands: dict[Any, dict[int, float]]
    blank: list[list[int]]
    means: dict[Any, list[RunMeans]]

    @property
    def low_passed(self) -> dict[Any, list[int]]:
        """By GLM, the runs that were low-pass filtered."""
        return {key: sorted(runs) for key, runs in self.pass_bands.items()}


class _BlankVolumes(Exception):
    """A run has blank volumes for which the designs have no regressors."""


@checked
def fit_glms(
    images: Sequence[Any],
    mask: Flags,
    models: Mapping[Any, Model],
    comparisons: Mapping[Any, Mapping[str, Model]] | None = None,
    *,
    averaged: Mapping[Any, tuple[Model, Mapping[str, Flags]]] | None = None,
    threads: PositiveInt = 1,
    scratch: Path | None = None,
) -> Fit:
    """Fit GLMs, and compare sets of GLMs, from one read of each image.

    Blank volumes are taken out of the fit. They change the designs, so they cost further reads.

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
    averaged
        GLMs, each with the masks of regions whose mean series are wanted as that GLM sees them.
    threads
        How many cores to use. Results do not depend on it.
    scratch
        Where comparisons keep their temporary file.
    """
    mask, comparisons, averaged = np.asarray(mask, bool), comparisons or {}, averaged or {}
    every = [*models.values(), *(m for c in comparisons.values() for m in c.values())]
    _check(images, mask, [*every, *(model for model, _ in averaged.values())])
    n_voxels = int(mask.sum())

    def fit(blank: list[list[int]]) -> Fit:
        with _blaming(images, blank):
            mended = partial(without_blanks, blank=blank)
            regressions = {key: Regression(mended(m), n_voxels) for key, m in models.items()}
            compared = {
                key: Comparison({name: mended(m) for name, m in group.items()}, n_voxels, scratch)
                for key, group in comparisons.items()
            }
            means = {key: Averaging(mended(m), own, mask) for key, (m, own) in averaged.items()}
        jobs: list[Any] = [*regressions.values(), *compared.values(), *means.values()]
        with _cores(threads) as mapper:
            measure = partial(_measure, images, mask, jobs, any(blank), mapper)
            for run, found in enumerate(_in_order(measure, len(images), threads)):
                for job in jobs:
                    job.add(run, found.pop(job), mapper)
            jobs.clear()
            bands = {key: regression.pass_bands for key, regression in regressions.items()}
            return Fit(
                {key: regressions.pop(key).estimates(mask, mapper) for key in models},
                {key: comparison.evidence(mask, mapper) for key, comparison in compared.items()},
                bands,
                blank,
                {
                    key: [RunMeans(*run, gaps) for run, gaps in zip(job.runs, blank, strict=True)]
                    for key, job in means.items()
                },
            )

    with suppress(_BlankVolumes):
        return fit([[] for _ in images])
    return fit([np.flatnonzero(Recording(image, mask).blank).tolist() for image in images])


@contextmanager
def _blaming(images: Sequence[Any], blank: list[list[int]]) -> Iterator[None]:
    """Where designs fail without their blank volumes, say which images have those."""
    try:
        yield
    except InputError as error:
        if not any(blank):
            raise
        found = [
            f"{image.get_filename() or 'an image'} ({listing(stretches(volumes), 5)})"
            for image, volumes in zip(images, blank, strict=True)
            if volumes
        ]
        raise InputError(
            f"Without the blank volumes of {listing(found)}: {error} Preprocess the run again, or "
            "add it to data.exclude."
        ) from None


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
    images: Sequence[Any],
    mask: Flags,
    jobs: Sequence[Any],
    blanks_known: bool,
    mapper: Mapper,
    run: int,
) -> dict[Any, Any]:
    """Read one run, prepare it once for each smoothing and scaling, and give it to every job."""
    (recording,) = mapper(Recording, [images[run]], [mask])
    if recording.blank.any() and not blanks_known:
        raise _BlankVolumes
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
            scale = series.scale(job.settings.scaling, counted_volumes(job.settings.designs[run]))
            with blame(recording.name):
                found[job] = job.measure(run, series, scale, mapper)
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
