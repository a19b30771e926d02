"""Fit the plan's learning models. Numba is loaded only where a fit is due."""

import logging
from pathlib import Path

from latentbold.behavior.data.coding import Coding, assumptions, survey
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.estimation.groups import LEAST_FOR_A_PRIOR, require_priors
from latentbold.behavior.registry import find_model
from latentbold.behavior.settings import FitOptions
from latentbold.bids_templates.catalog import Template
from latentbold.core.errors import Note, blame, for_each, listing
from latentbold.dataset import Dataset, TrialsTable
from latentbold.dataset.sources import EventSource
from latentbold.plan import Plan
from latentbold.stages.analysis import IMAGING, Analysis
from latentbold.store.fit_inputs import FitInputs
from latentbold.store.fits import Fits, Origins, SavedFit, Starts, TrialSurvey, fit_bytes, fit_file
from latentbold.store.folder import Store
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.tables.columns import as_text, column
from latentbold.tables.syntax import derived_from

log = logging.getLogger("latentbold")
_PROBED = 3  # participants, to find what their latents are computed from
_AT_ONCE = 100  # individual fits, each of which holds a file descriptor


def fit(analysis: Analysis[Dataset | TrialsTable]) -> Fits:
    """Check everyone's trials, then bring the fits up to date.

    Pooled and hierarchical fits take all whom the plan includes; individual ones, the participants.
    """
    store, checks = analysis.store, analysis.plan.behavior_checks
    checks.require_rivals(analysis.plan.behavior)
    for key in ("signature", "study_tests"):
        if template := getattr(checks, key):
            with blame(f"behavior_checks.{key}"):
                Template(template).require_signatures()
    inputs = fit_inputs(analysis, event_sources(analysis))
    surveys = for_each(lambda n: store.make(TrialSurvey.key(n), _survey, inputs[n]), inputs)
    for name, own in inputs.items():
        if own.method == "hierarchical":
            require_priors(list(own.events), own.groups, f"behavior.{name}")
    store.make(Tables.key("behavior notes"), Work.tables, {}, _assumed(list(inputs), surveys))
    fits, origins = {}, {}
    glms = analysis.plan.glm.values() if analysis.command in IMAGING else ()
    for (name, own), found in zip(inputs.items(), surveys, strict=True):
        coding = found.coding
        if own.setup.open_starts:
            coding = store.make(Starts.key(name), _starts, own, coding).coding
        if own.method == "individual":
            fits[name] = _fit_each(store, own.of(sorted(analysis.participants)), coding)
        else:
            fits[name] = store.make(SavedFit.key(name), _fit_together, own, coding)
        if any(name in glm.behavior for glm in glms):
            some = own.of(list(own.events)[:_PROBED])
            origins[name] = store.make(Origins.key(name), _origins, some, coding)
    return Fits(fits=fits, origins=origins)


def event_sources(analysis: Analysis[Dataset | TrialsTable]) -> dict[str, EventSource]:
    """Find the events of all whom the plan includes."""
    return {name: EventSource.of(analysis.source, name) for name in analysis.source.participants}


def setup_of(plan: Plan, fit: str) -> Setup:
    """Find a fit's model, and check its options against it."""
    section = plan.behavior[fit]
    return Setup.of(find_model(section.address), name=fit, **dict(section.part(FitOptions)))


def fit_inputs(
    analysis: Analysis[Dataset | TrialsTable], events: dict[str, EventSource]
) -> dict[str, FitInputs]:
    """Gather the inputs of each of the plan's fits."""
    plan, found = analysis.plan, {}
    for name, setup in zip(
        plan.behavior, for_each(lambda n: setup_of(plan, n), plan.behavior), strict=True
    ):
        section, groups = plan.behavior[name], None
        if section.groups_column:
            table = analysis.source.participant_table
            levels = as_text(column(table, section.groups_column)).set_axis(table["participant_id"])
            groups = {who: levels.get(who) for who in events}
        derived = derived_from(setup.columns_used, plan.columns)
        found[name] = FitInputs(setup, section.method, groups, plan.seed, derived, events)
    return found


def _survey(work: Work, inputs: FitInputs) -> TrialSurvey:
    trials = list(inputs.trials().values())
    coding = survey(trials, inputs.setup)
    return TrialSurvey(coding=coding, assumptions=assumptions(trials, coding))


def _starts(work: Work, inputs: FitInputs, coding: Coding) -> Starts:
    from latentbold.behavior.data.verification import verify
    from latentbold.behavior.estimation.starts import choose_starts, deciding

    sample = inputs.of(deciding(list(inputs.events))).sample(coding)
    verify(sample)
    coding, notes = choose_starts(sample, inputs.method, work.threads)
    work.notes(Note(f"Fit {inputs.setup.name}: {text}") for text in notes)
    return Starts(coding=coding)


def _origins(work: Work, inputs: FitInputs, coding: Coding) -> Origins:
    from latentbold.behavior.data.origins import origins

    return Origins(inputs=origins(inputs.sample(coding)))


def _assumed(fits: list[str], surveys: list[TrialSurvey]) -> list[Note]:
    """Word each assumption once, however many fits it applies to."""
    whose: dict[str, list[str]] = {}
    for name, found in zip(fits, surveys, strict=True):
        for text in found.assumptions:
            whose.setdefault(text, []).append(name)
    return [
        Note(f"{'Behaviour' if names == fits else listing(names, 4)}: {text}")
        for text, names in whose.items()
    ]


def _fit_each(store: Store, inputs: FitInputs, coding: Coding) -> SavedFit:
    def fit_due(due: list[tuple[Work, tuple[FitInputs, Coding]]]) -> list[SavedFit]:
        works = {name: work for work, (own, _) in due for name in own.events}
        files = _fit(works, inputs.of(list(works)), coding).files
        return [SavedFit(coding=coding, files={name: files[name]}) for name in works]

    everyone, files = list(inputs.events), dict[str, Path]()
    for start in range(0, len(everyone), _AT_ONCE):
        batch = everyone[start : start + _AT_ONCE]
        jobs = {SavedFit.key(inputs.setup.name, who): (inputs.of([who]), coding) for who in batch}
        for saved in store.make_together(jobs, fit_due):
            files |= saved.files
    return SavedFit(coding=coding, files=files)


def _fit_together(work: Work, inputs: FitInputs, coding: Coding) -> SavedFit:
    return _fit(dict.fromkeys(inputs.events, work), inputs, coding)


def _fit(works: dict[str, Work], inputs: FitInputs, coding: Coding) -> SavedFit:
    """Fit these participants, and write each one's share through their work."""
    from latentbold.behavior.data.verification import verify
    from latentbold.behavior.estimation.result import fit_sample

    name, method, sample = inputs.setup.name, inputs.method, inputs.sample(coding)
    first = works[sample.participants[0]]
    log.info("Fitting %s (%s) to %d participant(s)", name, method, len(works))
    verify(sample)
    fit = fit_sample(sample, method, inputs.groups, inputs.seed, first.threads)
    if len(works) >= LEAST_FOR_A_PRIOR and fit.idle:  # one participant's may be idle by chance
        first.note(
            f"Fit {name}: no choice probability depends on {listing(fit.idle)}, so the estimates "
            "mean nothing. Look at the model, or hold it with `set`.",
            warn=True,
        )
    shares = fit.split().items()
    files = {who: works[who].file(fit_file(name, method, who), fit_bytes(s)) for who, s in shares}
    return SavedFit(coding=coding, files=files, population=fit.population.to_dict("records"))
