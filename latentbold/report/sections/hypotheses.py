"""The answers: each hypothesis, its effect and its verdict."""

from functools import partial

import pandas as pd

from latentbold.plan import Plan
from latentbold.report import effects
from latentbold.report.blocks import Block, Figure, Methods, Table, Text, Tone
from latentbold.roi.settings import Hypothesis
from latentbold.store.folder import Store

TITLE = "Hypotheses"
ORDER = 10
METHODS_ORDER = 46

_TONES: dict[str, Tone] = {"supported": "good", "not supported": "bad", "not testable": "warn"}


def build(store: Store, plan: Plan) -> list[Block]:
    """The verdicts, as a table and a forest plot."""
    table = store.table("hypotheses.tsv", ["name", "roi", "group", "family"])
    if table is None:
        return []
    shown = pd.DataFrame(
        {
            "hypothesis": table["name"],
            "verdict": table["verdict"],
            "status": table["status"],
            "effect [95% CI]": effects.interval(table, "mean", "ci_low", "ci_high"),
            "earlier study": effects.interval(table, "earlier_mean", "earlier_low", "earlier_high"),
            "earlier n": table["earlier_n"],
            "n": table["n"],
            "effect size": table["effect_size"],
            "t": table["t"],
            "p": table["p"],
            "permutation p": table["p_permutation"],
            "Holm p": table["p_holm"],
            "equivalence p": table["p_equivalence"],
        }
    )
    if table["earlier_n"].isna().all():
        shown = shown.drop(columns="earlier study")
    counts = table["verdict"].value_counts()
    summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _TONES if verdict in counts)
    confirmatory = (table["status"] == "confirmatory").sum()
    caption = "Effects and 95% intervals, each divided by its SD between participants in this study"
    return [
        Text(f"{summary}. {confirmatory} of {len(table)} confirmatory (locked beforehand)."),
        Table(
            shown.dropna(axis="columns", how="all"),
            "P values are one-tailed, in the predicted direction; intervals are two-sided",
            [_TONES[verdict] for verdict in table["verdict"]],
            folded=False,
        ),
        Figure("hypotheses", caption, partial(effects.forest, table), (7, 1.1 + 0.36 * len(table))),
        *(
            Text(f"{row.name}: the effect is {row.meaning}.")
            for row in table.dropna(subset="group").itertuples()
            if not plan.group_tests[str(row.group)].is_of_mean
        ),
        *(
            Text(
                f"{row.name} is not testable: {row.reason}. That is no evidence against it.", "warn"
            )
            for row in table.dropna(subset="reason").itertuples()
        ),
    ]


def methods(plan: Plan) -> Methods:
    """Each prediction and the rule that decides it."""
    if not plan.hypothesis:
        return Methods()
    corrected = any(hypothesis.family for hypothesis in plan.hypothesis)
    opening = "Each hypothesis is tested one-tailed on the participants' regional means, " + (
        "with Holm's (1979) correction within each family and none across them."
        if corrected
        else "with no correction across hypotheses."
    )
    numbered = [f"H{number}. {_rule(each)}" for number, each in enumerate(plan.hypothesis, 1)]
    return Methods([opening, *numbered], [effects.HOLM] if corrected else [])


def _rule(hypothesis: Hypothesis) -> str:
    effect = f"effect of the group test {hypothesis.group} on" if hypothesis.group else "mean of"
    family = f", family {hypothesis.family}" if hypothesis.family else ""
    bound = f"; equivalence bound ±{hypothesis.equivalence:g}" if hypothesis.equivalence else ""
    name = f"{hypothesis.name}: the" if hypothesis.name else "The"
    return (
        f"{name} {effect} {hypothesis.contrast} is {hypothesis.sign} in {hypothesis.roi} "
        f"({hypothesis.test} test at {hypothesis.level:g}{family}{bound})."
    )
