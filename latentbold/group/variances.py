"""Participants' variances at each voxel, for designs in which they differ."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from latentbold.core.errors import InputError
from latentbold.group.distributions import Distribution
from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign
from latentbold.stats.heterogeneity import reml
from latentbold.stats.linear_model import dot

_BLOCK = 1024
_NEGLIGIBLE = 1 / 25
_REFITS = 3
_MANY_VOXELS = 20


def between_variance(
    values: np.ndarray, within: np.ndarray, design: GroupDesign, threads: int = 1
) -> np.ndarray:
    """Each voxel's variance between participants, beyond their first-level variances.

    It is the REML estimate under the null hypothesis, from the nuisance columns alone. An estimate
    from the whole design runs low exactly where the effect is high by chance, which makes the
    largest statistics too large; and sign flips would have to estimate it again each time.
    """
    nuisance = design.partition()[1]

    def estimate(start: int) -> np.ndarray:
        block = slice(start, start + _BLOCK)
        return reml(values[:, block], within[:, block].astype(float), nuisance)

    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(estimate, range(0, values.shape[1], _BLOCK))))


def without_negligible(variances: np.ndarray, design: GroupDesign) -> np.ndarray:
    """Count as missing those who have next to no weight at a voxel.

    They add nothing to the effect. But beside a real effect, which inflates `between_variance`,
    their residuals would be out of proportion to the others', and would make t too small.
    """
    present = np.isfinite(variances)
    largest = variances.max(axis=0, where=present, initial=0)
    uneven = np.flatnonzero(variances.min(axis=0) < _NEGLIGIBLE * largest)
    some, present = variances[:, uneven], present[:, uneven]
    ranked, matrix = np.sort(some, axis=0), design.matrix.to_numpy(float)
    median = ranked[present.sum(axis=0) // 2, np.arange(len(uneven))]
    weighted = (linear_model.orthonormal_basis(matrix, some**-0.5) ** 2).sum(axis=0)
    plain = (np.linalg.qr(matrix)[0] ** 2).sum(axis=1, keepdims=True)
    # Leverage tells a few imprecise participants from a whole imprecise group, which is needed.
    negligible = (median < _NEGLIGIBLE * some) & (weighted < _NEGLIGIBLE * plain)
    negligible &= linear_model.is_estimable(design, present & ~negligible)
    variances = variances.copy()
    variances[:, uneven] = np.where(negligible, np.inf, some)
    return variances


def group_variances(fit: linear_model.LinearFit, groups: np.ndarray) -> np.ndarray:
    """One relative variance for each group, shared by all voxels; shape (participants, 1).

    As in SPM it is pooled over the voxels where the design explains something (p < .001), or over
    all voxels if there are too few of those to give a steady estimate.
    """
    design, members = fit.design, groups[:, None] == np.unique(groups)
    unexplained, width = dot(fit.residuals, fit.residuals), design.matrix.shape[1]
    f = (fit.total / unexplained - 1) * fit.dof / width
    pooled = f > Distribution(design.dof, width).threshold(0.001)
    if pooled.sum() < 100:
        pooled[:] = True
    free = np.broadcast_to(fit.present - fit.leverage, fit.residuals.shape)
    freedom = free[:, pooled].mean(axis=1) @ members
    if (freedom < 0.5).any():
        raise InputError(
            f"The group '{np.unique(groups)[freedom.argmin()]}' has too few participants to be "
            'given its own variance. Set variance_by = "none".'
        )
    share = (fit.residuals[:, pooled] ** 2 / unexplained[pooled]).mean(axis=1)
    return np.asarray(members @ (share @ members / freedom).clip(1e-12))[:, None]


def own_residuals(fit: linear_model.LinearFit) -> np.ndarray:
    """Refit the nuisance, weighting each participant by their variance over all voxels.

    Least squares spreads a noisy participant's error over everyone's residuals, where flipping
    signs would scramble it. Those residuals would make the null distribution too narrow.
    """
    nuisance, residuals = fit.design.partition()[1], fit.null_residuals
    leverage = (fit.basis[len(fit.design.contrast) :] ** 2).sum(axis=0)
    for _ in range(_REFITS if nuisance.size and residuals.shape[1] >= _MANY_VOXELS else 0):
        squares = (residuals**2 / dot(residuals, residuals)).mean(axis=1, keepdims=True)
        variances = squares / (1 - leverage).clip(1e-3)
        scale = (variances + 1e-6 * variances.mean()) ** -0.5
        solver = np.linalg.pinv(nuisance * scale) * scale.T
        residuals = residuals - nuisance @ (solver @ residuals)
        leverage = (nuisance * solver.T).sum(axis=1, keepdims=True)
    return residuals


def understatement(fit: linear_model.LinearFit) -> float:
    """By what factor assuming equal variances understates the variance of the effect.

    It is over 1 when those who weigh most in the effect vary most, as a small, variable group
    does beside a large, steady one. It takes many voxels to tell.
    """
    if fit.weighted or fit.design.tests_mean or fit.residuals.shape[1] < 500:
        return 1.0
    freedom = (1 - fit.leverage[:, 0]).clip(1e-6)
    share = (fit.residuals**2 / dot(fit.residuals, fit.residuals)).mean(axis=1)
    weight = (fit.basis[: len(fit.design.contrast), :, 0] ** 2).mean(axis=0)
    return float(weight @ (share / freedom) * fit.design.dof)
