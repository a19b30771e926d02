"""A verdict for each hypothesis, and whether it holds at other values of the parameters."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from latentbold.roi.settings import Hypothesis
from latentbold.roi.statistics import holm, region_test
from latentbold.roi.tables import MAIN_STATISTICS, SWEEP_STATISTICS
from latentbold.stats.group_design import GroupDesign

SUPPORTED, NOT_SUPPORTED, NOT_TESTABLE = "supported", "not supported", "not testable"
_FIRST = ["contrast", "roi", *MAIN_STATISTICS, "sign", "verdict", "status", "name"]


@dataclass(frozen=True)
class Evidence:
    """What a hypothesis is tested on: a value for each participant, and any design."""

    hypothesis: Hypothesis
    values: pd.Series
    coverage: float
    design: GroupDesign | None

    @classmethod
    def of(
        cls, hypothesis: Hypothesis, tables: Sequence[pd.DataFrame], design: GroupDesign | None
    ) -> "Evidence":
        """Take the region's `value` and `coverage` in one contrast, or in two to subtract."""
        values = tables[0]["value"] - tables[1]["value"] if len(tables) > 1 else tables[0]["value"]
        return cls(hypothesis, values, tables[0]["coverage"].mean(), design)


def judge(
    evidence: Sequence[Evidence], permutations: int, seed: int, statuses: Sequence[str] = ()
) -> pd.DataFrame:
    """Test each hypothesis in its direction, correct within families, and give the verdicts."""
    table = pd.DataFrame([_test(each, permutations, seed) for each in evidence])
    deciding = table["p"].where(table["test"] == "t", table["p_permutation"])
    families = table["family"].notna()
    table["p_holm"] = deciding[families].groupby(table["family"][families]).transform(holm)
    table["p_deciding"] = table["p_holm"].where(families, deciding).astype(float)
    verdict = (table["p_deciding"] <= table["level"]).map({True: SUPPORTED, False: NOT_SUPPORTED})
    table["verdict"] = verdict.where(deciding.notna(), NOT_TESTABLE)
    table["status"] = list(statuses) or None
    return table[[*_FIRST, *table.columns.drop(_FIRST)]]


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
    test = region_test(
        evidence.values, design, hypothesis.sign, permutations, hypothesis.equivalence, seed
    )
    earlier = hypothesis.earlier.model_dump() if hypothesis.earlier else {}
    return {
        **hypothesis.model_dump(exclude={"earlier"}),
        **asdict(test),
        "name": hypothesis.title,
        "meaning": design.meaning if design else "the mean",
        "coverage": evidence.coverage,
        **{f"earlier_{key}": earlier.get(key) for key in ("mean", "low", "high", "n")},
    }
