"""Write the study's behavioural tables: the fits, their checks, and the summaries."""

from pathlib import Path
from typing import Any

from latentbold import behavior
from latentbold.behavior.data.rows import TrialRows
from latentbold.bids_templates.catalog import Template
from latentbold.core.errors import blame
from latentbold.dataset import Dataset, TrialsTable
from latentbold.dataset.participants import columns_of
from latentbold.dataset.sources import EventSource
from latentbold.stages.analysis import Analysis
from latentbold.stages.fits import event_sources, fit_inputs
from latentbold.stages.locks import remember_fits
from latentbold.store import behavior_checks as checking
from latentbold.store import behavior_tables as tables
from latentbold.store.fits import BehaviorTables, Fits
from latentbold.store.products import Tables
from latentbold.store.records import Work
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
        written |= store.make(key, tables.summaries, *given).files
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
        written |= store.make(key, tables.fit_tables, files, priors, held_out, ignored).files
    return BehaviorTables(**{n: written.get(f"{n}.tsv") for n in BehaviorTables.model_fields})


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
    derived: dict[str, str],  # those behind the conditions, so that a change to one counts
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
