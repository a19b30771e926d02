"""Check a plan against a dataset before any model is fitted.

Designs and group tests rest on the behavioural fits. But the names that a fit will give are known
from its model, so all that needs only those names can be checked at once.
"""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import Any

import pandas as pd

from latentbold.behavior.data.setup import Setup
from latentbold.behavior.estimation.questions import check_parameters, people_of, require_steady
from latentbold.behavior.latents import with_constants, with_stand_ins
from latentbold.core.errors import InputError, blame, unknown
from latentbold.core.settings import Kind
from latentbold.geometry.maps import read_geometry
from latentbold.group.covariates import STUDY, effect_weights
from latentbold.group.settings import GroupTest
from latentbold.plan import Plan
from latentbold.regressors import absences
from latentbold.regressors.confounds import is_pattern, matching
from latentbold.tables.columns import column, find_column, numbers
from latentbold.tables.syntax import fold


class Proofreader:
    """Checks each name against the data and the models. It need only hold for one participant.

    `source` is a `Dataset` or, where only behaviour is checked, a `TrialsTable`.
    """

    def __init__(self, plan: Plan, source: Any, setups: dict[str, Setup]) -> None:
        self.plan, self.source, self.setups = plan, source, setups
        self._events = cache(source.events)
        self._confounds = cache(lambda who: [run.read_confounds() for run in source.runs(who)])

    def summary(self, name: str) -> None:
        """Check a summary's columns and selections."""
        summary = self.plan.summary[name]
        selections = [summary.where, summary.minus or {}]
        taken = {*self.plan.columns, *(n for s in self.setups.values() for n in s.model.outputs)}
        given = [name for name in self._given if fold(name) not in map(fold, taken)]
        constants = [*given, *self._parameters(self.plan.columns_named)]

        def check(participant: str) -> None:
            table = self._table(participant, self.plan.behavior, summary.averaged, constants)
            whole, *in_arithmetic = summary.averaged
            values = [whole] if find_column(table, whole) or not in_arithmetic else in_arithmetic
            for each in [*values, *summary.by, *(key for where in selections for key in where)]:
                column(table, each)
            events = self._events(participant)
            for where in selections:
                if not absences.may_match(events, [where]):
                    raise InputError(absences.no_row(events, [where]))

        with blame(f"summary.{name}"):
            self._for_anyone(check)

    def parameter_test(self, name: str) -> None:
        """Check a test's parameters, and its design."""
        test = self.plan.parameter_test[name]
        with blame(f"parameter_test.{name}"):
            check_parameters(test, self.setups[test.fit], None)
            if not all(find_column(self._given, each) for each in [*test.columns, *test.where]):
                for participant in self.source.participants:
                    require_steady(test, self._events(participant))
            people_of(test, self._given, self.source.participants)

    def conditions(self) -> None:
        """Check the columns by which a predictive check takes responses apart."""
        with blame("behavior_checks.conditions"):
            for name in self.plan.behavior_checks.conditions:
                column(self._events(self.source.participants[0]), name)

    def glm(self, name: str) -> None:
        """Check a GLM's columns, selections and confounds, and the rivals of its modulators."""
        glm, dataset = self.plan.glm[name], self.source
        used = [each for each in glm.named(Kind.COLUMN) if each != "trial_type"]
        rivals = [rival for own in self.plan.controlled(name).values() for rival in own]

        def columns(participant: str) -> None:
            table = self._table(participant, glm.behavior, used)
            absences.require_columns(table, used, has_latents=bool(glm.behavior))
            _refuse_text(table, glm.numeric_columns())
            with blame("a hypothesis's rivals"):
                absences.require_columns(table, rivals, has_latents=bool(glm.behavior))
                _refuse_text(table, rivals)

        def confound(wanted: str, participant: str) -> None:
            tables = self._confounds(participant)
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
        """Check the parameters and values of a GLM's sweep."""
        glm = self.plan.glm[name]
        for key, values in glm.sweep.items():
            fits, parameter = glm.swept(key)
            with blame(f"glm.{name}.sweep"):
                for setup in (self.setups[fit] for fit in fits):
                    if (meant := setup.parameter_meant(parameter)) is None:
                        raise unknown("parameter", parameter, setup.model.parameters, setup.label)
                    for value in values:
                        setup.check_value(meant, value)

    def group_test(self, name: str) -> None:
        """Check the names of a test's covariates, and of its design's columns."""
        test = self.plan.group[name]
        if not test.studies:  # otherwise a covariate may be the other study's alone
            for covariate in self._computed(test):
                self._require_computed(covariate, f"group.{name}")
        if test.design and self._computed(test):
            with blame(f"group.{name}.effect"):
                effect_weights(test)

    def decidable_part(self) -> Plan | None:
        """Cut the group level down to what rests neither on fitted values nor on exclusions."""
        plan, rules = self.plan, self.plan.exclusions
        if rules.needs_motion or rules.counts_missed or rules.min_runs > 1:
            images = (self.source.runs(who)[0].bold for who in self.source.participants)
            first, *others = map(read_geometry, images)
            regions_alone = plan.model_copy(
                update={"group": {}, "hypothesis": [], "conjunction": {}}
            )
            return regions_alone if all(map(first.matches, others)) else None
        tests = {
            name: test
            for name, test in plan.group.items()
            if not self._computed(test) and test.mask not in plan.conjunction
        }
        keys = {
            "group": tests,
            "hypothesis": [each for each in plan.hypothesis if each.group in (None, *tests)],
            "conjunction": plan.conjunction if len(tests) == len(plan.group) else {},
        }
        return plan.model_copy(update=keys)

    @cached_property
    def _given(self) -> pd.DataFrame:
        """The covariates that need no computing."""
        return self.source.described

    def _parameters(self, named: Iterable[str]) -> list[str]:
        """List the fits' parameters, with those of some names that may be a split's levels."""
        found = []
        for fit, setup in self.setups.items():
            own = [name for name in setup.model.parameters if name not in setup.split]
            found += [f"{fit}.{name}" for name in own if name not in setup.model.outputs]
            starts = tuple(fold(f"{fit}.{name}_") for name in setup.split)
            found += [name for name in named if name.startswith(starts)]
        return found

    def _computed(self, test: GroupTest) -> list[str]:
        names = [each for each in test.named(Kind.COVARIATE) if not find_column(self._given, each)]
        return [each for each in names if not (test.studies and fold(each) == STUDY)]

    def _require_computed(self, covariate: str, where: str) -> None:
        """Refuse a covariate that no fit or summary will give. The data name a split's levels."""
        exact, split = list(self.plan.summary), [n for n, s in self.plan.summary.items() if s.by]
        for fit, setup in self.setups.items():
            exact += [f"{fit}.{parameter}" for parameter in setup.fitted]
            split += [f"{fit}.{parameter}" for parameter in setup.split]
        is_level = any(fold(covariate).startswith(f"{fold(name)}_") for name in split)
        if fold(covariate) not in map(fold, exact) and not is_level:
            raise unknown("covariate", covariate, [*self._given.columns, *exact], where)

    def _table(
        self, participant: str, fits: Iterable[str], used: list[str], constants: Iterable[str] = ()
    ) -> pd.DataFrame:
        latents = {fit: self.setups[fit].model.outputs for fit in fits}
        events = with_constants(self._events(participant), dict.fromkeys(constants, float("nan")))
        return with_stand_ins(events, latents, self.plan.columns, used)

    def _for_anyone(self, check: Callable[[str], None]) -> None:
        """Raise the first participant's error if everyone has one."""
        problems = []
        for participant in self.source.participants:
            try:
                return check(participant)
            except InputError as problem:
                problems.append(problem)
        raise problems[0]


def _refuse_text(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Refuse a column that must give numbers and has none. Some rows may hold other things."""
    for name in names:
        cells = column(table, name).dropna()
        if len(cells) and pd.to_numeric(cells, errors="coerce").isna().all():
            numbers(table, name)
