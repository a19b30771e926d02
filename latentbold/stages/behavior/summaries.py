"""Write each participant's summaries, and their tests across participants."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from latentbold.behavior.settings import Summary
from latentbold.core.errors import InputError, listing
from latentbold.dataset import Step
from latentbold.dataset.behavior_store import Stored
from latentbold.stages.behavior.study import Study
from latentbold.tables.columns import find_column
from latentbold.tables.expressions import derive
from latentbold.tables.syntax import names_in


def write(study: Study, participants: list[str]) -> None:
    """Bring summaries.tsv and summary_tests.tsv up to date."""
    summaries = study.plan.summary
    if not summaries:
        return
    files = {name: study.files(name, participants) for name in study.plan.behavior}
    how = [summaries, study.plan.columns, study.plan.data.trial]
    events = [*map(study.content, participants)]
    with study.results.step("behavior summaries", how=how, events=events, files=files) as step:
        if step.current:
            return
        joined = {
            who: _with_latents(
                study, who, {name: Stored.read(each[who]) for name, each in files.items()}
            )
            for who in participants
        }
        parts = [_summarise(step, name, summary, joined) for name, summary in summaries.items()]
        values, tests = (pd.concat(tables) for tables in zip(*parts, strict=True))
        if (twice := values.duplicated(["participant_id", "name"])).any():
            raise InputError(
                f"Two summaries are named '{values['name'][twice].iloc[0]}'. Rename one."
            )
        step.table("summaries.tsv", values)
        if len(tests):
            step.table("summary_tests.tsv", tests)


def _with_latents(study: Study, participant: str, fits: Mapping[str, Stored]) -> pd.DataFrame:
    """Add each latent as `fit.latent`, and under its own name where that is unambiguous."""
    events = study.events(participant)
    tables = {name: stored.by_row(events.index).astype(float) for name, stored in fits.items()}
    plain = [latent for table in tables.values() for latent in table]
    columns = {
        key: table[latent].to_numpy()
        for name, table in tables.items()
        for latent in table
        for key in (f"{name}.{latent}", latent)
        if key != latent or (plain.count(latent) == 1 and not find_column(events, latent))
    }
    joined = pd.concat([events.reset_index(drop=True), pd.DataFrame(columns)], axis=1)
    return derive(joined.set_axis(events.index), study.plan.columns)


def _refuse_ambiguity(name: str, summary: Summary, events: pd.DataFrame) -> None:
    for used in [summary.value] if find_column(events, summary.value) else names_in(summary.value):
        full = [key for key in events if key.endswith(f".{used}")]
        same = len(full) == 1 and used in events and events[used].equals(events[full[0]])
        if full and not same and used != "missed":
            raise InputError(
                f"summary.{name}: '{used}' is ambiguous. Name a latent in full ({listing(full)}), "
                "or copy the events column under another name in [columns]."
            )


def _summarise(
    step: Step, name: str, summary: Summary, events: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    from latentbold.behavior.summaries import TEST_COLUMNS, average, repeated_anova, t_test

    _refuse_ambiguity(name, summary, next(iter(events.values())))
    try:
        found = [
            average(table, summary.value, summary.where, summary.minus, summary.by)
            for table in events.values()
        ]
    except InputError as error:
        raise InputError(f"summary.{name}: {error}") from None
    cells = sorted({cell for means in found for cell in means})
    means = np.array([[each.get(cell, np.nan) for cell in cells] for each in found])
    if np.isnan(means).all():
        raise InputError(
            f"summary.{name}: no participant has a value of '{summary.value}' on the rows "
            "selected. Check the values in `where` and `minus` against the events."
        )
    if absent := [who for who, row in zip(events, means, strict=True) if np.isnan(row).any()]:
        step.note(f"Summary {name} is n/a, for want of trials, for {listing(absent)}.", warn=True)

    names = ["_".join([name, *cell]) for cell in cells]
    values = pd.DataFrame(
        {
            "participant_id": np.repeat(list(events), len(cells)),
            "name": names * len(events),
            "value": means.ravel(),
            "summary": name,
        }
    )
    rows = []
    if summary.by:
        columns = pd.MultiIndex.from_tuples(cells, names=summary.by)
        rows = repeated_anova(pd.DataFrame(means, columns=columns)).to_dict("records")
    if summary.minus is not None or summary.against is not None:
        null = summary.against or 0.0
        rows += [
            t_test(column - null, f"{label} - {null:g}" if null else label)
            for label, column in zip(names, means.T, strict=True)
        ]
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS)
    tests.insert(0, "summary", name)
    return values, tests
