"""Cross-validated log model evidence for normal-gamma GLMs."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.fft import idct
from scipy.special import gammaln

from latentbold.core.errors import InputError, Note, listing
from latentbold.glm.model import Estimate, Model
from latentbold.glm.noise import Noise, estimate_noise
from latentbold.glm.pass_band import pass_band, within
from latentbold.glm.regression import for_each_class
from latentbold.glm.series import Flags, Mapper, Series, cosine_transform
from latentbold.stats.decomposition import span, svd
from latentbold.stats.estimability import Floats

_FLAT_PRIOR = np.exp(-23.0)
_CHUNK = 512
_VOXELS_A_READ = 16 * _CHUNK


def cross_validated_evidence(products: Sequence[Floats], sizes: Sequence[int]) -> Floats:
    """Sum, over folds, the log evidence of each under the posterior from all the others.

    Parameters
    ----------
    products
        For each fold, voxels by (q + 1) by (q + 1): the cross-products of the whitened design's q
        columns and, last, the whitened data.
    sizes
        The number of independent observations in each fold.

    Returns
    -------
    The log density of the whitened data. That of the data themselves is greater by half the log
    determinant of the noise's precision matrix, which is the same for every model.
    """
    total = np.sum(products, axis=0)
    columns = np.arange(total.shape[1] - 1)
    total[:, columns, columns] += _FLAT_PRIOR

    def marginal(matrix: Floats, n: int) -> Floats:
        logs = np.log(np.diagonal(np.linalg.cholesky(matrix), axis1=1, axis2=2))
        return gammaln(n / 2) - n / 2 * np.log(np.pi) - logs[:, :-1].sum(axis=1) - n * logs[:, -1]

    evidence = len(sizes) * marginal(total, sum(sizes))
    for fold, size in zip(products, sizes, strict=True):
        evidence -= marginal(total - fold, sum(sizes) - size)
    return evidence


def fold_rows(n_volumes: int, n_runs: int) -> list[slice]:
    """Make a run one fold or, if it is the only run, two with 10 to 19 volumes between them."""
    if n_runs > 1:
        return [slice(0, n_volumes)]
    half = (n_volumes - 10 - n_volumes % 10) // 2
    return [slice(0, max(half, 0)), slice(n_volumes - max(half, 0), n_volumes)]


def testable(model: Model) -> list[str]:
    """Name the task regressors that occur in two folds or more, as cross-validation needs."""
    squares = [
        (design.iloc[rows] ** 2).sum().reindex(model.task, fill_value=0)
        for design in model.designs
        for rows in fold_rows(len(design), len(model.designs))
    ]
    folds = (np.array(squares) > 1e-6 * np.sum(squares, axis=0)).sum(axis=0)
    return [name for name, count in zip(model.task, folds, strict=True) if count > 1]


@dataclass(frozen=True)
class Fold:
    """A fold's cross-products: of the designs for each noise class, and with each voxel's data."""

    designs: Floats
    labels: NDArray[np.uint8]
    size: int


Measured = list[tuple[Fold, Floats]]


def _fold(
    series: Series,
    scale: Floats,
    task: Floats,
    nuisance: Floats,
    noise: Noise,
    rows: slice,
    mapper: Mapper,
) -> tuple[Fold, Floats]:
    """Whiten the whole run, keep ``rows`` of it, and project the nuisance columns out of those."""
    size = rows.stop - rows.start

    def cut(whitened: Floats) -> Floats:
        return whitened if size == len(task) else idct(whitened, norm="ortho", axis=0)[rows]

    rank = int(np.linalg.matrix_rank(cut(nuisance), 1e-6))
    if size - rank <= task.shape[1] // 2:
        raise InputError(
            f"A fold of {size} volumes, {rank} of them spent on nuisance columns, is too short to "
            "compare these GLMs. Use fewer confounds or regressors, or more runs."
        )
    products = np.empty((len(scale), task.shape[1] + 1))

    def one_class(whitener: Floats, blocks: list[NDArray[np.intp]]) -> Floats:
        removed = svd(cut(nuisance * whitener[:, None]))[0][:, :rank]
        design = cut(task * whitener[:, None])
        design -= removed @ (removed.T @ design)
        for voxels in blocks:
            data = cut((series.coefficients[voxels] * whitener).T).T
            products[voxels, :-1] = data @ design * scale[voxels, None]
            squares = np.einsum("vt,vt->v", data, data) - ((data @ removed) ** 2).sum(axis=1)
            products[voxels, -1] = squares * scale[voxels] ** 2
        return design.T @ design

    return Fold(for_each_class(noise, one_class, mapper), noise.labels, size - rank), products


class Comparison:
    """GLMs that see the same data: one noise estimate, and all their nuisance columns removed.

    Each fold's products with the data wait in a temporary file, so memory does not grow with runs.
    """

    def __init__(self, models: Mapping[str, Model], n_voxels: int, scratch: Path | None) -> None:
        self.models = models
        self.settings = next(iter(models.values()))
        if len({(m.smoothing_fwhm, m.scaling, m.noise_model) for m in models.values()}) > 1:
            raise InputError(
                f"The GLMs {listing(list(models))} can be compared only on the same data: give "
                "them the same smoothing_fwhm, scaling and noise_model."
            )
        self.columns = {name: testable(model) for name, model in models.items()}
        self.norms = np.sqrt(
            sum((self._task(run) ** 2).sum(axis=0) for run in range(len(self.settings.designs)))
        )
        self.usable = np.ones(n_voxels, bool)
        self.folds: list[Fold] = []
        self.store = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115

    def _task(self, run: int) -> Floats:
        return np.hstack(
            [
                model.designs[run].reindex(columns=self.columns[name], fill_value=0).to_numpy(float)
                for name, model in self.models.items()
            ]
        )

    def _nuisance(self, run: int) -> Floats:
        """Give every column of any of the GLMs that is not being compared."""
        return np.hstack(
            [
                model.designs[run].drop(columns=self.columns[name], errors="ignore").to_numpy(float)
                for name, model in self.models.items()
            ]
        )

    def measure(self, run: int, series: Series, scale: Floats, mapper: Mapper) -> Measured:
        """Give the run's folds, each with its products of the data by design and by themselves."""
        task = cosine_transform(self._task(run) / self.norms)
        nuisance = span(cosine_transform(self._nuisance(run)))
        union = span(np.hstack([task, nuisance]))
        band = pass_band(series, union, self.settings.noise_model)
        if band < series.n_volumes:
            series, task = series.lowest(band), task[:band]
            nuisance, union = within(nuisance, band)[0], within(union, band)[0]
        noise = estimate_noise(series, union, self.settings.noise_model, mapper)
        return [
            _fold(series, scale, task, nuisance, noise, rows, mapper)
            for rows in fold_rows(len(task), len(self.settings.designs))
        ]

    def add(self, run: int, folds: Measured, mapper: Mapper) -> None:
        """Take in what :meth:`measure` gave for the next run."""
        for fold, products in folds:
            missing = ~(products[:, -1] > 0)
            products[missing] = np.eye(products.shape[1])[-1]
            self.usable &= ~missing
            self.folds.append(fold)
            self.store.write(products.data)

    def evidence(self, mask: Flags, mapper: Mapper) -> dict[str, Estimate]:
        """Give each GLM's map of cross-validated log evidence."""
        n_voxels, width = len(self.usable), len(self.norms) + 1
        parts = []
        with self.store:
            for start in range(0, n_voxels, _VOXELS_A_READ):
                data = np.empty((len(self.folds), min(_VOXELS_A_READ, n_voxels - start), width))
                for index, products in enumerate(data):
                    self.store.seek((index * n_voxels + start) * width * 8)
                    self.store.readinto(products.data)
                starts = range(0, data.shape[1], _CHUNK)
                pieces = [data[:, first : first + _CHUNK] for first in starts]
                parts += list(mapper(self._some, pieces, [start + first for first in starts]))
        dof = sum(fold.size for fold in self.folds)
        return {
            name: Estimate.gather(mask, self.usable, {"cvlme": values}, dof)
            for name, values in zip(self.models, np.hstack(parts), strict=True)
        }

    def _some(self, data: Floats, start: int) -> Floats:
        found, first = [], 0
        for names in self.columns.values():
            own = slice(first, first + len(names))
            first = own.stop
            products = np.empty((*data.shape[:2], len(names) + 1, len(names) + 1))
            for matrices, fold in zip(products, self.folds, strict=True):
                matrices[:, :-1, :-1] = fold.designs[:, own, own][
                    fold.labels[start : start + len(matrices)]
                ]
            products[:, :, -1, :-1] = products[:, :, :-1, -1] = data[:, :, own]
            # The margin keeps a perfect fit, as of noiseless data, positive definite.
            products[:, :, -1, -1] = data[:, :, -1] * (1 + 1e-10)
            found.append(cross_validated_evidence(list(products), [f.size for f in self.folds]))
        return np.array(found)


def baseline_of(models: Mapping[str, Model], modulators: Collection[str]) -> Model:
    """Make the GLM of just those unmodulated regressors that all of `models` have, by any name."""
    first, *others = models.values()

    def columns(model: Model, names: Sequence[str]) -> Floats:
        return np.vstack([design.reindex(columns=names, fill_value=0) for design in model.designs])

    def is_shared(name: str) -> bool:
        own = columns(first, [name])
        return all(
            np.isclose(columns(other, other.task), own).all(axis=0).any() for other in others
        )

    task = [name for name in first.task if name not in modulators and is_shared(name)]
    dropped = [name for name in first.task if name not in task]
    designs = [design.drop(columns=dropped, errors="ignore") for design in first.designs]
    return replace(first, designs=designs, task=task, contrasts={})


def comparison_notes(about: str, models: Mapping[str, Model]) -> Iterator[Note]:
    """Tell which regressors a comparison of these GLMs leaves out."""
    single = [name for m in models.values() for name in sorted(set(m.task) - set(testable(m)))]
    if single:
        yield Note(
            f"{about}: regressors that occur in one fold only cannot be cross-validated, so these "
            f"were removed from the data for every GLM: {listing(dict.fromkeys(single))}."
        )
    nuisance = {
        frozenset(name for design in model.designs for name in design if name not in model.task)
        for model in models.values()
    }
    if len(nuisance) > 1:
        yield Note(
            f"{about}: the GLMs differ in confounds or drift. All of those were removed for every "
            "GLM, so only the task regressors are compared.",
            warn=True,
        )
