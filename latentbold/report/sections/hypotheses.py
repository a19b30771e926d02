"""The answers: each hypothesis, its effect and its verdict."""

from functools import partial

import pandas as pd

from latentbold.plan import Plan
from latentbold.report import effects
from latentbold.report.blocks import Block, Figure, Heading, Methods, Table, Text, Tone
from latentbold.report.caveats import caveats
from latentbold.roi.settings import Hypothesis
from latentbold.store.folder import Store

TITLE = "Hypotheses"
ORDER = 10
METHODS_ORDER = 46

_TONES: dict[str, Tone] = {"supported": "good", "not supported": "bad", "not testable": "warn"}
_CONTROLS = (
    "Each hypothesis on a modulator is tested again on the region's mean series with one rival "
    "added at a time: each numeric input of the model from which the latent is computed on that "
    "trial, time on task where the events have response times (Mumford et al., 2024), and any "
    "rival named above. These controls do not alter the verdict."
)
_MUMFORD = (
    "Mumford, J. A., et al. (2024). The response time paradox in functional magnetic resonance "
    "imaging analyses. Nature Human Behaviour, 8, 349-360."
)


def build(store: Store, plan: Plan) -> list[Block]:
    """The verdicts, as a table and a forest plot."""
    table = store.table("hypotheses.tsv", ["name", "roi", "group", "family", "hinges_on"])
    if table is None:
        return []
    controls = store.table("controls.tsv", ["name", "roi", "control"])
    shown = pd.DataFrame(
        {
            "hypothesis": table["name"],
            "verdict": table["verdict"],
            "controls": table.get("controls"),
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
        Text(f"{summary}. {confirmatory} of {len(table)} confirmatory."),
        Table(
            shown.dropna(axis="columns", how="all"),
            "P values are one-tailed, in the predicted direction; intervals are two-sided",
            list(map(_tone, shown["verdict"], shown["controls"])),
            folded=False,
        ),
        *(Text(text, "warn") for text in caveats(table, controls)),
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
        *([] if controls is None else _controls(controls)),
    ]


def _tone(verdict: str, controls: object) -> Tone:
    in_doubt = verdict == "supported" and controls in ("not passed", "not separable")
    return "warn" if in_doubt else _TONES[verdict]


def _controls(controls: pd.DataFrame) -> list[Block]:
    shown = controls[["name", "control", "result", "n", "mean", "t", "p"]]
    shown = shown.rename(columns={"name": "hypothesis", "control": "rival", "mean": "effect"})
    reading = (
        "A control tests the same contrast with a rival explanation added to the GLM. One that is "
        "not passed does not refute the hypothesis: the effect is just not shown to be specific."
    )
    tones: list[Tone] = ["" if result == "passed" else "warn" for result in controls["result"]]
    return [Heading("Controls"), Text(reading), Table(shown, "Each rival, one-tailed", tones)]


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
    text = Methods([opening, *numbered], [effects.HOLM] if corrected else [])
    if any(plan.controlled(glm) for glm in plan.glm):
        text.paragraphs.append(_CONTROLS)
        text.references.append(_MUMFORD)
    return text


def _rule(hypothesis: Hypothesis) -> str:
    effect = f"effect of the group test {hypothesis.group} on" if hypothesis.group else "mean of"
    family = f", family {hypothesis.family}" if hypothesis.family else ""
    bound = f"; equivalence bound ±{hypothesis.equivalence:g}" if hypothesis.equivalence else ""
    rivals = f"; rivals {', '.join(hypothesis.rivals)}" if hypothesis.rivals else ""
    name = f"{hypothesis.name}: the" if hypothesis.name else "The"
    return (
        f"{name} {effect} {hypothesis.contrast} is {hypothesis.sign} in {hypothesis.roi} "
        f"({hypothesis.test} test at {hypothesis.level:g}{family}{bound}{rivals})."
    )
