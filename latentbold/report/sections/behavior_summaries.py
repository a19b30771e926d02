"""Each participant's summaries, their tests, and a published study's own tests."""

from functools import partial

import pandas as pd

from latentbold.plan import Plan
from latentbold.report import behavior_figures as figures
from latentbold.report.blocks import Block, Figure, Heading, Table
from latentbold.store.folder import Store

TITLE = "Behavioural summaries"
ORDER = 24


def build(store: Store, plan: Plan) -> list[Block]:
    """Draw every summary, and tabulate the tests."""
    values, tests, published = (
        store.table(f"{name}.tsv", ["name", "summary", "effect", "group"])
        for name in ("summaries", "summary_tests", "study_tests")
    )
    blocks: list[Block] = []
    for name, rows in values.groupby("summary", sort=False) if values is not None else ():
        summary = plan.summary[str(name)]
        what = "Difference in" if summary.minus is not None else "Mean"
        caption = (
            f"{what} {summary.value}, one dot a participant, with the mean and its standard error."
        )
        rows = rows.reindex(columns=["name", "group", "value"])
        size = figures.list_size(1.5 * len(rows.drop_duplicates(["name", "group"])) - 1)
        blocks.append(Figure(f"summary {name}", caption, partial(figures.summary, rows), size))
    if tests is not None:
        caption = (
            "Two-tailed t tests, and repeated-measures ANOVAs with the Greenhouse-Geisser "
            "correction, or Welch's where there are groups. No p value is corrected for the "
            "number of tests."
        )
        blocks.append(Table(_filled(tests), caption))
    if published is not None:
        own = published["participant_id"].notna()
        blocks += [
            Heading(f"The tests of {plan.behavior_checks.study_tests}"),
            Table(_filled(published[~own]), "Across participants."),
            Table(_filled(published[own]), "For each participant.", folded=True),
        ]
    return blocks


def _filled(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(axis="columns", how="all")
