"""The behavioural stage: fit the plan's models, tabulate them, and hand out their latents.

This module decides what is out of date. Only then does it import the siblings that load numba.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.behavior.data.coding import Coding, survey
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.estimation.groups import require_priors
from latentbold.core.errors import for_each, listing
from latentbold.dataset.behavior_store import Stored, stored_name
from latentbold.stages.analysis import Analysis
from latentbold.stages.behavior import checks, summaries, tables
from latentbold.stages.behavior.study import Study

_OPEN_STEPS = 100  # each holds a file descriptor


def fit(analysis: Analysis, participants: Sequence[str], threads: int) -> None:
    """Validate everyone's trials, then bring the fits up to date.

    Pooled and hierarchical fits use all whom the plan includes; individual ones, `participants`.
    """
    study = Study(analysis)
    checks.validate(study)
    for_each(lambda name: _survey(study, name), analysis.plan.behavior)
    for name, section in analysis.plan.behavior.items():
        if section.method == "hierarchical":
            require_priors(study.everyone, study.groups(name), f"behavior.{name}")
    _announce(study)
    for name, section in analysis.plan.behavior.items():
        coding = study.coding(name)
        if section.method == "individual":
            _fit_each(study, name, coding, sorted(participants), threads)
        else:
            _fit_together(study, name, coding, threads)


def summarize(analysis: Analysis, participants: Sequence[str], threads: int) -> None:
    """Write the tables of the fits, the summaries, the checks and the study's own tests."""
    study, chosen = Study(analysis), list(participants)
    checks.validate(study)
    summaries.write(study, chosen)
    scores = checks.write(study, chosen, threads)
    if analysis.plan.behavior:
        tables.write(study, chosen, scores)


def latents_file(analysis: Analysis, participant: str, fit: str) -> Path:
    """Return the file behind a participant's latents: a cheap input for a step that uses them."""
    return analysis.results.root / stored_name(analysis.plan, participant, fit)


def latents(
    analysis: Analysis,
    participant: str,
    fit: str,
    overrides: Mapping[str, float] | None = None,
    events: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return a fit's latents and `missed`, with the index of the participant's events.

    Parameters
    ----------
    overrides
        Parameter values to use in place of the estimates.
    events
        The participant's events, if they have been read already.
    """
    events = analysis.behavior.events(participant) if events is None else events
    stored = Stored.read(latents_file(analysis, participant, fit))
    if overrides:
        from latentbold.behavior.data.sample import Sample

        study = Study(analysis)
        settings = study.settings(fit)
        sample = Sample({participant: Trials(events, settings)}, settings, study.coding(fit))
        table = sample.latents(participant, stored.facts["parameters"], overrides)
        stored = Stored(stored.facts, table, stored.of_row)
    return stored.by_row(events.index)


def _survey(study: Study, name: str) -> None:
    """Check everyone's trials and find what they share, once for all participants' jobs."""
    inputs: dict[str, Any] = {
        "how": study.recipe(name),
        "events": [*map(study.content, study.everyone)],
    }
    with study.results.step(f"behavior survey {name}", **inputs) as step:
        if not step.current:
            trials = study.trials(name, study.everyone)
            coding = survey(list(trials.values()), study.settings(name))
            step.facts.update(coding=asdict(coding), notes=_decisions(trials, coding))


def _announce(study: Study) -> None:
    """Note each decision once, however many fits it applies to."""
    fits: dict[str, list[str]] = {}
    for name in study.plan.behavior:
        for text in study.survey(name)["notes"]:
            fits.setdefault(text, []).append(name)
    with study.results.step("behavior notes", fits=fits) as step:
        for text, names in () if step.current else fits.items():
            whose = "Behaviour" if len(names) == len(study.plan.behavior) else listing(names, 4)
            step.note(f"{whose}: {text}")


def _decisions(trials: Mapping[str, Trials], coding: Coding) -> list[str]:
    """Say what was assumed about the trials, and which of them are not scored or teach nothing."""
    every = list(trials.values())
    counts = {
        "trials were missed, and add nothing to the likelihood": sum(t.missed.sum() for t in every),
        "trials have no row that `where` selects, and are not modelled": sum(
            t.rows.left_out for t in every
        ),
        "trials were forced: they teach, and add nothing to the likelihood": sum(
            t.forced.sum() for t in every
        ),
    }
    for role, kind in every[0].settings.model.inputs.items():
        hidden = sum((~t.present(role) & t.present("choice")).sum() for t in every)
        counts[f"answered trials have no {role}, and teach nothing about it"] = (
            hidden * kind.optional
        )
    notes = [f"the options are {listing(coding.levels['choice'])}."]
    notes += [f"{count} {what}." for what, count in counts.items() if count]
    notes += [
        f"{role} spans about {spread:g}; bounds and priors in its units are scaled to match."
        for role, spread in coding.spread.items()
        if spread != 1
    ]
    return notes


def _fit_each(study: Study, name: str, coding: Coding, chosen: list[str], threads: int) -> None:
    how = study.recipe(name)
    for start in range(0, len(chosen), _OPEN_STEPS):
        with ExitStack() as stack:
            steps = {
                who: stack.enter_context(
                    study.results.step(
                        f"behavior fit {name}",
                        who,
                        how=how,
                        coding=coding,
                        events=study.content(who),
                    )
                )
                for who in chosen[start : start + _OPEN_STEPS]
            }
            if stale := {who: step for who, step in steps.items() if not step.current}:
                from latentbold.stages.behavior import fitting

                fitting.run(study, name, stale, threads)


def _fit_together(study: Study, name: str, coding: Coding, threads: int) -> None:
    inputs: dict[str, Any] = {
        "how": study.recipe(name),
        "coding": coding,
        "events": [*map(study.content, study.everyone)],
        "groups": study.groups(name),
        "seed": study.analysis.seed,
    }
    with study.results.step(f"behavior fit {name}", **inputs) as step:
        if not step.current:
            from latentbold.stages.behavior import fitting

            fitting.run(study, name, dict.fromkeys(study.everyone, step), threads)
