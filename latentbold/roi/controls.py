"""Whether an effect is still there with a rival in the model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from latentbold.roi.evidence import Evidence
from latentbold.tables.syntax import fold

# What became of a rival in one participant's design.
ADDED, IN_GLM, CONSTANT = "added", "in the GLM", "constant"
PASSED, NOT_PASSED, NOT_SEPARABLE = "passed", "not passed", "not separable"
COLUMNS = ["contrast", "roi", "control", "mean", "t", "p", "passed", "result", "n", "name"]


def rivals_tested(rows: pd.DataFrame, named: Sequence[str]) -> list[str]:
    """List a contrast's automatic rivals that vary for someone, and those that are `named`."""
    automatic = rows["automatic"].astype(bool) & (rows["state"] != CONSTANT)
    return list(
        rows["control"][automatic | rows["control"].map(fold).isin(map(fold, named))].unique()
    )


def with_rival(usual: pd.DataFrame, rows: pd.DataFrame, rival: str) -> pd.DataFrame:
    """Replace the usual value and variance of each participant whose design gained the rival."""
    added = rows[(rows["control"] == rival) & (rows["state"] == ADDED)].set_index("participant_id")
    gained, added = (
        usual.index.isin(added.index) & usual["value"].notna(),
        added.reindex(usual.index),
    )
    columns = {name: np.where(gained, added[name], usual[name]) for name in ("value", "variance")}
    return usual.assign(**{name: values.astype(float) for name, values in columns.items()})


def judge_controls(
    evidence: Sequence[Evidence],
    controlled: Sequence[Mapping[str, Evidence]],
    permutations: int,
    seed: int,
) -> tuple[pd.DataFrame, list[str | None]]:
    """Test each hypothesis with each of its rivals. Also give each one's worst result."""
    rows, worst = [], []
    for usual, controls in zip(evidence, controlled, strict=True):
        hypothesis, results = usual.hypothesis, []
        keys = {"contrast": hypothesis.contrast, "roi": hypothesis.roi, "name": hypothesis.title}
        for rival, own in controls.items() if np.isfinite(usual.values).any() else ():
            test = own.test(permutations if hypothesis.test == "permutation" else 20, seed)
            p = test.p_permutation if hypothesis.test == "permutation" else test.p
            row = {"result": NOT_SEPARABLE, "n": test.n}
            if test.n > np.isfinite(usual.values).sum() / 2 and not test.reason:
                passed = p <= hypothesis.level
                row |= {"mean": test.mean, "t": test.t, "p": p, "passed": passed}
                row["result"] = PASSED if passed else NOT_PASSED
            rows.append(keys | row | {"control": rival})
            results.append(row["result"])
        worst.append(next((r for r in (NOT_PASSED, NOT_SEPARABLE, PASSED) if r in results), None))
    return pd.DataFrame(rows, columns=COLUMNS), worst
