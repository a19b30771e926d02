"""A verdict for each hypothesis, and whether it holds at other values of the parameters."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import pandas as pd

from latentbold.roi.evidence import Evidence
from latentbold.roi.statistics import p_without_each
from latentbold.roi.tables import MAIN_STATISTICS, SWEEP_STATISTICS
from latentbold.stats.multiplicity import holm

SUPPORTED, NOT_SUPPORTED, NOT_TESTABLE = "supported", "not supported", "not testable"
_FIRST = ["contrast", "roi", *MAIN_STATISTICS, "sign", "verdict", "status", "controls", "name"]
_MOST_LEFT_OUT = 300


def judge(evidence: Sequence[Evidence], permutations: int, seed: int) -> pd.DataFrame:
    """Test each hypothesis in its direction, correct within families, and give the verdicts."""
    table = pd.DataFrame([_test(each, permutations, seed) for each in evidence])
    deciding = table["p"].where(table["test"] == "t", table["p_permutation"])
    families = table["family"].notna()
    table["p_holm"] = deciding[families].groupby(table["family"][families]).transform(holm)
    table["p_deciding"] = table["p_holm"].where(families, deciding).astype(float)
    verdict = (table["p_deciding"] <= table["level"]).map({True: SUPPORTED, False: NOT_SUPPORTED})
    table["verdict"] = verdict.where(deciding.notna(), NOT_TESTABLE)
    table = table.assign(status=None, controls=None)
    return table[[*_FIRST, *table.columns.drop(_FIRST)]]


def hinges_on(
    evidence: Sequence[Evidence], verdicts: pd.DataFrame, permutations: int, seed: int
) -> list[list[str]]:
    """List, for each hypothesis, those without whom it would have the opposite verdict."""
    found: list[list[str]] = [[] for _ in evidence]
    tested = verdicts[verdicts["verdict"] != NOT_TESTABLE]
    families = tested["family"].where(tested["family"].notna(), tested.index.to_series())
    for _, rows in tested.groupby(families, sort=False):
        members = [evidence[index] for index in rows.index]
        people = list(dict.fromkeys(who for each in members for who in _most_extreme(each)))
        p = np.array([_p_without(each, people, permutations, seed) for each in members])
        usual = rows["p"].where(rows["test"] == "t", rows["p_permutation"]).to_numpy(float)
        adjusted = np.apply_along_axis(holm, 0, np.where(np.isnan(p), usual[:, None], p))
        for (index, row), own in zip(rows.iterrows(), adjusted, strict=True):
            changed = (own <= row["level"]) != (row["verdict"] == SUPPORTED)
            found[cast(int, index)] = [
                who for who, flips in zip(people, changed, strict=True) if flips
            ]
    return found


def _most_extreme(evidence: Evidence) -> list[str]:
    """Everyone or, in a large sample, those with the highest and the lowest values."""
    rows = np.argsort(evidence.values)[: np.isfinite(evidence.values).sum()]
    kept = {*rows[: _MOST_LEFT_OUT // 2], *rows[-_MOST_LEFT_OUT // 2 :]}
    return [evidence.participants[row] for row in sorted(kept)]


def _p_without(evidence: Evidence, people: list[str], permutations: int, seed: int) -> np.ndarray:
    rows, hypothesis = pd.Index(evidence.participants).get_indexer(people), evidence.hypothesis
    count = permutations if hypothesis.test == "permutation" else None
    inputs = evidence.values, evidence.design, hypothesis.sign, evidence.precision
    return p_without_each(*inputs, rows, count, seed)


def judge_sweeps(
    evidence: Sequence[Evidence],
    swept: Sequence[dict[tuple[str, float], Evidence]],
    permutations: int,
    seed: int,
) -> pd.DataFrame:
    """Give each hypothesis's verdict at each parameter value at which it has `swept` evidence."""
    parts = []
    for point in sorted({point for own in swept for point in own}):
        # Every hypothesis is judged at every value, so that Holm's families stay whole.
        there = [own.get(point, main) for own, main in zip(swept, evidence, strict=True)]
        judged = judge(there, permutations, seed)[[point in own for own in swept]]
        parts.append(judged.assign(parameter=point[0], parameter_value=point[1]))
    table = pd.concat(parts).sort_index(kind="stable")
    supported = judge(evidence, permutations, seed)["verdict"] == SUPPORTED
    holds = (table["verdict"] == SUPPORTED).groupby(level=0).all() & supported
    keys = ["name", "contrast", "roi", "parameter", "parameter_value"]
    return table[[*keys, *SWEEP_STATISTICS, "verdict"]].assign(holds_throughout=holds)


def _test(evidence: Evidence, permutations: int, seed: int) -> dict[str, Any]:
    hypothesis, design = evidence.hypothesis, evidence.design
    earlier = hypothesis.earlier.model_dump() if hypothesis.earlier else {}
    return {
        **hypothesis.model_dump(exclude={"earlier", "rivals"}),
        **asdict(evidence.test(permutations, seed)),
        "name": hypothesis.title,
        "meaning": design.meaning if design else "the mean",
        "coverage": evidence.coverage,
        **{f"earlier_{key}": earlier.get(key) for key in ("mean", "low", "high", "n")},
    }
