"""Test parameters in a model of the population, not by t tests on participants' estimates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt
from scipy import special

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.data.space import Space
from latentbold.behavior.estimation.hierarchical import fit_population
from latentbold.behavior.estimation.likelihood import Likelihood
from latentbold.behavior.estimation.population import Effect, PopulationModel, regress
from latentbold.behavior.estimation.questions import (
    DesignContrast,
    People,
    check_parameters,
    people_of,
    require_steady,
)
from latentbold.behavior.estimation.result import Fit
from latentbold.behavior.estimation.sampling import first_draws
from latentbold.behavior.estimation.score_test import ScoreTest, score_test
from latentbold.behavior.settings import ParameterQuestion
from latentbold.core.errors import InputError
from latentbold.core.validation import checked, validate
from latentbold.stats.multiplicity import holm
from latentbold.tables.columns import as_text, column


@dataclass(frozen=True)
class ParameterTestResult:
    """The outcome of a parameter test.

    Attributes
    ----------
    table
        One row for each parameter and comparison. `effect` and its 95% interval are in the
        parameter's own units.
    values
        To draw: each participant's estimate of each tested parameter, their value of `by`, and
        the population's median there.
    """

    table: pd.DataFrame
    values: pd.DataFrame


@checked
def parameter_test(
    fit: Fit, participants: pd.DataFrame | None = None, *, threads: PositiveInt = 1, **keys: Any
) -> ParameterTestResult:
    """Test a difference between groups, a slope, two parameters, or a parameter against a value.

    Parameters
    ----------
    participants
        A table with `participant_id`. By default, the trials' own columns are used.
    **keys
        As in a plan's `[parameter_test.*]`, such as ``by="group"``.
    """
    question, sample = validate(ParameterQuestion, keys, "parameter_test"), fit.sample
    if participants is None:
        for one in sample.trials.values():
            require_steady(question, one.rows.events)
        rows = [one.rows.table().iloc[0] for one in sample.trials.values()]
        participants = pd.DataFrame(rows).assign(participant_id=sample.participants)
    labels = as_text(column(participants, "participant_id"))
    if labels.duplicated().any():
        raise InputError(f"`participants` has two rows for {labels[labels.duplicated()].iloc[0]}.")
    people = people_of(question, participants.assign(participant_id=labels), sample.participants)
    return answer(sample, question, people, fit.seed, threads)


def answer(
    sample: Sample, question: ParameterQuestion, people: People, seed: int, threads: int
) -> ParameterTestResult:
    """Fit the population of a test's participants, with every parameter following the design."""
    check_parameters(question, sample.settings, sample.space.free)
    spans = sample.spans[[sample.position[name] for name in people.design.index]]
    likelihood = Likelihood(sample, False, threads)
    start = fit_population(likelihood, spans, seed)
    draws = first_draws(likelihood, spans, start, seed)
    population = regress(likelihood, spans, people.design.to_numpy(float), start, draws, seed)
    return ParameterTestResult(
        _table(population, sample.space, question, people, seed),
        _values(population, sample.space, question, people),
    )


def _table(
    population: PopulationModel,
    space: Space,
    question: ParameterQuestion,
    people: People,
    seed: int,
) -> pd.DataFrame:
    """Test each parameter in each comparison."""
    table = pd.DataFrame(_rows(population, space, question, people, seed))
    table["p_holm"], table["converged"] = holm(table["p"]), population.trusted.all()
    verdicts = np.where(table["p_holm"] <= question.level, "supported", "not supported")
    return table.assign(sign=question.sign, verdict=verdicts if question.sign else None)


def _rows(
    population: PopulationModel,
    space: Space,
    question: ParameterQuestion,
    people: People,
    seed: int,
) -> Iterator[dict[str, Any]]:
    unit = dict(zip(space.free, np.eye(len(space.free)), strict=True))
    tested = {name: unit[name] for name in question.parameters_named or space.free}
    if question.between:
        first, second = question.between
        tested = {f"{first} - {second}": unit[first] - unit[second]}
    for name, weights in tested.items():
        for comparison in people.comparisons:
            null = question.against.get(name)
            label = comparison.name or ("median" if null is None else f"median - {null:g}")
            effect, test = _tested(population, space, weights, comparison, null, seed)
            sizes = _in_units(population, space, weights, comparison, null, effect)
            yield {
                "parameter": name,
                **dict(zip(("effect", "ci_low", "ci_high"), sizes, strict=True)),
                **{"p": test.p(question.sign), "comparison": label, "n": len(people.design)},
                **{"t": test.t, "df": test.dof},
            }


def _tested(
    population: PopulationModel,
    space: Space,
    weights: np.ndarray,
    comparison: DesignContrast,
    null: float | None,
    seed: int,
) -> tuple[Effect, ScoreTest]:
    """Return an effect on the unconstrained scale, and its test.

    A mean is tested by its own error. Where a score test and the interval disagree at .05, the
    interval takes the test's error.
    """
    origin = 0.0
    if null is not None:
        origin = space.unconstrained(np.full(len(weights), null))[weights.argmax()]
    effect = population.effect(comparison.weights, weights)
    is_mean = comparison.weights[0] != 0
    scores = None if is_mean else population.null_scores(comparison.weights, weights)
    if scores is None:
        return effect, ScoreTest((effect.value - origin) / effect.error, effect.dof)
    test = score_test(scores, population.design, comparison.weights, seed)
    low, high = effect.ends
    if (test.p() <= 0.05) == (low < 0 < high):
        t = special.stdtrit(test.dof, test.p() / 2)
        effect = Effect(effect.value, abs(effect.value / t), test.dof)
    return effect, test


def _in_units(
    population: PopulationModel,
    space: Space,
    weights: np.ndarray,
    comparison: DesignContrast,
    null: float | None,
    effect: Effect,
) -> np.ndarray:
    """Give an effect and its interval in the parameter's units.

    A difference is taken between medians on either side of the centre, and a slope at the centre.
    """
    sizes, is_tested = np.append(effect.value, effect.ends), weights != 0
    centre = (comparison.centre @ population.coefficients)[is_tested].mean()

    def natural(points: np.ndarray) -> np.ndarray:
        return space.to_natural(np.outer(points, is_tested), bounded=False)[:, weights.argmax()]

    if null is not None:
        return natural(sizes) - null
    if comparison.is_slope:
        return sizes * np.diff(natural(centre + np.array([-1e-5, 1e-5]))) / 2e-5
    return natural(centre + sizes / 2) - natural(centre - sizes / 2)


def _values(
    population: PopulationModel, space: Space, question: ParameterQuestion, people: People
) -> pd.DataFrame:
    """Estimate each participant under one prior for all, or the picture would prove itself."""
    design, shown = population.design, np.zeros(population.design.shape[1], dtype=bool)
    for comparison in people.comparisons:
        shown |= (comparison.weights != 0) | (comparison.centre != 0)
    means = design.mean(axis=0) @ population.coefficients
    sds = np.sqrt(population.sds**2 + population.prior[0].var(axis=0))
    if question.between:
        both = [list(space.free).index(name) for name in question.between]
        means[both], sds[both] = means[both].mean(), sds[both].mean() + np.ptp(means[both]) / 2
    weights = special.softmax(population.draws.log_weights(means, sds), axis=1)
    points = {
        "value": np.einsum("ijm,im->ij", population.draws.points, weights),
        "median": (design * shown) @ population.coefficients,
    }
    keys = {"participant_id": people.design.index, "parameter": list(space.free)}
    table = pd.DataFrame(
        {name: space.to_natural(x, bounded=False).ravel() for name, x in points.items()},
        pd.MultiIndex.from_product(list(keys.values()), names=list(keys)),
    ).reset_index()
    table["by"] = None if people.by is None else table["participant_id"].map(people.by)
    return table[table["parameter"].isin(question.parameters_named or list(space.free))]
