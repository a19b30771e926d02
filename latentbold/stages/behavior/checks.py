"""Run the checks that [behavior_checks] asks for, each as a step of its own."""

import logging
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold import behavior
from latentbold.behavior.data.rows import TrialRows
from latentbold.core.errors import InputError, unknown
from latentbold.dataset import Step
from latentbold.stages.behavior.study import Study

log = logging.getLogger("latentbold")

_TEMPLATES = "latentbold.bids_templates"


def validate(study: Study) -> None:
    """Refuse, before any fit, a check that cannot be run."""
    checks, fits = study.plan.behavior_checks, study.plan.behavior
    for key in ("signature", "study_tests"):
        if template := getattr(checks, key):
            folders = resources.files(_TEMPLATES).iterdir()
            known = sorted(one.name for one in folders if (one / "signatures.py").is_file())
            if template not in known:
                raise unknown("template", template, known, f"behavior_checks.{key}")
    rivals = checks.fits("confusion", fits)
    if rivals and (len(rivals) < 2 or len({fits[name].method for name in rivals}) > 1):
        raise InputError("behavior_checks.confusion: list two or more fits that share one method.")


def _template(name: str) -> Any:
    return import_module(f"{_TEMPLATES}.{name}.signatures")


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["fit"]).reset_index(level=0)


def write(study: Study, participants: list[str], threads: int) -> Path | None:
    """Bring the checks up to date, and return the cross-validation table if there is one."""
    checks = study.plan.behavior_checks

    @cache
    def restored(name: str) -> Any:
        from latentbold.stages.behavior.fitting import restore

        return restore(study, name, participants)

    def cross_validation(fits: list[Any]) -> dict[str, pd.DataFrame]:
        scores = {fit.name: behavior.cross_validate(fit, threads).reset_index() for fit in fits}
        return {"cross_validation.tsv": _stacked(scores)}

    def recovery(fits: list[Any]) -> dict[str, pd.DataFrame]:
        found = {fit.name: behavior.recover(fit, checks.studies, threads) for fit in fits}
        return {
            "recovery.tsv": _stacked({name: one.summary for name, one in found.items()}),
            "recovery_values.tsv": _stacked({name: one.values for name, one in found.items()}),
        }

    def confusion(fits: list[Any]) -> dict[str, pd.DataFrame]:
        return {"confusion.tsv": behavior.confusion(*fits, studies=checks.studies, threads=threads)}

    def predictive(fits: list[Any]) -> dict[str, pd.DataFrame]:
        signature = (
            _template(checks.signature).signature if checks.signature else behavior.choice_signature
        )
        found = {
            fit.name: behavior.predictive_check(fit, signature, checks.simulations) for fit in fits
        }
        return {"predictive.tsv": _stacked(found)}

    work: list[tuple[Callable[[list[Any]], dict[str, pd.DataFrame]], Any]] = [
        (cross_validation, None),
        (recovery, checks.studies),
        (confusion, checks.studies),
        (predictive, [checks.signature, checks.simulations]),
    ]
    for check, options in work:
        if names := checks.fits(check.__name__, study.plan.behavior):
            fits = {name: [study.recipe(name), study.files(name, participants)] for name in names}
            events = [*map(study.content, study.everyone)]
            inputs = {"fits": fits, "events": events, "options": options, "seed": study.plan.seed}
            with study.results.step(f"behavior check {check.__name__}", **inputs) as step:
                if not step.current:
                    log.info("Checking the fits: %s", check.__name__.replace("_", "-"))
                    for file, table in check([*map(restored, names)]).items():
                        step.table(file, table)
                    for name in names if check is not cross_validation else ():
                        _note_payoffs(study, name, step)
    if checks.study_tests:
        _study_tests(study, participants, checks.study_tests)
    scored = checks.fits("cross_validation", study.plan.behavior)
    return study.results.root / "cross_validation.tsv" if scored else None


def _note_payoffs(study: Study, name: str, step: Step) -> None:
    settings = study.settings(name)
    outcome = settings.model.inputs.get("outcome")
    if outcome and outcome.causes == ("choice",) and not settings.payoffs:
        step.note(
            f"Simulations from {name} infer what options that were not chosen would have paid. "
            f"Name the task's own schedule in behavior.{name}.payoffs to use that instead."
        )


def _study_tests(study: Study, participants: list[str], template: str) -> None:
    how = [template, study.plan.columns, study.plan.data.trial, study.plan.seed]
    events = [*map(study.content, participants)]
    with study.results.step("behavior study tests", how=how, events=events) as step:
        if not step.current:
            trials = {who: TrialRows(study.events(who)).table() for who in participants}
            step.table("study_tests.tsv", _template(template).tests(trials, study.plan.seed))
