"""Expectation-maximisation with an empirical normal prior."""

import itertools
from dataclasses import dataclass

import numpy as np

from latentbold.behavior.estimation.likelihood import Likelihood

MAX_ROUNDS = 1000
MIN_VARIANCE = 0.025
_TOLERANCE = 1e-3
_MAX_GAIN = 10.0
_STEP = 1e-3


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
        minima = likelihood.minimise(spans, starts, covariances[:, None], prior).best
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
