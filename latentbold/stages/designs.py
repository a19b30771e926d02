"""Apply the exclusion rules to a participant, and build and export their designs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold.core.errors import Note, blame, for_each
from latentbold.dataset import Dataset
from latentbold.dataset.run import run_names
from latentbold.dataset.sources import EventSource, RunSource, require_one_grid
from latentbold.plan import Plan
from latentbold.plan.first_level import Variant
from latentbold.regressors import exclusions
from latentbold.regressors.missed import missed_trials
from latentbold.regressors.settings import DesignSpec, Exclusions
from latentbold.stages.analysis import Analysis
from latentbold.stages.fits import setup_of
from latentbold.store.design_inputs import DesignInputs, FitLatents
from latentbold.store.designs import (
    Exported,
    Matrices,
    ParticipantDesigns,
    SavedDesign,
    Screening,
    matrix_text,
)
from latentbold.store.fits import Fits
from latentbold.store.names import participant_stem, variant_stem
from latentbold.store.records import Work
from latentbold.store.rivals import SavedRivals, save_rivals


def build(analysis: Analysis[Dataset], participant: str, fits: Fits | None) -> ParticipantDesigns:
    """Apply the exclusion rules, then write and check each of a participant's designs."""
    plan, store, rules = analysis.plan, analysis.store, analysis.plan.exclusions
    runs = [RunSource(run) for run in analysis.source.runs(participant)]
    events, missed = EventSource.of(analysis.source, participant), None
    if rules.counts_missed:
        name = rules.behavior or next(iter(plan.behavior), None)
        missed = events, plan.columns, fits.files(participant)[name] if fits and name else None
    screening = store.make(Screening.key("", participant), _screen, rules, runs, missed)
    runs = [each for each in runs if each.run.number in screening.kept]
    require_one_grid(runs)
    if runs and any(glm.smoothing_fwhm for glm in plan.glm.values()):
        runs[0].geometry.require_smoothable()
    designs: dict[str, SavedDesign] = {}
    rivals: dict[str, SavedRivals] = {}

    def make(variant: Variant) -> None:
        inputs = _inputs(plan, variant, runs, events, fits)
        designs[str(variant)] = store.make(
            SavedDesign.key(str(variant), participant), _save, inputs
        )
        if variant.parameter is None and inputs.spec.modulator_regressors():
            origins = fits.origins if fits else {}
            models = {name: (setup_of(plan, name), origins[name]) for name in inputs.latents}
            key, named = SavedRivals.key(variant.glm, participant), plan.controlled(variant.glm)
            rivals[variant.glm] = store.make(key, save_rivals, inputs, models, named)

    if runs:  # the GLMs come first, or their faults would be told again for each swept value
        for_each(make, (variant for variant in plan.variants if not variant.parameter))
        for_each(make, (variant for variant in plan.variants if variant.parameter))
    return ParticipantDesigns(
        participant=participant, screening=screening, designs=designs, rivals=rivals
    )


def export(
    analysis: Analysis[Dataset], participant: str, designs: ParticipantDesigns, fits: Fits | None
) -> Exported:
    """Write, for each GLM and run, three-column files, a conditions file and the confounds."""
    kept = designs.screening.kept
    runs = [RunSource(run) for run in analysis.source.runs(participant) if run.number in kept]
    events = EventSource.of(analysis.source, participant)
    for name in analysis.plan.glm if runs else ():
        inputs = _inputs(analysis.plan, Variant(name), runs, events, fits)
        key = Exported.key(name, participant)
        with blame(f"glm.{name}"):
            analysis.store.make(key, _export, inputs, designs.designs[name].matrices)
    return Exported()


def _inputs(
    plan: Plan, variant: Variant, runs: list[RunSource], events: EventSource, fits: Fits | None
) -> DesignInputs:
    glm, saved = plan.glm[variant.glm], fits.fits if fits else {}
    latents = {name: FitLatents(saved[name].files[events.participant]) for name in glm.behavior}
    if variant.parameter is not None and variant.value is not None:
        swept, parameter = glm.swept(variant.parameter)
        for name in swept:
            values = {parameter: variant.value}
            latents[name] = replace(
                latents[name], swept=(setup_of(plan, name), saved[name].coding, values)
            )
    return DesignInputs(variant, glm.part(DesignSpec), runs, events, plan.columns, latents)


def _screen(
    work: Work,
    rules: Exclusions,
    sources: list[RunSource],
    trials: tuple[EventSource, dict[str, str], Path | None] | None,
) -> Screening:
    """`trials` are the events, their derived columns and a fit, if a rule counts missed trials."""
    runs, missed = [each.run for each in sources], {}
    if trials:
        events, fit = trials[0].read(), trials[2]
        missed = missed_trials(events, FitLatents(fit).read(events) if fit else None, rules)
    motion = {
        each.run.number: exclusions.displacement(each.confounds(rules.needs_motion), rules)
        for each in sources
    }
    kept, broken = exclusions.apply_rules(rules, motion, missed)
    names = {run.number: run.name for run in runs}
    for run, rule, value, limit in broken:
        work.note(
            f"{runs[0].participant if run is None else names[run]} is left out of the imaging "
            f"analysis by the rule {rule}: {value:.3g} against a limit of {limit:g}.",
            warn=True,
        )
    work.notes(Note(text, warn=True) for each in sources for text in each.warnings)
    tables = [
        pd.DataFrame({"run": run, "volume": np.arange(len(fd)) + 1, exclusions.FD: fd})
        for run, fd in motion.items()
        if len(fd)
    ]
    name = f"{participant_stem(runs, space=False)}_motion.tsv"
    file = work.table(name, pd.concat(tables)) if tables else None
    return Screening(kept=kept, broken=broken, motion=file)


def _save(work: Work, inputs: DesignInputs) -> SavedDesign:
    variant, who, runs = inputs.variant, inputs.events.participant, [s.run for s in inputs.runs]
    with blame(f"{who}, GLM {variant}"):
        design = inputs.design
    for contrast, reason in design.lacking.items():
        work.note(f"{who} has no map for {variant}.{contrast}: {reason}", warn=True)
    tables = dict(zip((variant_stem(variant, run) for run in runs), design.matrices, strict=True))
    if design.is_stacked:
        tables = {variant_stem(variant, runs, space=False): design.stacked}
    matrices = Matrices(
        files=[
            work.file(f"{name}_design.tsv", matrix_text(table)) for name, table in tables.items()
        ],
        task=design.task,
        runs=list(design.runs),
        columns=[list(matrix.columns) for matrix in design.matrices],
    )
    spreads = {name: design.modulator_sd(name) for name in design.contrasts}
    saved = SavedDesign(matrices=matrices, contrasts=design.contrasts, modulator_sd=spreads)
    if variant.parameter:
        return saved
    routine = []
    for note, numbers in design.run_notes.items():
        if note.warn or len(numbers) < len(runs):
            about = run_names([run for run in runs if run.number in numbers])
            work.note(f"{about} (GLM {variant}): {note.text}", note.warn)
        else:
            routine.append(note.text)
    work.notes(Note(f"{who} (GLM {variant}): {text}") for text in design.notes())
    checks = {"vifs": design.vifs(), "absences": design.absences(), "routine": routine}
    return saved.model_copy(update=checks)


def _export(work: Work, inputs: DesignInputs, matrices: Matrices) -> Exported:
    """`matrices` is an input so that the export is removed when they change."""
    from latentbold.regressors.export import export_run

    design, notes = inputs.design, list[Note]()
    for index, each in enumerate(inputs.runs):
        for ending, content in export_run(design, index, notes):
            work.file(f"export/{variant_stem(inputs.variant, each.run)}_{ending}", content)
    work.notes(notes)
    return Exported()
