"""Find the plan's mistakes before any step runs.

Designs and group tests rest on the behavioural fits, which can take long. But the names that a fit
will give are known from its model, so all that needs only those names is checked at once.
"""

import logging
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.behavior.data.setup import Setup
from latentbold.behavior.latents import with_stand_ins
from latentbold.core.errors import InputError, blame, for_each, unknown
from latentbold.core.settings import Kind
from latentbold.dataset import Dataset
from latentbold.geometry.maps import read_geometry
from latentbold.regressors import absences
from latentbold.regressors.confounds import is_pattern, matching
from latentbold.stages.analysis import IMAGING, Analysis, Command
from latentbold.stages.fits import setup_of
from latentbold.stages.group_checks import check_planned
from latentbold.store.description import Description
from latentbold.store.designs import DesignReview
from latentbold.store.folder import Store
from latentbold.tables.columns import column, find_column
from latentbold.tables.syntax import fold

log = logging.getLogger("latentbold")


def refuse_mistakes(analysis: Analysis[Any]) -> None:
    """Raise them all as one error. A plan that OUT has already finished is not checked twice."""
    plan, out = analysis.plan, analysis.store.out
    if not plan.behavior:  # then the steps that check the plan are the first anyway
        return
    held = Description.find(out)
    if held and held.finished and (held.input, held.plan) == (analysis.subject, plan.resolved(out)):
        return
    setups = dict(zip(plan.behavior, for_each(partial(setup_of, plan), plan.behavior), strict=True))
    names = _Names(analysis, setups)
    checks: list[Callable[[], None]] = [partial(names.summary, name) for name in plan.summary]
    if analysis.command in IMAGING:
        checks += [partial(f, name) for f in (names.glm, names.sweep) for name in plan.glm]
    if analysis.command in (Command.CHECK, Command.GROUP) and analysis.is_group:
        checks.append(names.group_level)
    for_each(lambda check: check(), checks)


class _Names:
    """Checks each name against the data and the models. It need only hold for one participant."""

    def __init__(self, analysis: Analysis[Any], setups: dict[str, Setup]) -> None:
        self.analysis, self.plan, self.setups = analysis, analysis.plan, setups
        self._events = cache(analysis.source.events)

    def summary(self, name: str) -> None:
        summary = self.plan.summary[name]
        selecting = [*summary.where, *(summary.minus or ()), *summary.by]

        def check(participant: str) -> None:
            table = self._table(participant, self.plan.behavior, summary.averaged)
            is_column = find_column(table, summary.value) or len(summary.averaged) == 1
            for each in [
                *(summary.averaged[:1] if is_column else summary.averaged[1:]),
                *selecting,
            ]:
                column(table, each)

        with blame(f"summary.{name}"):
            self._for_anyone(check)

    def glm(self, name: str) -> None:
        glm, dataset = self.plan.glm[name], self.analysis.source
        used = [each for each in glm.named(Kind.COLUMN) if each != "trial_type"]
        rivals = [rival for own in self.plan.controlled(name).values() for rival in own]

        def columns(participant: str) -> None:
            table = self._table(participant, glm.behavior, used)
            absences.require_columns(table, used, has_latents=bool(glm.behavior))
            with blame("a hypothesis's rivals"):
                absences.require_columns(table, rivals, has_latents=bool(glm.behavior))

        def confound(wanted: str, participant: str) -> None:
            tables = [run.read_confounds() for run in dataset.runs(participant)]
            if not any(matching(table, wanted) for table in tables) and is_pattern(wanted):
                missing = absences.absent_confound(wanted, list(tables[0]))
                raise InputError(missing.message.removeprefix(": "))

        with blame(f"glm.{name}"):
            self._for_anyone(columns)
            for wanted in glm.confounds:
                self._for_anyone(partial(confound, wanted))
        everyone = dataset.participants
        absences.refuse_universal(
            name,
            [absences.absent_rows(glm, self._events(everyone[0]))],
            lambda absence: any(absence.may_be_in(self._events(who)) for who in everyone),
        )

    def sweep(self, name: str) -> None:
        glm = self.plan.glm[name]
        for key, values in glm.sweep.items():
            fits, parameter = glm.swept(key)
            with blame(f"glm.{name}.sweep"):
                for setup in (self.setups[fit] for fit in fits):
                    if (meant := setup.parameter_meant(parameter)) is None:
                        raise unknown("parameter", parameter, setup.model.parameters, setup.label)
                    for value in values:
                        setup.check_value(meant, value)

    def group_level(self) -> None:
        """Check the covariates' names, and run the group checks that need no fitted value."""
        plan, dataset = self.plan, self.analysis.source
        has_table = (dataset.root / "participants.tsv").exists()
        given = dataset.participant_table if has_table else pd.DataFrame(columns=["participant_id"])
        has_rules = plan.exclusions.needs_motion or plan.exclusions.counts_missed
        may_exclude = has_rules or plan.exclusions.min_runs > 1
        tests = {}
        for name, test in plan.group.items():
            own = [each for each in test.named(Kind.COVARIATE) if not find_column(given, each)]
            computed = [each for each in own if not (test.studies and fold(each) == "study")]
            if not test.studies:  # otherwise a covariate may be the other study's alone
                for each in computed:
                    self._require_computed(each, given, f"group.{name}")
            if not (computed or may_exclude or test.mask in plan.conjunction):
                tests[name] = test
        whole = len(tests) == len(plan.group)
        keys = {
            "group": tests,
            "hypothesis": [each for each in plan.hypothesis if each.group in (None, *tests)],
            "conjunction": plan.conjunction if whole else {},
        }
        if not may_exclude or _share_a_grid(dataset):
            _rehearse(replace(self.analysis, plan=plan.model_copy(update=keys)))

    def _require_computed(self, covariate: str, given: pd.DataFrame, where: str) -> None:
        """Refuse a covariate that no fit or summary will give. The data name a split's levels."""
        exact, split = list(self.plan.summary), [n for n, s in self.plan.summary.items() if s.by]
        for fit, setup in self.setups.items():
            exact += [f"{fit}.{parameter}" for parameter in setup.fitted]
            split += [f"{fit}.{parameter}" for parameter in setup.split]
        is_level = any(fold(covariate).startswith(f"{fold(name)}_") for name in split)
        if fold(covariate) not in map(fold, exact) and not is_level:
            raise unknown("covariate", covariate, [*given.columns, *exact], where)

    def _table(self, participant: str, fits: Iterable[str], used: list[str]) -> pd.DataFrame:
        latents = {fit: self.setups[fit].model.outputs for fit in fits}
        return with_stand_ins(self._events(participant), latents, self.plan.columns, used)

    def _for_anyone(self, check: Callable[[str], None]) -> None:
        """Raise the first participant's error if everyone has one."""
        problems = []
        for participant in self.analysis.source.participants:
            try:
                return check(participant)
            except InputError as problem:
                problems.append(problem)
        raise problems[0]


def _share_a_grid(dataset: Dataset) -> bool:
    first, *others = (read_geometry(dataset.runs(who)[0].bold) for who in dataset.participants)
    return all(map(first.matches, others))


def _rehearse(analysis: Analysis[Dataset]) -> None:
    """Run the group checks in a scratch folder. Their notes wait for the real step."""
    was_disabled, log.disabled = log.disabled, True
    try:
        with tempfile.TemporaryDirectory() as scratch:
            trial = replace(analysis, store=Store(Path(scratch)))
            check_planned(trial, DesignReview(remaining=analysis.participants), None)
    finally:
        log.disabled = was_disabled
