"""Participants' variances at each voxel, for designs in which they differ."""

from typing import NamedTuple

import numpy as np

from latentbold.core.errors import InputError
from latentbold.group.distributions import Distribution
from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign
from latentbold.stats.heterogeneity import reml
from latentbold.stats.linear_model import dot

_NEGLIGIBLE = 1 / 25
_REFITS = 3
_MANY_VOXELS = 20


def between_variance(values: np.ndarray, within: np.ndarray, design: GroupDesign) -> np.ndarray:
    """Each voxel's variance between participants, beyond their first-level variances.

    It is the REML estimate under the null hypothesis, from the nuisance columns alone. An estimate
    from the whole design runs low exactly where the effect is high by chance, which makes the
    largest statistics too large; and sign flips would have to estimate it again each time.
    """
    return reml(values, within.astype(float), design.partition()[1])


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


class Pooled(NamedTuple):
    """Sums over some voxels of each participant's degrees of freedom and share of the residuals."""

    voxels: int
    freedom: np.ndarray
    share: np.ndarray


def pool(fit: linear_model.LinearFit) -> tuple[Pooled, Pooled]:
    """Sum over the voxels where the design explains something (p < .001), and over all."""
    unexplained, width = dot(fit.residuals, fit.residuals), fit.design.matrix.shape[1]
    f = (fit.total / unexplained - 1) * fit.dof / width
    active = f > Distribution(fit.design.dof, width).threshold(0.001)
    free = np.broadcast_to(fit.present - fit.leverage, fit.residuals.shape)
    share = fit.residuals**2 / unexplained
    return (
        Pooled(int(active.sum()), free[:, active].sum(axis=1), share[:, active].sum(axis=1)),
        Pooled(len(active), free.sum(axis=1), share.sum(axis=1)),
    )


def group_variances(blocks: list[tuple[Pooled, Pooled]], groups: np.ndarray) -> np.ndarray:
    """One relative variance for each group, shared by all voxels; shape (participants, 1).

    As in SPM it is pooled over the voxels where the design explains something, or over all voxels
    if there are too few of those to give a steady estimate.
    """
    active, every = zip(*blocks, strict=True)
    parts = active if sum(part.voxels for part in active) >= 100 else every
    voxels, members = sum(part.voxels for part in parts), groups[:, None] == np.unique(groups)
    freedom = sum(part.freedom for part in parts) / voxels @ members
    if (freedom < 0.5).any():
        raise InputError(
            f"The group '{np.unique(groups)[freedom.argmin()]}' has too few participants to be "
            'given its own variance. Set variance_by = "none".'
        )
    share = sum(part.share for part in parts) / voxels
    return np.asarray(members @ (share @ members / freedom).clip(1e-12))[:, None]


def refit_nuisance(design: GroupDesign, blocks: list[np.ndarray]) -> None:
    """Refit the nuisance, weighting each participant by their variance over all voxels.

    Least squares spreads a noisy participant's error over everyone's residuals, where flipping
    signs would scramble it. Those residuals would make the null distribution too narrow. `blocks`
    are the nuisance model's residuals at unit length, and are changed in place.
    """
    nuisance, voxels = design.partition()[1], sum(block.shape[1] for block in blocks)
    leverage = (np.linalg.qr(nuisance)[0] ** 2).sum(axis=1, keepdims=True)
    for _ in range(_REFITS if nuisance.size and voxels >= _MANY_VOXELS else 0):
        squares = sum((block**2).sum(axis=1, keepdims=True, dtype=float) for block in blocks)
        variances = squares / voxels / (1 - leverage).clip(1e-3)
        scale = (variances + 1e-6 * variances.mean()) ** -0.5
        solver = np.linalg.pinv(nuisance * scale) * scale.T
        for block in blocks:
            block[:] = linear_model.unit(block - nuisance @ (solver @ block))
        leverage = (nuisance * solver.T).sum(axis=1, keepdims=True)


def understatement(design: GroupDesign, shares: np.ndarray, voxels: int) -> float:
    """By what factor assuming equal variances understates the variance of the effect.

    It is over 1 when those who weigh most in the effect vary most, as a small, variable group
    does beside a large, steady one. It takes many voxels to tell. `shares` are each participant's
    shares of the squared residuals, summed over the voxels.
    """
    if design.tests_mean or voxels < 500:
        return 1.0
    basis = linear_model.plain_basis(design)
    freedom = (1 - (basis**2).sum(axis=0)).clip(1e-6)
    weight = (basis[: len(design.contrast)] ** 2).mean(axis=0)
    return float(weight @ (shares / voxels / freedom) * design.dof)
