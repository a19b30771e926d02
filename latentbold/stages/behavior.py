"""Write the study's behavioural tables: the fits, their checks, and the summaries."""

from pathlib import Path
from typing import Any

import pandas as pd

from latentbold import behavior
from latentbold.behavior.data.rows import TrialRows
from latentbold.behavior.estimation import participant
from latentbold.behavior.latents import with_fits
from latentbold.behavior.settings import FitSection, Summary
from latentbold.bids_templates.catalog import Template
from latentbold.core.errors import blame
from latentbold.dataset import Dataset, TrialsTable
from latentbold.dataset.participants import columns_of
from latentbold.dataset.sources import EventSource
from latentbold.stages.analysis import Analysis
from latentbold.stages.fits import event_sources, fit_inputs
from latentbold.stages.locks import remember_fits
from latentbold.store import behavior_checks as checking
from latentbold.store.fits import BehaviorTables, Fits, read_fit
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.tables.files import read_table
from latentbold.tables.syntax import derived_from


def summarize(analysis: Analysis[Dataset | TrialsTable], fits: Fits | None) -> BehaviorTables:
    """Bring the tables of summaries, checks, a study's own tests and fits up to date."""
    plan, store, checks = analysis.plan, analysis.store, analysis.plan.behavior_checks
    saved, everyone = fits.fits if fits else {}, event_sources(analysis)
    events = [everyone[name] for name in analysis.participants]
    files = {n: {who: fit.files[who] for who in analysis.participants} for n, fit in saved.items()}
    written: dict[str, Path] = {}
    if plan.summary:
        key = Tables.key("behavior summaries")
        people = columns_of(analysis.source.described, plan.columns_named)
        given = plan.summary, events, plan.columns, files, people, plan.behavior
        written |= store.make(key, _summaries, *given).files
    if template := checks.study_tests:  # before the checks, which take long
        with blame("behavior_checks.study_tests"):
            key = Tables.key("behavior study tests")
            store.make(key, _study_tests, template, events, plan.columns, plan.seed)
    derived = derived_from(checks.conditions, plan.columns)
    work: dict[str, tuple[Any, ...]] = {
        "cross_validation": (checking.cross_validation, checks.held_out),
        "recovery": (checking.recovery, checks.studies),
        "confusion": (checking.confusion, checks.studies),
        "predictive": (
            _predictive,
            checks.signature,
            checks.simulations,
            checks.conditions,
            derived,
        ),
    }
    wanted = {check: names for check in work if (names := checks.fits(check, saved))}
    inputs = fit_inputs(analysis, everyone) if wanted else {}
    for check, names in wanted.items():
        compute, *options = work[check]
        fitted = [
            (inputs[n].of([w for w in everyone if w in saved[n].files]), saved[n]) for n in names
        ]
        written |= store.make(
            Tables.key(f"behavior check {check}"), compute, fitted, *options
        ).files
    if saved:
        remember_fits(analysis)
        priors = [{"fit": name, **row} for name, fit in saved.items() for row in fit.population]
        ignored = [n for n, fit in plan.behavior.items() if fit.ignores_prior_by]
        held_out = written.get("cross_validation.tsv")
        key = Tables.key("behavior tables")
        written |= store.make(key, _fit_tables, files, priors, held_out, ignored).files
    return BehaviorTables(**{n: written.get(f"{n}.tsv") for n in BehaviorTables.model_fields})


def _summaries(
    work: Work,
    summaries: dict[str, Summary],
    events: list[EventSource],
    derived: dict[str, str],
    fits: dict[str, dict[str, Path]],
    people: pd.DataFrame,
    sections: dict[str, FitSection],
) -> Tables:
    from latentbold.behavior.summaries import shrunken, summarize

    used, joined = [name for summary in summaries.values() for name in summary.averaged], {}
    for source in events:
        who = source.participant
        own = {name: read_fit(files[who]) for name, files in fits.items()}
        row = people.set_index("participant_id").reindex([who]).iloc[0].to_dict()
        with blame("[summary]"):
            joined[who] = with_fits(source.read(), own, row, derived, used)
    values, tests, notes = summarize(summaries, joined, shrunken(summaries, sections, own, derived))
    tables = {"summaries.tsv": values, "summary_tests.tsv": tests}
    return work.tables({name: table for name, table in tables.items() if len(table)}, notes)


def _fit_tables(
    work: Work,
    files: dict[str, dict[str, Path]],
    priors: list[dict[str, Any]],
    cross_validation: Path | None,
    ignoring_prior_by: list[str],
) -> Tables:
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


def _study_tests(
    work: Work, template: str, events: list[EventSource], derived: dict[str, str], seed: int
) -> Tables:
    trials = {source.participant: TrialRows(source.read()).table() for source in events}
    return work.tables({"study_tests.tsv": Template(template).signatures().tests(trials, seed)})


def _predictive(
    work: Work,
    fitted: checking.Fitted,
    template: str | None,
    simulations: int,
    conditions: list[str],
    derived: dict[str, str],
) -> Tables:
    signature = Template(template).signatures().signature if template else behavior.usual_signature
    with blame("behavior_checks.predictive"):
        found = {
            fit.name: behavior.predictive_check(
                fit, signature, simulations, conditions, work.threads
            )
            for fit in checking.restored(work, fitted, "predictive")
        }
    return work.tables({"predictive.tsv": checking.stacked(found)})
