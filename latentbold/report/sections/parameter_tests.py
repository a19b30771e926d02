"""Tests of the models' parameters, in models of the population."""

from functools import partial
from itertools import combinations

import pandas as pd

from latentbold.behavior.settings import ParameterTest
from latentbold.core.errors import listing
from latentbold.plan import Plan
from latentbold.plan.write import pair
from latentbold.report import behavior_figures as figures
from latentbold.report import effects
from latentbold.report.behavior_methods import CHUNG
from latentbold.report.blocks import Block, Figure, Heading, Methods, Table, Text, Tone
from latentbold.report.caveats import lock_caveats
from latentbold.store.folder import Store

TITLE = "Tests of parameters"
ORDER = 21

_TEXT = ["test", "fit", "parameter", "comparison", "participant_id", "by"]
_TONES: dict[object, Tone] = {"supported": "good", "not supported": "bad"}
_METHOD = (
    "Parameters are tested in a model of the population, in which each one is normal on its "
    "unconstrained scale, with a mean that follows the test's design. Its likelihood is integrated "
    "over each participant's parameters by importance sampling, and maximised under weak priors "
    "(Chung et al., 2013). Standard errors are sandwich estimates, with the degrees of freedom of "
    "Bell and McCaffrey (2002). Differences between groups and slopes are tested by 10,000 "
    "permutations of the participants' scores under the null."
)
_BELL = (
    "Bell, R. M., & McCaffrey, D. F. (2002). Bias reduction in standard errors for linear "
    "regression with multi-stage samples. Survey Methodology, 28(2), 169-181."
)


def build(store: Store, plan: Plan) -> list[Block]:
    """Tabulate and draw each test."""
    table, values = (store.table(f"parameter_test{n}.tsv", _TEXT) for n in ("s", "_values"))
    if table is None or values is None:
        return []
    blocks: list[Block] = [Text(text, "warn") for text in lock_caveats(table, "test")]
    for name, test in plan.parameter_test.items():
        rows, own = table[table["test"] == name], values[values["test"] == name]
        shown = rows[
            ["parameter", "comparison", "n", "t", "df", "p", "p_holm", "verdict", "status"]
        ]
        shown.insert(2, "effect [95% CI]", effects.interval(rows, "effect", "ci_low", "ci_high"))
        shown = shown.drop(columns=["p_holm"] if len(rows) == 1 else [])
        tails = "one-tailed" if test.sign in ("positive", "negative") else "two-tailed"
        caption = f"Fit {test.fit}: {_question(test)}. P values are {tails}"
        tones = [_TONES.get(verdict, "") for verdict in rows["verdict"]]
        blocks += [
            Heading(name),
            Table(shown.dropna(axis="columns", how="all"), caption, tones, folded=False),
            _figure(name, test, rows, own),
        ]
    return blocks


def _figure(name: str, test: ParameterTest, rows: pd.DataFrame, values: pd.DataFrame) -> Figure:
    caption = (
        "Dots are participants, estimated under one prior for all, which pulls them together. "
        "Black lines are the population's medians, which the test compares."
    )
    is_slope = rows["comparison"].iloc[0] == f"slope on {test.by}"
    if is_slope:
        values = values.astype({"by": float})
    draw = partial(figures.parameter_test, test, values)
    size = figures.grid_size(values["parameter"].nunique())
    if test.between and not is_slope:
        draw = partial(figures.paired_parameters, test.between, values)
        size = figures.grid_size(values["by"].nunique(dropna=False))
    return Figure(f"parameter test {name}", caption, draw, (1.15 * size[0], 1.15 * size[1]))


def _question(test: ParameterTest) -> str:
    if test.against:
        return listing(f"{name} against {value:g}" for name, value in test.against.items())
    what = " less ".join(test.between) if test.between else ", ".join(test.parameters)
    text = (what or "each free parameter") + (f", by {test.by}" if test.by else "")
    if test.levels:
        pairs = (f"{first} less {second}" for first, second in combinations(test.levels, 2))
        text += f" ({'; '.join(pairs)})"
    return text + (f", allowing for {listing(test.covariates)}" if test.covariates else "")


def methods(plan: Plan) -> Methods:
    """State each test, and how it is made."""
    if not plan.parameter_test:
        return Methods()
    sentences = []
    for name, test in plan.parameter_test.items():
        text = f"[{name}] In the model of fit {test.fit}: {_question(test)}"
        if test.where:
            text += f", among participants with {pair('where', test.model_dump()['where'])}"
        if test.sign:
            effect = "not zero" if test.sign == "either" else test.sign
            text += (
                f". The hypothesis is that the effect is {effect}, at a level of {test.level:g} "
                "after Holm's (1979) correction over the test's rows"
            )
        sentences.append(f"{text}.")
    holm = [effects.HOLM] if any(test.sign for test in plan.parameter_test.values()) else []
    return Methods([_METHOD, *sentences], [CHUNG, _BELL, *holm])
