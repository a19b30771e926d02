"""Importance samples of each participant's likelihood, which any normal prior can then weigh.

All of it is on the unconstrained scale. Arrays are (participants, parameters, draws).
"""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from latentbold.behavior.estimation.hierarchical import Population
from latentbold.behavior.estimation.likelihood import Likelihood


class Normal(NamedTuple):
    """A source of `size` draws: means and Cholesky factors, for everyone or for each."""

    size: int
    means: np.ndarray
    roots: np.ndarray

    def log_share(self, points: np.ndarray) -> np.ndarray:
        """Return the log of its density times its size, less the constant of every normal."""
        standard = np.linalg.inv(self.roots) @ (points - self.means[..., None])
        log_size = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return math.log(self.size) - log_size - 0.5 * _squares(standard)


@dataclass(frozen=True)
class Draws:
    """Points from a mixture of `sources`, with the log-likelihood and the mixture's log share."""

    sources: list[Normal]
    points: np.ndarray
    log_likelihood: np.ndarray
    log_share: np.ndarray

    @cached_property
    def ratios(self) -> np.ndarray:
        """The log weights under a flat prior."""
        return self.log_likelihood - self.log_share

    def log_weights(self, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """Weigh the draws by a prior, whose means may differ between participants."""
        standard = (self.points - means[..., None]) / sds[:, None]
        return self.ratios - 0.5 * _squares(standard) - np.log(sds).sum()

    def log_marginal(self, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """Integrate each participant's likelihood over a prior."""
        return special.logsumexp(self.log_weights(means, sds), axis=1)

    def joined(self, other: "Draws") -> "Draws":
        """Pool two sets, as if each point came from all their sources (Cornuet et al., 2012)."""
        shares = (
            np.logaddexp(one.log_share, _log_share(two.sources, one.points))
            for one, two in ((self, other), (other, self))
        )
        return Draws(
            self.sources + other.sources,
            np.concatenate([self.points, other.points], axis=2),
            np.hstack([self.log_likelihood, other.log_likelihood]),
            np.hstack(list(shares)),
        )


def effective(weights: np.ndarray) -> np.ndarray:
    """Count the independent draws that each participant's weighted ones are worth."""
    return 1 / np.einsum("im,im->i", weights, weights)


def central(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Find the central 95% of weighted points, as (participants, parameters, 2)."""
    order = points.argsort(axis=2)
    below = np.take_along_axis(weights[:, None], order, axis=2).cumsum(axis=2)
    ends = np.stack([(below < share).sum(axis=2) for share in (0.025, 0.975)], axis=2)
    return np.take_along_axis(points, np.take_along_axis(order, ends, axis=2), axis=2)


def first_draws(
    likelihood: Likelihood, spans: np.ndarray, population: Population, seed: int
) -> Draws:
    """Draw a quarter from the prior, and the rest from a widened Laplace approximation.

    The former bound the weights. But alone they would rarely land where the likelihood has its
    mass, when trials or parameters are many. Everyone gets the same sequence.
    """
    prior = Normal(250, population.mean[None], np.diag(np.sqrt(population.variance))[None])
    near = Normal(750, population.modes, 1.3 * np.linalg.cholesky(population.covariances))
    shift = np.random.default_rng(seed).random((1, len(population.mean)))
    return _draw(likelihood, spans, [prior, near], shift)


def draws_like(
    likelihood: Likelihood,
    spans: np.ndarray,
    covariances: np.ndarray,
    rng: np.random.Generator,
    points: np.ndarray,
    weights: np.ndarray,
) -> Draws:
    """Draw afresh around weighted points. `covariances` serve where those are worth few.

    Each participant gets a sequence of their own, or errors would add up over them. Sequences are
    dealt in order of the means, so that the order of participants cannot matter.
    """
    means, k = np.einsum("ijm,im->ij", points, weights), points.shape[1]
    apart, count = points - means[..., None], effective(weights)[:, None, None]
    found = (apart * weights[:, None]) @ apart.transpose(0, 2, 1)
    roots = np.linalg.cholesky((count * found + k * covariances) / (count + k))
    sources = [
        Normal(size, means, roots * math.sqrt(1 + more / math.sqrt(k)))
        for size, more in ((300, 8.0), (700, 0.7))
    ]
    shifts = rng.random(means.shape)[means.sum(axis=1).argsort().argsort()]
    return _draw(likelihood, spans, sources, shifts)


def _draw(
    likelihood: Likelihood, spans: np.ndarray, sources: list[Normal], shifts: np.ndarray
) -> Draws:
    ends = np.cumsum([source.size for source in sources])
    normal = _even_normals(shifts, ends[-1])
    points = np.empty((len(spans), *normal.shape[1:]))
    for (count, means, roots), end in zip(sources, ends, strict=True):
        points[..., end - count : end] = means[..., None] + roots @ normal[..., end - count : end]
    nll = likelihood.at(spans, points.transpose(0, 2, 1))
    return Draws(sources, points, -nll, _log_share(sources, points))


def _even_normals(shifts: np.ndarray, count: int) -> np.ndarray:
    """Draw standard normals from shifted Kronecker sequences, any run of which is even."""
    ratio, k = 2.0, shifts.shape[1]
    for _ in range(40):  # the generalised golden ratio
        ratio = (1 + ratio) ** (1 / (k + 1))
    steps = np.outer(ratio ** -np.arange(1.0, k + 1), np.arange(count))
    return special.ndtri((shifts[..., None] + steps) % 1)


def _log_share(sources: list[Normal], points: np.ndarray) -> np.ndarray:
    return reduce(np.logaddexp, (source.log_share(points) for source in sources))


def _squares(standard: np.ndarray) -> np.ndarray:
    return np.einsum("ijm,ijm->im", standard, standard)
