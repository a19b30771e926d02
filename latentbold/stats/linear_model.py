"""The linear model across participants, shared by voxel-wise and regional tests."""

from dataclasses import dataclass

import numpy as np

from latentbold.stats.group_design import GroupDesign


@dataclass(frozen=True)
class LinearFit:
    """One design fitted to many columns of data (voxels or regions).

    Attributes
    ----------
    effect, error : ndarray, shape (columns,)
        The tested effect and its standard error; for an F test, those of its first row.
    statistic : ndarray, shape (columns,)
        t, or F where the design has several contrast rows. NaN where nothing varies.
    basis : ndarray, shape (regressors, participants, 1 or columns)
        Orthonormal: the tested effects first, then the nuisance.
    residuals, null_residuals : ndarray, shape (participants, columns)
        What is left by the whole design, and by the nuisance alone.
    total : ndarray, shape (columns,)
        The data's sum of squares.
    scale : ndarray, shape (participants, 1 or columns)
        The root of each participant's weight; 0 for one who takes no part.
    """

    design: GroupDesign
    effect: np.ndarray
    error: np.ndarray
    statistic: np.ndarray
    basis: np.ndarray
    residuals: np.ndarray
    null_residuals: np.ndarray
    total: np.ndarray
    scale: np.ndarray
    weighted: bool

    @property
    def present(self) -> np.ndarray:
        """Who takes part in each column."""
        return self.scale > 0

    @property
    def dof(self) -> np.ndarray:
        """The residual degrees of freedom, which are fewer where a participant is missing."""
        return np.asarray(self.present.sum(axis=0) - len(self.basis))

    @property
    def leverage(self) -> np.ndarray:
        """How far each participant's value decides its own fitted value, from 0 to 1."""
        return np.asarray((self.basis**2).sum(axis=0))


def fit(values: np.ndarray, design: GroupDesign, variances: np.ndarray | None = None) -> LinearFit:
    """Fit `values` (participants, columns) by least squares.

    `variances`, of shape (participants, 1 or columns), gives weighted least squares; they need
    only be right up to a factor, which is estimated from the residuals. An infinite variance
    leaves a participant out of a column.
    """
    scale = np.ones((len(values), 1)) if variances is None else 1 / np.sqrt(variances)
    present = scale > 0
    data = values.astype(float) if variances is None else np.where(present, values, 0) * scale
    columns = np.column_stack(design.partition())
    basis = orthonormal_basis(columns, scale)
    length = dot(basis[0], columns[:, :1] * scale)
    rank = len(design.contrast)
    null_residuals = project_out(data, basis[rank:])
    residuals = project_out(null_residuals, basis[:rank])
    scores = np.stack([dot(vector, null_residuals) for vector in basis[:rank]])
    unexplained, total = dot(residuals, residuals), dot(data, data)
    sigma = np.sqrt(unexplained / (present.sum(axis=0) - len(basis)))
    varies = unexplained > 1e-13 * total  # more than single-precision rounding
    ratios = scores / np.where(varies, sigma, np.nan)
    statistic = ratios[0] if rank == 1 else (ratios**2).mean(axis=0)
    return LinearFit(
        design,
        scores[0] / length,
        sigma / length,
        statistic,
        basis,
        residuals,
        null_residuals,
        total,
        scale,
        weighted=variances is not None,
    )


def is_estimable(design: GroupDesign, present: np.ndarray) -> np.ndarray:
    """Mark the columns of `present` whose participants suffice to fit and test the design."""
    found = np.asarray(present.all(axis=0))
    if found.all():
        return found
    basis = np.linalg.qr(design.matrix.to_numpy(float))[0]
    partial = present[:, ~found]
    products = partial.T @ np.einsum("ni,nj->nij", basis, basis).reshape(len(basis), -1)
    smallest = np.linalg.eigvalsh(products.reshape(-1, basis.shape[1], basis.shape[1]))[:, 0]
    found[~found] = (smallest > 1e-8) & (partial.sum(axis=0) > basis.shape[1])
    return found


def orthonormal_basis(columns: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Gram-Schmidt from the last column to the first, for each column of row weights `scale`."""
    basis = np.empty((columns.shape[1], *scale.shape))
    for index in reversed(range(len(basis))):
        vector = project_out(columns[:, index, None] * scale, basis[index + 1 :])
        basis[index] = vector / np.sqrt(dot(vector, vector))
    return basis


def plain_basis(design: GroupDesign) -> np.ndarray:
    """A design's `LinearFit.basis` under equal weights, shape (regressors, participants)."""
    columns = np.column_stack(design.partition())
    return orthonormal_basis(columns, np.ones((len(columns), 1)))[..., 0]


def project_out(data: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Remove from each column of `data` its part along an orthonormal basis."""
    for vector in basis:
        data = data - vector * dot(vector, data)
    return data


def unit(data: np.ndarray) -> np.ndarray:
    """Scale each column to unit length. One of zeros stays so."""
    length = np.sqrt(dot(data, data))
    return np.asarray(data / np.where(length > 0, length, 1))


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Column-by-column inner products, broadcasting a single column."""
    return np.asarray(np.einsum("nv,nv->v", first, second))
