"""Participants' variances, for designs in which they differ."""

import numpy as np

from latentbold.core.errors import InputError
from latentbold.group.distributions import Distribution
from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign
from latentbold.stats.linear_model import dot

_BLOCK = 2048
_ITERATIONS = 100


def between_variance(values: np.ndarray, within: np.ndarray, design: GroupDesign) -> np.ndarray:
    """Each voxel's variance between participants, beyond their first-level variances.

    It is the REML estimate under the null hypothesis, from the nuisance columns alone. An estimate
    from the whole design runs low exactly where the effect is high by chance, which makes the
    largest statistics too large; and sign flips would have to estimate it again each time.
    """
    nuisance = design.partition()[1]
    blocks = [slice(start, start + _BLOCK) for start in range(0, values.shape[1], _BLOCK)]
    return np.concatenate(
        [_reml(values[:, b], within[:, b].astype(float), nuisance) for b in blocks]
    )


def _reml(values: np.ndarray, within: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Fisher scoring from the moment estimate, halving a voxel's steps whenever they reverse."""
    residuals = values - columns @ np.linalg.lstsq(columns, values)[0]
    dof = len(columns) - columns.shape[1]
    between = (dot(residuals, residuals) / dof - within.mean(axis=0)).clip(0)
    rate, previous = np.ones_like(between), np.zeros_like(between)
    active = np.arange(len(between))
    for _ in range(_ITERATIONS):
        weight = 1 / (within[:, active] + between[active])
        basis = linear_model.orthonormal_basis(columns, np.sqrt(weight))
        residuals = linear_model.project_out(values[:, active] * np.sqrt(weight), basis)
        leverage = (basis**2).sum(axis=0)
        overlap = np.einsum("inv,jnv->ijv", basis * weight, basis)
        information = dot(weight**2, 1 - 2 * leverage) + (overlap**2).sum(axis=(0, 1))
        step = dot(weight, residuals**2 - 1 + leverage) / information
        rate[active] /= 1 + (step * previous[active] < 0)
        previous[active] = np.maximum(step * rate[active], -between[active])
        between[active] += previous[active]
        active = active[np.abs(previous[active]) * weight.max(axis=0) > 1e-5]
        if len(active) == 0:
            break
    return np.asarray(between)


def group_variances(values: np.ndarray, design: GroupDesign, groups: np.ndarray) -> np.ndarray:
    """One relative variance for each group, shared by all voxels; shape (participants, 1).

    As in SPM it is pooled over the voxels where the design explains something (p < .001), or over
    all voxels if there are too few of those to give a steady estimate.
    """
    members = groups[:, None] == np.unique(groups)
    fit = linear_model.fit(values, design)
    freedom = (1 - (fit.basis[..., 0] ** 2).sum(axis=0)) @ members
    if (freedom < 0.5).any():
        raise InputError(
            f"The group '{np.unique(groups)[freedom.argmin()]}' has too few participants to be "
            "given its own variance."
        )
    unexplained, width = dot(fit.residuals, fit.residuals), design.matrix.shape[1]
    f = (dot(values, values) / unexplained - 1) * design.dof / width
    pooled = f > Distribution(design.dof, width).threshold(0.001)
    if pooled.sum() < 100:
        pooled[:] = True
    share = (fit.residuals[:, pooled] ** 2 / unexplained[pooled]).mean(axis=1)
    return np.asarray(members @ (share @ members / freedom))[:, None]


def is_understated(fit: linear_model.LinearFit) -> bool:
    """Whether assuming equal variances makes a group difference look clearly too precise.

    That happens when a small, variable group stands beside a large, steady one. It takes many
    voxels to tell.
    """
    design = fit.design
    compares_groups = design.matrix.loc[:, design.contrast.any(axis=0)].nunique().max() <= 3
    if fit.weighted or design.tests_mean or not compares_groups or fit.residuals.shape[1] < 500:
        return False
    basis = fit.basis[..., 0]
    freedom = (1 - (basis**2).sum(axis=0)).clip(1e-6)
    share = (fit.residuals**2 / dot(fit.residuals, fit.residuals)).mean(axis=1)
    weight = (basis[: len(design.contrast)] ** 2).mean(axis=0)
    return bool(weight @ (share / freedom) * design.dof > 1.15)
