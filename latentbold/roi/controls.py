"""Whether an effect is still there with a rival in the model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from latentbold.roi.evidence import Evidence
from latentbold.stats.controls import ADDED, CONSTANT, IN_GLM
from latentbold.tables.syntax import fold

PASSED, NOT_PASSED, NOT_SEPARABLE = "passed", "not passed", "not separable"
COLUMNS = ["contrast", "roi", "control", "mean", "t", "p", "passed", "result", "n", "name"]


def rivals_tested(rows: pd.DataFrame, named: Sequence[str]) -> dict[str, bool]:
    """Give a contrast's automatic rivals and those that are `named`, and whether each one varies.

    An automatic rival that varies for no one is no rival.
    """
    varies = (rows["state"] != CONSTANT).groupby(rows["control"], sort=False).any()
    automatic = set(rows["control"][rows["automatic"].astype(bool)])
    return {
        str(rival): bool(own)
        for rival, own in varies.items()
        if (own and rival in automatic) or fold(str(rival)) in map(fold, named)
    }


def with_rival(usual: pd.DataFrame, rows: pd.DataFrame, rival: str) -> pd.DataFrame:
    """Give each participant's value and variance with a rival. Those who lack it have none."""
    own = rows[rows["control"] == rival].set_index("participant_id")
    if own.empty:  # it is a rival only of the other contrast of a pair
        return usual
    own = own.reindex(usual.index)
    gained = (own["state"] == ADDED) & usual["value"].notna()
    same = own["state"].isin([IN_GLM, CONSTANT])
    columns = {n: own[n].where(gained, usual[n].where(same)) for n in ("value", "variance")}
    return usual.assign(**{name: values.astype(float) for name, values in columns.items()})


def judge_controls(
    evidence: Sequence[Evidence],
    controlled: Sequence[Mapping[str, Evidence | None]],
    permutations: int,
    seed: int,
) -> tuple[pd.DataFrame, list[str | None]]:
    """Test each hypothesis with each of its rivals. Also give each one's worst result.

    A rival without evidence does not vary.
    """
    rows: list[dict[str, object]] = []
    worst = []
    for usual, controls in zip(evidence, controlled, strict=True):
        hypothesis, results = usual.hypothesis, []
        keys = {"contrast": hypothesis.contrast, "roi": hypothesis.roi, "name": hypothesis.title}
        for rival, own in controls.items() if np.isfinite(usual.values).any() else ():
            if own is None:
                rows.append({**keys, "control": rival, "result": CONSTANT})
                continue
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
