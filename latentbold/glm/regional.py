"""Regions' mean series: taken from the read that fits the voxels, and then fitted by themselves.

A region's mean is far steadier than one voxel, by a factor that only its own series can show.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.fft import idct

from latentbold.core.errors import InputError
from latentbold.core.limits import NOISE_CLASSES
from latentbold.glm.blanks import without_blanks
from latentbold.glm.estimation import Regression
from latentbold.glm.evidence import Comparison
from latentbold.glm.model import Estimate, Model
from latentbold.glm.pass_band import pass_band
from latentbold.glm.series import Flags, Mapper, Series, cosine_transform
from latentbold.stats.decomposition import span
from latentbold.stats.estimability import FEWEST_DOF, Estimability, Floats

_MOST_INFLATION = 100


@dataclass(frozen=True)
class RunMeans:
    """One run's mean series, smoothed and scaled as a GLM's voxels are.

    Attributes
    ----------
    series : volumes by regions; NaN for a region without a usable voxel.
    pass_band, blank : how many frequencies to fit, and the volumes that hold no data.
    """

    series: pd.DataFrame
    pass_band: int
    blank: list[int]


class Averaging:
    """Takes each region's mean over its usable voxels, run by run."""

    def __init__(self, model: Model, regions: Mapping[str, Flags], mask: Flags) -> None:
        self.settings, self.names = model, list(regions)
        self.members = [np.flatnonzero(region.T[mask.T]) for region in regions.values()]
        self.runs: list[tuple[pd.DataFrame, int]] = []

    def measure(
        self, run: int, series: Series, scale: Floats, mapper: Mapper
    ) -> tuple[pd.DataFrame, int]:
        """Give a run's mean series and its pass band."""
        members = [voxels[series.usable[voxels]] for voxels in self.members]
        counts, voxels = np.array(list(map(len, members))), np.concatenate(members)
        parts = scale[voxels] / np.repeat(counts, counts), voxels, np.append(0, counts.cumsum())
        weights = sparse.csr_array(parts, (len(counts), len(scale)), np.float32)
        means = idct((weights @ series.coefficients).astype(float), norm="ortho")
        means += np.where(counts > 0, weights @ series.mean, np.nan)[:, None]
        design = cosine_transform(self.settings.designs[run].to_numpy(float))
        basis = span(design)
        band = pass_band(series, basis, self.settings.noise_model)
        return pd.DataFrame(means.T, columns=self.names), band

    def add(self, run: int, found: tuple[pd.DataFrame, int], mapper: Mapper) -> None:
        """Take in what :meth:`measure` gave for the next run."""
        self.runs.append(found)


def fit_means(runs: Sequence[RunMeans], model: Model, regions: Sequence[str]) -> pd.DataFrame:
    """Estimate a GLM's t contrasts in regions. Returns `contrast roi value variance`."""
    model, rows = without_blanks(model, [run.blank for run in runs]), []
    for names in _batches(runs, regions):
        job = Regression(model, len(names))
        for contrast, found in job.estimates(_feed(job, runs, names), map).items():
            if "effect" in found.maps:
                values = _kept(names, found), found.maps["effect"], found.maps["variance"]
                rows += [(contrast, *row) for row in zip(*values, strict=True)]
    return pd.DataFrame(rows, columns=["contrast", "roi", "value", "variance"])


def fit_control(
    runs: Sequence[RunMeans],
    model: Model,
    added: Sequence[pd.DataFrame],
    usual: pd.DataFrame,
) -> pd.DataFrame:
    """Estimate again the `usual` rows of `fit_means`, with each run's `added` regressors.

    A row is NaN where they cannot be told from the contrast, or not without a hundred times its
    variance.
    """
    designs = [
        pd.concat([design.drop(columns=own.columns, errors="ignore"), own], axis="columns")
        for design, own in zip(model.designs, added, strict=True)
    ]
    task = list(dict.fromkeys([*model.task, *(name for own in added for name in own)]))
    mended = replace(model, designs=designs, task=task)
    space, contrasts = Estimability(mended.designs, task if model.runs == "concatenate" else ()), {}
    has_room = all(
        run.pass_band - own.basis.shape[1] - len(run.blank) >= FEWEST_DOF
        for run, own in zip(runs, space.runs, strict=True)
    )
    for name in usual["contrast"].unique() if has_room else ():
        with suppress(InputError):
            space.plan({name: model.contrasts[name]})
            contrasts[name] = model.contrasts[name]
    if not contrasts:
        return usual.assign(value=np.nan, variance=np.nan)
    found = fit_means(runs, replace(mended, contrasts=contrasts), usual["roi"].unique().tolist())
    found = usual[["contrast", "roi"]].merge(found, how="left")
    separable = found["variance"].to_numpy(float) < _MOST_INFLATION * usual["variance"].to_numpy()
    found.loc[~separable, ["value", "variance"]] = np.nan
    return found


def compare_means(runs: Sequence[RunMeans], models: Mapping[str, Model]) -> pd.DataFrame:
    """Give each GLM's cross-validated log evidence in each region. Returns `glm region cvlme`."""
    blank, rows = [run.blank for run in runs], []
    models = {name: without_blanks(model, blank) for name, model in models.items()}
    for names in _batches(runs, list(runs[0].series)):
        job = Comparison(models, len(names), None)
        for glm, found in job.evidence(_feed(job, runs, names), map).items():
            pairs = zip(_kept(names, found), found.maps["cvlme"], strict=True)
            rows += [(glm, *pair) for pair in pairs]
    return pd.DataFrame(rows, columns=["glm", "region", "cvlme"])


def _batches(runs: Sequence[RunMeans], regions: Sequence[str]) -> Iterator[list[str]]:
    """Split the regions that vary in every run into lots that a noise estimate can hold."""
    varies = np.all([run.series[list(regions)].std() > 0 for run in runs], axis=0)
    usable = [name for name, kept in zip(regions, varies, strict=True) if kept]
    return (usable[start : start + NOISE_CLASSES] for start in range(0, len(usable), NOISE_CLASSES))


def _feed(job: Regression | Comparison, runs: Sequence[RunMeans], names: list[str]) -> Flags:
    """Give a job these regions' series as if they were a row of voxels; return that row's mask."""
    every = np.ones(len(names), bool)
    for index, run in enumerate(runs):
        values = run.series[names].to_numpy().T
        mean = values.mean(axis=1)
        coefficients = cosine_transform(values - mean[:, None], axis=1).astype(np.float32)
        series = Series(coefficients, mean, every, len(run.series), run.pass_band, False)
        job.add(index, job.measure(index, series, np.ones(len(names)), map), map)  # type: ignore[arg-type]
    return every


def _kept(names: list[str], found: Estimate) -> list[str]:
    return [name for name, kept in zip(names, found.mask, strict=True) if kept]
