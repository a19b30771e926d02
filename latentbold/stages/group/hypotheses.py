"""A verdict for each of the plan's hypotheses."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError, blame
from latentbold.plan.lock import statuses
from latentbold.roi.settings import Hypothesis
from latentbold.stages.group import rules
from latentbold.stages.group.model import build_model, pooled
from latentbold.stages.group.roi import STATISTICS, RegionValues, by_participant
from latentbold.stages.group.study import Sweep, ThisStudy
from latentbold.stats.group_design import GroupDesign


@dataclass
class Evidence:
    """What a hypothesis is tested on: a value for each participant, and any design."""

    hypothesis: Hypothesis
    values: pd.Series
    coverage: float
    design: GroupDesign | None


def check(this: ThisStudy, hypothesis: Hypothesis) -> None:
    """Refuse a circular hypothesis, or one about an F test."""
    with blame(f"The hypothesis '{hypothesis.title}'"):
        selection = rules.selection_of(this, hypothesis.roi)
        if hypothesis.group is None:
            people = rules.circular_mean(this, selection, hypothesis.contrast)
        else:
            model = build_model(this, hypothesis.group, hypothesis.contrast)
            people = rules.circular_effect(selection, model)
            if model.design.is_f:
                raise InputError(f"group.{model.name} is an F test, which has no sign to predict.")
        rules.refuse_circular(hypothesis.roi, people)


def gather(values: RegionValues, hypothesis: Hypothesis, sweep: Sweep | None = None) -> Evidence:
    """Collect a hypothesis's values, from the plan's own GLMs or at one point of a sweep."""
    this, name = values.this, hypothesis.roi
    if hypothesis.group is None:
        table = values.of(this, hypothesis.contrast, sweep)
        coverage = by_participant(table, name, "coverage").mean()
        return Evidence(hypothesis, by_participant(table, name), coverage, None)
    model = build_model(this, hypothesis.group, hypothesis.contrast)
    first, *second = (
        pooled(
            {s: values.of(s, contrast, sweep).set_index("participant_id") for s in model.studies}
        )
        for contrast in model.contrasts
    )
    first, *second = (
        part[part["roi"] == name].loc[model.covariates.index] for part in (first, *second)
    )
    difference = first["value"] - second[0]["value"] if second else first["value"]
    return Evidence(hypothesis, difference, first["coverage"].mean(), model.design)


def judge(this: ThisStudy, evidence: list[Evidence]) -> pd.DataFrame:
    """Test each hypothesis in its direction, and give the verdicts."""
    from latentbold.roi import holm

    table = pd.DataFrame([_test(this, each) for each in evidence])
    deciding = table["p"].where(table["test"] == "t", table["p_permutation"])
    families = table["family"].notna()
    table["p_holm"] = deciding[families].groupby(table["family"][families]).transform(holm)
    table["p_deciding"] = table["p_holm"].where(families, deciding).astype(float)
    verdict = (table["p_deciding"] <= table["level"]).map(
        {True: "supported", False: "not supported"}
    )
    return table.assign(verdict=verdict.where(deciding.notna(), "not testable"))


def write_tables(values: RegionValues) -> None:
    """Bring hypotheses.tsv up to date."""
    this = values.this
    evidence, status = [gather(values, each) for each in this.plan.hypothesis], statuses(this.plan)
    tests = [name for name, t in this.plan.group.items() if t.mixed_effects or t.variance_by]
    with this.results.step(
        "hypotheses", evidence=evidence, status=status, tests=tests, settings=settings(this)
    ) as step:
        if not step.current:
            table = judge(this, evidence).assign(status=status)
            first = ["contrast", "roi", *STATISTICS[:5], "sign", "verdict", "status", "name"]
            step.table("hypotheses.tsv", table[[*first, *table.columns.drop(first)]])
            for name in sorted(set(table["group"]).intersection(tests)):
                step.note(f"Hypotheses on group.{name} give all participants one variance.")


def settings(this: ThisStudy) -> list[int]:
    """What verdicts depend on beyond the hypotheses and their values."""
    return [this.plan.seed, this.plan.roi_tests.permutations]


def _test(this: ThisStudy, evidence: Evidence) -> dict[str, Any]:
    from latentbold.roi import region_test

    hypothesis, design = evidence.hypothesis, evidence.design
    seed, permutations = settings(this)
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
