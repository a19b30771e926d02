"""The products of the checks of saved fits, and of the tests of their parameters."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd

from latentbold import behavior
from latentbold.behavior.data.coding import Coding
from latentbold.behavior.estimation.questions import people_of
from latentbold.behavior.settings import ParameterTest
from latentbold.core.errors import blame
from latentbold.store.fit_inputs import FitInputs
from latentbold.store.fits import SavedFit, read_fit
from latentbold.store.products import OutFile, Product, Tables
from latentbold.store.records import Work

log = logging.getLogger("latentbold")
Fitted = list[tuple[FitInputs, SavedFit]]


class ParameterTests(Product):
    """The table of the plan's parameter tests."""

    KIND = "parameter tests"
    parameter_tests: OutFile


def cross_validation(
    work: Work, fitted: Fitted, by: Literal["runs", "trials", "participants"]
) -> Tables:
    """Write cross_validation.tsv."""
    scores = {}
    for fit in restored(work, fitted, "cross-validation", simulates=False):
        parts: list[Any] = []
        if by == "participants" or len(fit.parameters) > 1:
            parts.append(behavior.cross_validate(fit, work.threads))
        if by != "participants":
            parts.append(behavior.held_out(fit, by, work.threads))
        scores[fit.name] = pd.concat(parts, axis="columns").reset_index()
    return work.tables({"cross_validation.tsv": stacked(scores)})


def recovery(work: Work, fitted: Fitted, studies: int) -> Tables:
    """Write recovery.tsv and recovery_values.tsv."""
    fits = restored(work, fitted, "recovery")
    found = {fit.name: behavior.recover(fit, studies, work.threads) for fit in fits}
    summary = stacked({name: one.summary for name, one in found.items()})
    values = stacked({name: one.values for name, one in found.items()})
    return work.tables({"recovery.tsv": summary, "recovery_values.tsv": values})


def confusion(work: Work, fitted: Fitted, studies: int) -> Tables:
    """Write confusion.tsv."""
    fits = restored(work, fitted, "confusion")
    table = behavior.confusion(*fits, studies=studies, threads=work.threads)
    return work.tables({"confusion.tsv": table})


def parameter_tests(
    work: Work,
    tests: dict[str, tuple[ParameterTest, FitInputs, Coding, pd.DataFrame]],
    statuses: dict[str, tuple[str, str | None]],
) -> ParameterTests:
    """Write parameter_tests.tsv, and the values that its figures show."""
    from latentbold.behavior.estimation.testing import answer

    tables, values = [], {}
    for name, (test, inputs, coding, participants) in tests.items():
        log.info("Testing parameters: %s", name)
        with blame(f"parameter_test.{name}"):
            people = people_of(test, participants, sorted(inputs.events))
            found = answer(inputs.sample(coding), test, people, inputs.seed, work.threads)
        table = stacked({test.fit: found.table})
        table[["status", "status_reason"]] = statuses[name]
        tables.append(table)
        values[name] = found.values
        if people.may_be_groups:
            text = f"{test.by} is taken as a score, with a slope. If its numbers stand for groups"
            work.note(f"Parameter test {name}: {text}, list them in `levels`.", True)
        if not found.table["converged"].all():
            text = "the population's fit did not settle, so its p values are rough"
            work.note(f"Parameter test {name}: {text}. Try a model with fewer parameters.", True)
    work.table("parameter_test_values.tsv", stacked(values, "test"))
    every = stacked(dict(zip(tests, tables, strict=True)), "test")
    return ParameterTests(parameter_tests=work.table("parameter_tests.tsv", every))


def restored(work: Work, fitted: Fitted, check: str, simulates: bool = True) -> list[Any]:
    """Put saved fits together again, as `behavior.fit` would return them."""
    from latentbold.behavior.estimation.result import Fit, joined_estimates

    log.info("Checking the fits: %s", check)
    fits = []
    for inputs, saved in fitted:
        name, sample = inputs.setup.name, inputs.sample(saved.coding)
        shares = {who: read_fit(path) for who, path in saved.files.items()}
        estimates = joined_estimates(shares, sample, saved.population)
        fits.append(Fit(sample, inputs.method, inputs.groups, inputs.seed, estimates))
        if simulates and sample.infers_payoffs:
            work.note(
                f"Simulations from {name} infer what options that were not chosen would have paid. "
                f"Name the task's own schedule in behavior.{name}.payoffs to use that instead."
            )
    return fits


def stacked(tables: Mapping[str, pd.DataFrame], key: str = "fit") -> pd.DataFrame:
    """Put tables end to end, after a column of their names."""
    return pd.concat(tables, names=[key]).reset_index(level=0)
