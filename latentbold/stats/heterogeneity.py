"""Participants who differ in precision: their variances, and errors that hold whatever those are.

Arrays are participants by columns of data. An infinite variance marks a missing value.
"""

import numpy as np

from latentbold.stats.linear_model import LinearFit, dot, orthonormal_basis, project_out

_ITERATIONS = 100
_SWEEPS = 10


def reml(
    values: np.ndarray, known: np.ndarray, columns: np.ndarray, share: np.ndarray | None = None
) -> np.ndarray:
    """Estimate, for each column, the variance that `values` have beyond the `known` variances.

    `columns` is the design, and `share` says how much of the variance each participant gets: by
    default, all. This is Fisher scoring from the moment estimate, with a column's steps halved
    whenever they reverse.
    """
    present = np.isfinite(known)
    values = np.where(present, values, 0)
    share = np.broadcast_to(1.0 if share is None else share, values.shape)
    residuals = values - columns @ (np.linalg.pinv(columns) @ values)
    excess = residuals**2 * len(columns) / (len(columns) - columns.shape[1]) - known
    counted = present & (share > 0)
    found = (excess.sum(axis=0, where=counted) / share.sum(axis=0, where=counted)).clip(0)
    rate, previous = np.ones_like(found), np.zeros_like(found)
    active = np.arange(len(found))
    for _ in range(_ITERATIONS):
        precision = 1 / (known + share * found[active])
        root, weight = np.sqrt(precision), precision * share
        basis = orthonormal_basis(columns, root)
        residuals = project_out(values * root, basis)
        leverage = (basis**2).sum(axis=0)
        step = dot(weight, residuals**2 - 1 + leverage) / _trace_of_square(weight, basis, leverage)
        rate[active] /= 1 + (step * previous[active] < 0)
        previous[active] = np.maximum(step * rate[active], -found[active])
        found[active] += previous[active]
        moving = np.abs(previous[active]) * weight.max(axis=0) > 1e-5
        if not moving.any():
            break
        active, values, known, share = (a[..., moving] for a in (active, values, known, share))
    return np.asarray(found)


def total_variances(
    values: np.ndarray,
    known: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray | None = None,
    proportional: np.ndarray | None = None,
) -> np.ndarray:
    """Add to the `known` variances the variance between participants, as `reml` estimates it.

    Each of the `groups` gets its own. With `proportional`, a multiple of that is estimated too.
    """
    labels = np.zeros(len(values)) if groups is None else groups
    shares = [(labels == label)[:, None].astype(float) for label in np.unique(labels)]
    common = reml(values, known, columns)
    parts = [share * common for share in shares]
    if proportional is not None:
        shares, parts = [proportional, *shares], [np.zeros_like(known), *parts]
    total = known + sum(parts)
    for _ in range(_SWEEPS if len(shares) > 1 else 0):
        for index, share in enumerate(shares):
            rest = known + sum(parts[:index] + parts[index + 1 :])
            parts[index] = share * reml(values, rest, columns, share)
        before, total = total, known + sum(parts)
        if np.allclose(before, total, rtol=1e-3, atol=0):
            break
    return np.asarray(total)


def sandwich(fit: LinearFit) -> tuple[np.ndarray, np.ndarray]:
    """Give the effect's standard error from each participant's own residual, and its dof.

    This is HC2 with Bell and McCaffrey's (2002) degrees of freedom. It holds under wrong weights.
    For a mean with equal weights it is the usual t test, and for two groups with their own
    variances it is Welch's.
    """
    leverage, pooled = fit.leverage, dot(fit.residuals, fit.residuals) / fit.dof
    has_residual = leverage < 1 - 1e-9
    free, influence = np.where(has_residual, 1 - leverage, 1), fit.basis[0] ** 2
    own = np.where(has_residual, fit.residuals**2 / free, pooled)
    weight = np.where(has_residual, influence / free, 0)
    dof = dot(weight, free) ** 2 / _trace_of_square(weight, fit.basis, leverage)
    return fit.error * np.sqrt(dot(influence, own) / pooled), dof.round(9)


def _trace_of_square(weight: np.ndarray, basis: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """The trace of (WM)^2, where W is diagonal and M projects the basis out."""
    overlap = np.einsum("inv,jnv->ijv", basis * weight, basis)
    return np.asarray(dot(weight**2, 1 - 2 * leverage) + (overlap**2).sum(axis=(0, 1)))
