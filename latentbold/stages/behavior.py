"""Write the study's behavioural tables: the fits, their checks, and the summaries."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold import behavior
from latentbold.behavior.data.rows import TrialRows
from latentbold.behavior.estimation import participant
from latentbold.behavior.latents import with_latents
from latentbold.behavior.settings import Summary
from latentbold.bids_templates.catalog import Template
from latentbold.core.errors import blame
from latentbold.dataset import Dataset, TrialsTable
from latentbold.dataset.sources import EventSource
from latentbold.stages.analysis import Analysis
from latentbold.stages.fits import event_sources, fit_inputs
from latentbold.store.fit_inputs import FitInputs
from latentbold.store.fits import BehaviorTables, Fits, SavedFit, read_fit
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.tables.files import read_table

log = logging.getLogger("latentbold")
Fitted = list[tuple[FitInputs, SavedFit]]


def summarize(analysis: Analysis[Dataset | TrialsTable], fits: Fits | None) -> BehaviorTables:
    """Bring the tables of summaries, checks, a study's own tests and fits up to date."""
    plan, store, checks = analysis.plan, analysis.store, analysis.plan.behavior_checks
    saved, everyone = fits.fits if fits else {}, event_sources(analysis)
    events = [everyone[name] for name in analysis.participants]
    files = {n: {who: fit.files[who] for who in analysis.participants} for n, fit in saved.items()}
    written: dict[str, Path] = {}
    if plan.summary:
        key = Tables.key("behavior summaries")
        written |= store.make(key, _summaries, plan.summary, events, plan.columns, files).files
    if template := checks.study_tests:  # before the checks, which take long
        with blame("behavior_checks.study_tests"):
            key = Tables.key("behavior study tests")
            store.make(key, _study_tests, template, events, plan.columns, plan.seed)
    work: dict[str, tuple[Any, ...]] = {
        "cross_validation": (_cross_validation,),
        "recovery": (_recovery, checks.studies),
        "confusion": (_confusion, checks.studies),
        "predictive": (_predictive, checks.signature, checks.simulations),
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
) -> Tables:
    from latentbold.behavior.summaries import summarize

    used, joined = [name for summary in summaries.values() for name in summary.averaged], {}
    for source in events:
        table, who = source.read(), source.participant
        latents = {name: read_fit(files[who]).by_row(table.index) for name, files in fits.items()}
        with blame("[summary]"):
            joined[who] = with_latents(table, latents, derived, used)
    values, tests, notes = summarize(summaries, joined)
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
        held_out = read_table(cross_validation, ["fit"])
        comparison = comparison.join(held_out.groupby("fit")["cv_accuracy"].mean(), on="fit")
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


def _cross_validation(work: Work, fitted: Fitted) -> Tables:
    fits = _restored(work, fitted, "cross-validation", simulates=False)
    scores = {fit.name: behavior.cross_validate(fit, work.threads).reset_index() for fit in fits}
    return work.tables({"cross_validation.tsv": _stacked(scores)})


def _recovery(work: Work, fitted: Fitted, studies: int) -> Tables:
    fits = _restored(work, fitted, "recovery")
    found = {fit.name: behavior.recover(fit, studies, work.threads) for fit in fits}
    summary = _stacked({name: one.summary for name, one in found.items()})
    values = _stacked({name: one.values for name, one in found.items()})
    return work.tables({"recovery.tsv": summary, "recovery_values.tsv": values})


def _confusion(work: Work, fitted: Fitted, studies: int) -> Tables:
    fits = _restored(work, fitted, "confusion")
    table = behavior.confusion(*fits, studies=studies, threads=work.threads)
    return work.tables({"confusion.tsv": table})


def _predictive(work: Work, fitted: Fitted, template: str | None, simulations: int) -> Tables:
    signature = Template(template).signatures().signature if template else behavior.choice_signature
    fits = _restored(work, fitted, "predictive")
    found = {fit.name: behavior.predictive_check(fit, signature, simulations) for fit in fits}
    return work.tables({"predictive.tsv": _stacked(found)})


def _restored(work: Work, fitted: Fitted, check: str, simulates: bool = True) -> list[Any]:
    """Put saved fits together again, as `behavior.fit` would return them."""
    from latentbold.behavior.estimation.result import Fit, joined_estimates

    log.info("Checking the fits: %s", check)
    fits = []
    for inputs, saved in fitted:
        name, sample = inputs.setup.name, inputs.sample(saved.coding)
        shares = {who: read_fit(path) for who, path in saved.files.items()}
        estimates = joined_estimates(shares, sample, saved.population)
        fits.append(Fit(sample, inputs.method, inputs.groups, inputs.seed, estimates))
        if simulates and inputs.setup.infers_payoffs:
            work.note(
                f"Simulations from {name} infer what options that were not chosen would have paid. "
                f"Name the task's own schedule in behavior.{name}.payoffs to use that instead."
            )
    return fits


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["fit"]).reset_index(level=0)
