"""Variance inflation factors, efficiency, and the regressors to blame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from latentbold.stats.estimability import Floats, Weights

COLUMNS = ["kind", "name", "vif", "efficiency", "culprits"]
_MOST_CULPRITS = 3
_ZERO = 1e-6


class _Correlations:
    """The design's columns, centred within runs and scaled to length 1."""

    def __init__(self, design: pd.DataFrame, lengths: Sequence[int]) -> None:
        raw = design.to_numpy(float)
        runs = np.split(raw, np.cumsum(lengths)[:-1])
        matrix = np.vstack([run - run.mean(axis=0) for run in runs])
        norms = np.linalg.norm(matrix, axis=0)
        varies = norms > 1e-10 * np.linalg.norm(raw, axis=0)
        self.names = list(design.columns[varies])
        self.norms = norms[varies]
        matrix = matrix[:, varies] / self.norms
        self.matrix = matrix.T @ matrix
        values, vectors = np.linalg.eigh(self.matrix)
        kept = values > 1e-13
        self.inverse = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T
        self.null = vectors[:, ~kept]

    def assess(self, rows: Floats) -> tuple[float, float, str]:
        """Give the VIF, efficiency and culprits of a contrast, or the worst of an F's rows."""
        rows = rows / self.norms
        variances = np.einsum("ij,ij->i", rows @ self.inverse, rows)
        unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        lost = np.abs(unit @ self.null @ self.null.T).max(axis=0)
        if lost.max() > _ZERO:
            return np.inf, 0.0, self._blame(lost, rows.any(axis=0))
        vifs = variances / (rows**2).sum(axis=1)
        worst = vifs.argmax()
        # The estimate is the data's slope on this mixture of regressors; what it must subtract
        # to be rid of them tells which are in the way.
        mixture = np.abs(self.inverse @ rows[worst])
        return vifs[worst], 1 / variances.sum(), self._blame(mixture, rows[worst] != 0)

    def _blame(self, sizes: Floats, own: np.ndarray) -> str:
        floor = 0.3 * sizes.max()
        sizes = (
            np.where(own, 0, sizes)
            if own.sum() == 1 or sizes[~own].max(initial=0) > floor
            else sizes
        )
        order = np.argsort(-sizes.round(9), kind="stable")[:_MOST_CULPRITS]
        return ", ".join(self.names[at] for at in order if sizes[at] > 0.3 * sizes.max())


def variance_inflation(
    design: pd.DataFrame,
    regressors: Sequence[str],
    contrasts: Mapping[str, Weights] | None = None,
    lengths: Sequence[int] | None = None,
) -> pd.DataFrame:
    """Measure what collinearity costs each of ``regressors`` and ``contrasts``.

    A regressor's VIF is 1 / (1 - R²), from regressing it on all other columns. A contrast's is its
    variance over the variance that it would have if the columns were uncorrelated. Efficiency is
    one over that variance, for white noise of variance 1.

    Parameters
    ----------
    lengths
        The lengths of the runs, if ``design`` stacks several.

    Returns
    -------
    Columns kind, name, vif, efficiency and culprits. What the design lacks has no row.
    """
    space = _Correlations(design, lengths or [len(design)])
    wanted: list[tuple[str, str, Weights]] = [
        ("regressor", name, [{name: 1}]) for name in regressors
    ]
    wanted += [("contrast", name, weights) for name, weights in (contrasts or {}).items()]
    known, found = set(space.names), []
    for kind, name, weights in wanted:
        if all(key in known for row in weights for key in row if row[key]):
            rows = np.array([[row.get(key, 0.0) for key in space.names] for row in weights])
            found.append((kind, name, *space.assess(rows)))
    return pd.DataFrame(found, columns=COLUMNS)


def worst(vifs: pd.DataFrame) -> list[str]:
    """Word each regressor's and contrast's highest VIF in a study, the most widespread first."""
    key = ["glm", "kind", "name"]
    counted = vifs.assign(designs=vifs.groupby(key)["vif"].transform("size"))
    highest = counted.sort_values(["designs", "vif"], ascending=False).drop_duplicates(key)
    return [
        f"GLM {row['glm']}: the {row['kind']} '{row['name']}' has a VIF of {row['vif']:.3g} in "
        f"{row['participant_id']}{'' if pd.isna(row['run']) else ' run ' + str(row['run'])}, "
        f"mainly because of {row['culprits']} (the worst of {row['designs']} such design(s))."
        for row in highest.to_dict("records")
    ]
