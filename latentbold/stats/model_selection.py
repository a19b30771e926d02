"""Random-effects Bayesian model selection (Stephan et al., 2009; Rigoux et al., 2014)."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, PositiveInt
from scipy import special

from latentbold.core.errors import InputError
from latentbold.core.validation import checked

_BLOCK = 1024  # voxels at a time, so that the iteration stays in cache
_TOLERANCE = 1e-3  # SPM's stopping rule, on the Euclidean step in alpha
_NODES = 40


@dataclass(frozen=True)
class ModelSelection:
    """The posterior over how often each model occurs in the population.

    Attributes
    ----------
    alpha, expected, exceedance, protected : ndarray, shape (models[, voxels])
        Dirichlet counts; expected frequencies; the probability that each model is the most
        frequent; and that probability allowing for all being equally frequent.
    bor : ndarray, shape ([voxels])
        Bayes omnibus risk: the probability that all models are equally frequent.
    """

    alpha: np.ndarray
    expected: np.ndarray
    exceedance: np.ndarray
    protected: np.ndarray
    bor: np.ndarray


@checked
def random_effects(
    log_evidence: ArrayLike, prior: PositiveFloat = 1.0, threads: PositiveInt = 1
) -> ModelSelection:
    """Compare models, allowing that participants differ in which one they follow.

    Parameters
    ----------
    log_evidence : array, shape (participants, models[, voxels])
        A participant who has NaN for every model at a voxel takes no part there.
    prior : float
        Each model's prior Dirichlet count.
    """
    evidence = np.asarray(log_evidence)
    if evidence.ndim not in (2, 3) or evidence.shape[1] < 2 or evidence.size == 0:
        raise InputError(
            "Model selection needs log evidences of shape (participants, models) or (participants, "
            f"models, voxels), with at least two models; got shape {evidence.shape}."
        )
    absent = np.isnan(evidence).all(axis=1, keepdims=True)
    if not (np.isfinite(evidence) | absent).all() or absent.all(axis=0).any():
        raise InputError(
            "Model selection needs a participant's finite log evidence for every model."
        )
    voxels = np.atleast_3d(evidence)
    blocks = [voxels[..., start : start + _BLOCK] for start in range(0, voxels.shape[2], _BLOCK)]
    with ThreadPoolExecutor(threads) as pool:
        parts = list(pool.map(lambda block: _select(block, prior), blocks))
    alpha, exceedance, bor = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    if evidence.ndim == 2:
        alpha, exceedance, bor = alpha[:, 0], exceedance[:, 0], bor[0]
    protected = (1 - bor) * exceedance + bor / len(alpha)
    return ModelSelection(alpha, alpha / alpha.sum(axis=0), exceedance, protected, bor)


def _select(evidence: np.ndarray, prior: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    relative = evidence.astype(float) - evidence.max(axis=1, keepdims=True)
    present, likelihood = ~np.isnan(relative[:, 0]), np.exp(np.nan_to_num(relative))
    alpha, weight = _iterate(likelihood, present, prior)
    models = len(alpha)
    # The free energy, in which the terms in E[ln r] cancel because alpha = prior + counts.
    free = (
        np.log(np.einsum("nkv,kv->nv", likelihood, weight)).sum(axis=0, where=present)
        - ((alpha - prior) * np.log(weight)).sum(axis=0)
        + special.gammaln(alpha).sum(axis=0)
        - special.gammaln(alpha.sum(axis=0))
        + special.gammaln(models * prior)
        - models * special.gammaln(prior)
    )
    equal = np.log(likelihood.mean(axis=1)).sum(axis=0)
    return alpha, exceedance_probability(alpha), special.expit(equal - free)


def _iterate(
    likelihood: np.ndarray, present: np.ndarray, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """Variational updates; returns the counts and the model weights that gave them."""
    alpha = np.full(likelihood.shape[1:], float(prior))
    weight = np.empty_like(alpha)
    voxels = np.arange(likelihood.shape[2])
    moving = np.ones(len(voxels), bool)
    while moving.any():
        if moving.mean() < 0.7:
            voxels, likelihood = voxels[moving], likelihood.compress(moving, axis=2)
            present, moving = present[:, moving], moving[moving]
        old = alpha[:, voxels]
        current = np.exp(special.digamma(old))
        total = np.einsum("nkv,kv->nv", likelihood, current)
        new = prior + current * np.einsum("nkv,nv->kv", likelihood, present / total)
        alpha[:, voxels[moving]], weight[:, voxels[moving]] = new[:, moving], current[:, moving]
        moving &= np.linalg.norm(new - old, axis=0) > _TOLERANCE
    return alpha, weight


def exceedance_probability(alpha: np.ndarray) -> np.ndarray:
    """The chance that each of several Gamma(alpha) variables is the largest.

    The integrand is smooth in ln x and vanishes outside the range of the largest alpha's variable,
    so evenly spaced nodes over that range converge very quickly.
    """
    low, high = (np.log(special.gammaincinv(alpha.max(axis=0), q)) for q in (1e-8, 1 - 1e-9))
    log_x = np.linspace(low, high, _NODES)[:, None]
    x = np.exp(log_x)
    below = special.gammainc(alpha, x)
    density = np.exp(alpha * log_x - x - special.gammaln(alpha))
    share = (density / below * below.prod(axis=1, keepdims=True)).sum(axis=0)
    return np.asarray(share / share.sum(axis=0))
