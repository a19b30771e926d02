"""The singular value decomposition, for designs of hundreds of regressors too."""

import numpy as np


def svd(matrix: np.ndarray, full: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Decompose as NumPy does. `full` also gives the vectors beyond the smaller dimension.

    LAPACK's quick method now and then fails when hundreds of singular values are almost equal, as
    with single trials. Its slower one does not.
    """
    try:
        return np.linalg.svd(matrix, full_matrices=full)
    except np.linalg.LinAlgError:
        import scipy.linalg

        return scipy.linalg.svd(matrix, full_matrices=full, lapack_driver="gesvd")


def span(columns: np.ndarray) -> np.ndarray:
    """Give orthonormal columns that span these, whatever their units."""
    left, lengths, _ = svd(columns / np.linalg.norm(columns, axis=0).clip(1e-150))
    return left[:, lengths > 1e-9 * lengths.max(initial=0)]
