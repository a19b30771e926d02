"""Expectation-maximisation with an empirical normal prior, and the evidence that it gives."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from latentbold.behavior.likelihood import Likelihood

MAX_ROUNDS = 1000
MIN_VARIANCE = 0.025
_TOLERANCE = 1e-3
_STEP = 1e-3
_DRAWS = 1000


@dataclass(frozen=True)
class Population:
    """A fitted prior and each participant's posterior under it, on the unconstrained scale."""

    mean: np.ndarray
    variance: np.ndarray
    modes: np.ndarray
    covariances: np.ndarray
    converged: np.ndarray


def fit_population(likelihood: Likelihood, spans: np.ndarray, seed: int) -> Population:
    """Alternate posterior modes with Laplace variances (E) and the prior's moments (M).

    Most rounds start from the last modes and their curvature alone. Every tenth, and any that
    would be the last, also starts from the prior's mean and from a draw, to find better modes.
    """
    rng = np.random.default_rng(seed)
    n, k = len(spans), len(likelihood.sample.space.free)
    mean, variance = np.zeros(k), np.full(k, 4.0)
    modes, covariances = np.zeros((n, k)), np.tile(0.1 * np.eye(k), (n, 1, 1))
    steady = False
    for done in range(MAX_ROUNDS):
        thorough = steady or done < 3 or done % 10 == 0
        starts = modes[:, None]
        if thorough:
            fresh = np.stack([mean, rng.normal(mean, np.sqrt(variance))])
            starts = np.concatenate([starts, np.broadcast_to(fresh, (n, 2, k))], axis=1)
        prior = np.stack([mean, 1 / variance])
        minima = likelihood.minimise(spans, starts, covariances[:, None], prior)
        modes = minima.points
        covariances = _laplace(likelihood, spans, modes, variance)

        before = np.concatenate([mean, np.sqrt(variance)])
        mean = modes.mean(axis=0)
        spread = (modes - mean) ** 2 + np.diagonal(covariances, axis1=1, axis2=2)
        variance = np.maximum(spread.mean(axis=0), MIN_VARIANCE)
        steady = np.abs(np.concatenate([mean, np.sqrt(variance)]) - before).max() < _TOLERANCE
        if steady and thorough:
            break
    return Population(mean, variance, modes, covariances, minima.converged & steady)


def _laplace(
    likelihood: Likelihood, spans: np.ndarray, modes: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Invert each posterior's Hessian; where it is not positive definite, use the prior."""
    k = len(variance)
    pairs = list(itertools.combinations(range(k), 2))
    axes = np.concatenate([np.eye(k), *(np.eye(k)[[i]] + np.eye(k)[[j]] for i, j in pairs)])
    offsets = _STEP * np.concatenate([np.zeros((1, k)), axes, -axes])
    values = likelihood.at(spans, modes[:, None] + offsets)
    bends = (values[:, 1:] - values[:, :1]).reshape(len(spans), 2, -1).sum(axis=1) / _STEP**2
    hessians = np.zeros((len(spans), k, k))
    hessians[:, range(k), range(k)] = bends[:, :k] + 1 / variance
    for column, (i, j) in enumerate(pairs, k):
        hessians[:, i, j] = hessians[:, j, i] = (bends[:, column] - bends[:, i] - bends[:, j]) / 2
    hessians[np.linalg.eigvalsh(hessians)[:, 0] <= 0] = np.diag(1 / variance)
    return np.linalg.inv(hessians)


def log_marginal(
    likelihood: Likelihood, spans: np.ndarray, population: Population, seed: int
) -> np.ndarray:
    """Integrate each participant's likelihood over the population, by importance sampling.

    A quarter of the draws come from the prior, which bounds the weights, and the rest from a
    widened Laplace approximation to the posterior, where the likelihood has its mass. Draws from
    the prior alone would rarely land there when trials or parameters are many.
    """
    k, from_prior = len(population.mean), _DRAWS // 4
    normal = np.random.default_rng(seed).standard_normal((_DRAWS // 2, k))
    normal = np.stack([normal, -normal], axis=1).reshape(_DRAWS, k)
    prior = population.mean, np.diag(np.sqrt(population.variance))[None]
    near = population.modes[:, None], 1.3 * np.linalg.cholesky(population.covariances)

    points = np.empty((len(spans), _DRAWS, k))
    points[:, :from_prior] = prior[0] + normal[:from_prior] @ prior[1]
    points[:, from_prior:] = near[0] + normal[from_prior:] @ near[1].transpose(0, 2, 1)
    density = _log_density(points, *prior)
    proposal = np.logaddexp(density + math.log(0.25), _log_density(points, *near) + math.log(0.75))
    weighted = density - proposal - likelihood.at(spans, points)
    return np.logaddexp.reduce(weighted, axis=1) - math.log(_DRAWS)


def _log_density(points: np.ndarray, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Return a normal log density, less its constant, from Cholesky factors."""
    standard = (points - mean) @ np.linalg.inv(root).transpose(0, 2, 1)
    log_size = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return -0.5 * (standard**2).sum(axis=2) - log_size
