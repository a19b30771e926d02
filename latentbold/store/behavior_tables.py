"""The study's tables of fits and summaries, made from the participants' saved fits."""

from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.behavior.estimation import participant
from latentbold.behavior.latents import with_fits
from latentbold.behavior.settings import FitSection, Summary
from latentbold.core.errors import blame
from latentbold.dataset.sources import EventSource
from latentbold.store.fits import read_fit
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.tables.files import read_table


def summaries(
    work: Work,
    wanted: dict[str, Summary],
    events: list[EventSource],
    derived: dict[str, str],
    files: dict[str, dict[str, Path]],
    people: pd.DataFrame,
    sections: dict[str, FitSection],
) -> Tables:
    """Write summaries.tsv and summary_tests.tsv."""
    from latentbold.behavior.summaries import shrunken, summarize

    used, joined = [name for summary in wanted.values() for name in summary.averaged], {}
    for source in events:
        who = source.participant
        own = {name: read_fit(paths[who]) for name, paths in files.items()}
        row = people.set_index("participant_id").reindex([who]).iloc[0].to_dict()
        with blame("[summary]"):
            joined[who] = with_fits(source.read(), own, row, derived, used)
    values, tests, notes = summarize(wanted, joined, shrunken(wanted, sections, own, derived))
    tables = {"summaries.tsv": values, "summary_tests.tsv": tests}
    return work.tables({name: table for name, table in tables.items() if len(table)}, notes)


def fit_tables(
    work: Work,
    files: dict[str, dict[str, Path]],
    priors: list[dict[str, Any]],
    cross_validation: Path | None,
    ignoring_prior_by: list[str],
) -> Tables:
    """Write the tables of estimates, scores, latents and populations, and compare the fits."""
    from latentbold.behavior.estimation.comparison import compare_scores

    fits = {name: {who: read_fit(path) for who, path in own.items()} for name, own in files.items()}
    scores = {name: participant.score_table(each) for name, each in fits.items()}
    comparison = compare_scores(scores)
    if cross_validation:
        held_out = read_table(cross_validation, ["fit", "participant_id"])
        comparison = comparison.join(held_out.groupby("fit").mean(numeric_only=True), on="fit")
    every = pd.concat(scores, names=["fit", "participant_id"]).swaplevel().reset_index()
    tables = {
        "comparison.tsv": comparison,
        "parameters.tsv": participant.parameter_table(fits),
        "fits.tsv": every.drop(columns=["method", "choices_id"]).replace({"": None}),
        "latents.tsv": participant.latent_table(fits),
    }
    if priors:
        tables["population.tsv"] = pd.DataFrame(priors)
    for name in ignoring_prior_by:
        text = f"Fit {name}: prior_by has no effect, since only a hierarchical fit has a prior."
        work.note(text, warn=True)
    return work.tables(tables, participant.concerns(every))
