"""Test a difference between groups, or a slope, by the participants' scores under the null.

Unlike an estimate over its error, this holds where the likelihood is far from normal.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign
from latentbold.stats.heterogeneity import sandwich

PERMUTATIONS = 10_000
_CELLS_AT_ONCE = 200_000


class ScoreTest(NamedTuple):
    """A t statistic, its degrees of freedom, and those of any permutations."""

    t: float
    dof: float
    null: np.ndarray | None = None

    def p(self, sign: str | None = None) -> float:
        """Give the p value: one-tailed for a `sign` of "positive" or "negative".

        Beyond nearly all permutations, the t distribution says how small it is.
        """
        way = {"positive": 1, "negative": -1}.get(sign or "")
        height = way * self.t if way else abs(self.t)
        usual = (1 if way else 2) * float(special.stdtr(self.dof, -height))
        if self.null is None:
            return usual
        beyond = ((way * self.null if way else np.abs(self.null)) >= height - 1e-9).sum()
        permuted = (1 + beyond) / (1 + len(self.null))
        return float(permuted if beyond >= 10 else min(permuted, usual))


def score_test(scores: np.ndarray, matrix: np.ndarray, columns: np.ndarray, seed: int) -> ScoreTest:
    """Regress scores on a design, and test a contrast of its columns.

    Groups keep their own variances, as in Welch's test, while a slope on a score pools them. The
    participants are permuted, since scores can be very skewed.
    """
    order = np.argsort(scores)  # so that the order of participants cannot matter
    design = GroupDesign(pd.DataFrame(matrix[order]), columns[None])

    def t_of(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fit = linear_model.fit(scores[order][rows], design)
        error, dof = sandwich(fit) if design.compares_groups else (fit.error, fit.dof)
        return fit.effect / error, dof

    own, rng = np.arange(len(scores))[:, None], np.random.default_rng([seed, 6])
    (t,), (dof,) = t_of(own)
    size = min(PERMUTATIONS, _CELLS_AT_ONCE // len(own) + 1)
    batches = (rng.permuted(np.tile(own, size), axis=0) for _ in range(0, PERMUTATIONS, size))
    return ScoreTest(t, dof, np.concatenate([t_of(rows)[0] for rows in batches])[:PERMUTATIONS])
