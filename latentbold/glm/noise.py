"""Estimate each voxel's noise spectrum from its residuals.

The cosine transform all but diagonalises stationary noise, so a noise model is a spectrum and
whitening is a division. Residual power in some twenty bands is compared with what each candidate
spectrum would leave *after the same fit*, which removes the bias of residuals. How common each
candidate is gets learnt from all voxels (empirical Bayes): alike voxels pool their estimates and
unlike ones do not, wherever they lie.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latentbold.core.limits import NOISE_CLASSES
from latentbold.glm.series import Mapper, Series, Singles
from latentbold.glm.spectra import candidates
from latentbold.stats.estimability import Floats

_BLOCK = 1024
_BANDS = 24
_SAMPLE = 2000
_PRIOR_VOXELS = 2.0
_PASSES = 60


@dataclass(frozen=True)
class Noise:
    """Voxels sorted into classes that share a spectrum.

    Attributes
    ----------
    labels : each voxel's class.
    spectra : classes by frequencies; each has a mean of 1 over the frequencies that count.
    uncertainty : variance of the logarithm of an estimated noise power.
    """

    labels: NDArray[np.uint8]
    spectra: Floats
    uncertainty: float = 0.0


class _Bands:
    """Frequency bands of a design's residuals, narrowest where spectra change fastest."""

    def __init__(self, basis: Floats) -> None:
        self.basis = basis
        self.left = np.clip(1 - (self.basis**2).sum(axis=1), 0, 1)
        total = np.cumsum(self.left)
        marks = total[-1] * np.linspace(0, 1, _BANDS + 1)[1:-1] ** 2.2
        marks = np.unique(np.round(marks / 2)) * 2
        starts = np.searchsorted(total, marks[(marks > 0) & (marks < total[-1] - 1)] + 1e-6)
        self.edges = np.unique(np.r_[0, starts, len(total)])
        self.dof = np.add.reduceat(self.left, self.edges[:-1])
        first = np.searchsorted(total, min(0.1, total[-1] / 2))
        self.knots = np.unique(np.r_[first, starts, len(total) - 1])
        member = np.repeat(np.eye(len(self.dof)), np.diff(self.edges), axis=0)
        self._member = member.astype(np.float32)
        self._basis = self.basis.astype(np.float32)

    def power(self, series: Singles) -> Singles:
        """Share of each series' residual sum of squares that lies in each band."""
        residuals = (series @ self._basis) @ self._basis.T
        residuals -= series
        power = np.square(residuals, out=residuals) @ self._member + np.float32(1e-30)
        return power / power.sum(axis=1, keepdims=True)

    def expected(self, spectra: Floats) -> Floats:
        """Residual power for each degree of freedom that each spectrum leaves in each band."""
        leakage = np.empty((len(self.left), len(self.dof)))
        for band, (start, stop) in enumerate(zip(self.edges, self.edges[1:], strict=False)):
            rows = self.basis[start:stop]
            leakage[:, band] = ((self.basis @ (rows.T @ rows)) * self.basis).sum(axis=1)
            leakage[start:stop, band] += 2 * self.left[start:stop] - 1
        return spectra @ leakage / self.dof


def _likelihood(power: Singles, expected: Floats, dof: Floats) -> Singles:
    """Relative likelihood of each candidate; ``expected`` has a geometric mean of 1."""
    scale = power @ (1 / expected.T).astype(np.float32)
    scale /= scale.min(axis=1, keepdims=True)
    np.log(scale, out=scale)
    scale *= np.float32(-dof.sum() / 2)
    # The floor keeps clear of denormal numbers, which are a hundred times slower.
    return np.exp(np.maximum(scale, -50, out=scale), out=scale)


def _prior(likelihood: Singles, passes: int) -> Singles:
    """How common each candidate is, by expectation maximisation."""
    n_voxels, n_candidates = likelihood.shape
    prior = np.full(n_candidates, 1 / n_candidates, np.float32)
    for _ in range(passes):
        counts = prior * ((1 / (likelihood @ prior)) @ likelihood)
        prior = (counts + _PRIOR_VOXELS / n_candidates) / (n_voxels + _PRIOR_VOXELS)
    return prior


def _thinned(prior: Singles) -> tuple[NDArray[np.bool_], Singles]:
    """Save time on the rarest 2% of the prior: every fifth of those candidates stands for five."""
    order = np.argsort(prior, kind="stable")
    rare = np.sort(order[np.cumsum(prior[order]) < 0.02])
    weights = prior.copy()
    weights[rare] = 0
    for start in range(0, len(rare), 5):
        group = rare[start : start + 5]
        weights[group[len(group) // 2]] = prior[group].sum()
    return weights > 0, weights[weights > 0]


def _classes(shapes: Singles) -> NDArray[np.intp]:
    """Round log spectra to a lattice on their main axes, as fine as the limit on classes allows."""
    centred = shapes - shapes.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -3:]
    scores = centred @ axes / np.sqrt(shapes.shape[1])
    step = 0.04
    while True:
        cells = np.round(scores / step).astype(np.intp)
        cells -= cells.min(axis=0)
        codes = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))
        used = np.unique(codes)
        if len(used) <= NOISE_CLASSES:
            return np.searchsorted(used, codes)
        step *= 1.25


class _Survey:
    """What a sample of voxels says of the candidates, each multiplied by ``peaks`` band by band."""

    def __init__(
        self, sample: Singles, bands: _Bands, spectra: Floats, peaks: Floats, learn: bool = True
    ) -> None:
        self.peaks = peaks
        expected = bands.expected(spectra * np.repeat(peaks, np.diff(bands.edges)))
        level = np.exp(np.log(expected) @ bands.dof / bands.dof.sum())[:, None]
        self.expected = expected / level
        self.at_knots = (spectra[:, bands.knots] / level).astype(np.float32)
        likelihood = _likelihood(sample, self.expected, bands.dof)
        self.prior = _prior(likelihood, _PASSES if learn else 0)
        posterior = likelihood * self.prior / (likelihood @ self.prior)[:, None]
        logs = np.log(self.at_knots)
        spread = np.mean(posterior @ logs**2 - (posterior @ logs) ** 2)
        self.uncertainty = float(spread + 2 / bands.dof.sum())
        whitened = sample / (posterior @ self.expected.astype(np.float32))
        shares = (whitened / whitened.sum(axis=1, keepdims=True)).mean(axis=0)
        self.misfit = shares * bands.dof.sum() / bands.dof


def _survey(sample: Singles, bands: _Bands, spectra: Floats) -> _Survey:
    """Learn the prior, making room for peaks that voxels share, such as those of breathing.

    A peak must be more than chance could give a single series, since voxels may be correlated.
    """
    survey = _Survey(sample, bands, spectra, np.ones(len(bands.dof)))
    fast = bands.edges[:-1] > 0.2 * bands.edges[-1]
    for _ in range(2):
        peaks = fast & (survey.misfit > 1 + 3 * np.sqrt(2 / bands.dof))
        if not peaks.any():
            break
        excess = np.where(
            peaks | (survey.peaks > 1), survey.misfit / np.median(survey.misfit[fast]), 1
        )
        survey = _Survey(sample, bands, spectra, np.maximum(survey.peaks * excess, 1))
    return survey


def estimate_noise(series: Series, basis: Floats, model: str, mapper: Mapper = map) -> Noise:
    """Estimate the noise that a design leaves; ``basis`` spans its cosine transform, orthonormally.

    Voxels that are not usable play no part, and are put in class 0. Regions get a class each, from
    an even prior, so that adding one does not change the others.
    """
    labels = np.zeros(len(series.usable), np.uint8)
    if model == "ols":
        return Noise(labels, np.ones((1, len(basis))))
    bands = _Bands(basis)
    voxels = np.flatnonzero(series.usable)
    sample = bands.power(series.coefficients[voxels[:: -(-len(voxels) // _SAMPLE)]])
    spectra = candidates(model, series.n_volumes)[:, : len(basis)]
    if series.are_voxels:
        survey = _survey(sample, bands, spectra)
        kept, prior = _thinned(survey.prior)
    else:
        survey = _Survey(sample, bands, spectra, np.ones(len(bands.dof)), learn=False)
        kept, prior = survey.prior > 0, survey.prior
    expected = survey.expected[kept]
    # The root mean square over the posterior errs upwards where the power is least certain, which
    # offsets the heavier tails that this uncertainty gives to t.
    moments = np.column_stack([prior[:, None] * survey.at_knots[kept] ** 2, prior])

    def shape(start: int) -> Singles:
        power = bands.power(series.coefficients[start : start + _BLOCK])
        sums = _likelihood(power, expected, bands.dof) @ moments
        return np.log(sums[:, :-1] / sums[:, -1:]) / 2

    shapes = np.concatenate(list(mapper(shape, range(0, len(labels), _BLOCK))))[voxels]
    labels[voxels] = classes = _classes(shapes) if series.are_voxels else np.arange(len(voxels))
    means = np.stack([np.bincount(classes, knot) for knot in shapes.T]) / np.bincount(classes)
    frequencies = np.log1p(np.arange(len(basis)))
    found = np.exp([np.interp(frequencies, frequencies[bands.knots], mean) for mean in means.T])
    found *= np.repeat(survey.peaks, np.diff(bands.edges))
    found /= (found @ bands.left / bands.left.sum())[:, None]
    return Noise(labels, found, survey.uncertainty if series.are_voxels else 0.0)
