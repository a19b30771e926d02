"""Expectation-maximisation with an empirical normal prior, and the evidence that it gives."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from latentbold.behavior.estimation.likelihood import Likelihood

MAX_ROUNDS = 1000
MIN_VARIANCE = 0.025
_TOLERANCE = 1e-3
_MAX_GAIN = 10.0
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
    EM creeps where the data say little, so a moment that keeps moving one way takes longer steps.
    That leaves the fixed point, and the rule for stopping, as they are.
    """
    rng = np.random.default_rng(seed)
    n, k = len(spans), len(likelihood.sample.space.free)
    mean, variance = np.zeros(k), np.full(k, 4.0)
    modes, covariances = np.zeros((n, k)), np.tile(0.1 * np.eye(k), (n, 1, 1))
    if likelihood.sample.model.continuous:
        modes = _plausible(likelihood, spans)
        mean = np.median(modes, axis=0)
    steady, gain, move = False, np.ones((2, k)), np.zeros((2, k))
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

        before = np.stack([mean, np.sqrt(variance)])
        spread = modes.var(axis=0) + np.diagonal(covariances, axis1=1, axis2=2).mean(axis=0)
        after = np.stack([modes.mean(axis=0), np.sqrt(np.maximum(spread, MIN_VARIANCE))])
        steady = np.abs(after - before).max() < _TOLERANCE
        gain = np.where((after - before) * move > 0, np.minimum(1.3 * gain, _MAX_GAIN), 1.0)
        move = after - before
        if not steady:
            after += np.clip((gain - 1) * move, -0.1 * after[1], 0.1 * after[1])
        mean, variance = after[0], np.maximum(after[1] ** 2, MIN_VARIANCE)
        if steady and thorough:
            break
    return Population(mean, variance, modes, covariances, minima.converged & steady)


def _plausible(likelihood: Likelihood, spans: np.ndarray) -> np.ndarray:
    """Screen points within the bounds, since far from the data a density shows no way to them."""
    space = likelihood.sample.space
    values = space.to_natural(space.candidates(40 * len(space.free)), bounded=True)
    points = space.unconstrained(values)
    costs = likelihood.at(spans, np.broadcast_to(points, (len(spans), *points.shape)))
    return points[costs.argmin(axis=1)]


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
    normal = _even_normals(k, seed)
    prior = population.mean, np.diag(np.sqrt(population.variance))[None]
    near = population.modes[:, None], 1.3 * np.linalg.cholesky(population.covariances)

    points = np.empty((len(spans), _DRAWS, k))
    points[:, :from_prior] = prior[0] + normal[:from_prior] @ prior[1]
    points[:, from_prior:] = near[0] + normal[from_prior:] @ near[1].transpose(0, 2, 1)
    density = _log_density(points, *prior)
    proposal = np.logaddexp(density + math.log(0.25), _log_density(points, *near) + math.log(0.75))
    weighted = density - proposal - likelihood.at(spans, points)
    return np.logaddexp.reduce(weighted, axis=1) - math.log(_DRAWS)


def _even_normals(k: int, seed: int) -> np.ndarray:
    """Draw standard normals from a randomly shifted Kronecker sequence, any run of which is even.

    All participants share the draws, so that their order cannot matter. Their errors then add up,
    and those of independent draws would be too large.
    """
    ratio = 2.0
    for _ in range(40):  # the generalised golden ratio
        ratio = (1 + ratio) ** (1 / (k + 1))
    steps = np.outer(np.arange(_DRAWS), ratio ** -np.arange(1.0, k + 1))
    return special.ndtri((np.random.default_rng(seed).random(k) + steps) % 1)


def _log_density(points: np.ndarray, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Return a normal log density, less its constant, from Cholesky factors."""
    standard = (points - mean) @ np.linalg.inv(root).transpose(0, 2, 1)
    log_size = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return -0.5 * (standard**2).sum(axis=2) - log_size
