"""Fit a sample by maximum likelihood, alone or pooled, or hierarchically."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.data.space import Space
from latentbold.behavior.estimation.groups import members_of
from latentbold.behavior.estimation.hierarchical import fit_population
from latentbold.behavior.estimation.intervals import intervals
from latentbold.behavior.estimation.likelihood import Likelihood, Minima
from latentbold.behavior.estimation.population import PopulationModel, regress
from latentbold.behavior.estimation.sampling import first_draws
from latentbold.behavior.settings import Method

STARTS_A_PARAMETER = 10
POPULATION_COLUMNS = [
    *("group", "parameter", "median", "ci_low", "ci_high", "low", "high"),
    *("scale", "mean", "variance", "variance_ci_low", "variance_ci_high"),
]


@dataclass(frozen=True)
class Estimates:
    """What a fit found, with one row for each of the sample's participants.

    Attributes
    ----------
    values
        The free parameters. One whose level of a split never occurs for a participant is NaN.
    intervals
        The ends of their 95% intervals, as (participants, parameters, 2).
    log_marginal
        The log-likelihood integrated over the population; NaN unless the fit is hierarchical.
    population
        As `Fit.population`.
    """

    values: np.ndarray
    intervals: np.ndarray
    nll: np.ndarray
    converged: np.ndarray
    log_marginal: np.ndarray
    population: pd.DataFrame


def estimate(
    sample: Sample,
    method: Method,
    groups: Mapping[str, str] | None = None,
    seed: int = 0,
    threads: int = 1,
    with_intervals: bool = False,
) -> Estimates:
    """Estimate a sample's parameters. `groups` gives each level its own hierarchical prior.

    Unless `with_intervals`, those are NaN and the population is not described.
    """
    (n, k), space = (len(sample.spans), len(sample.space.free)), sample.space
    hierarchical = method == "hierarchical" and k > 0
    likelihood = Likelihood(sample, not hierarchical, threads)
    points, converged, marginal = np.empty((n, k)), np.ones(n, dtype=bool), np.full(n, np.nan)
    ends, rows = np.full((n, k, 2), np.nan), []
    if hierarchical:
        for group, members in members_of(sample.participants, groups).items():
            spans = sample.spans[members]
            found = fit_population(likelihood, spans, seed)
            draws = first_draws(likelihood, spans, found, seed)
            points[members], converged[members] = found.modes, found.converged
            marginal[members] = draws.log_marginal(found.mean, np.sqrt(found.variance))
            if with_intervals:
                mean = regress(likelihood, spans, np.ones((len(spans), 1)), found, draws, seed)
                ends[members] = mean.intervals()
                converged[members] &= mean.trusted
                rows += [(group, *row) for row in _described(mean, space)]
    elif k:
        spans = np.array([[0, len(sample.records)]]) if method == "pooled" else sample.spans
        minima = _search(likelihood, spans)
        points[:], converged[:] = _on_bounds(likelihood, spans, minima.best), minima.best.converged
        if with_intervals:
            ends[:] = intervals(likelihood, spans, minima)

    nll = likelihood.at(sample.spans, points[:, None])[:, 0]
    values, low, high = (
        space.to_natural(x, bounded=not hierarchical) for x in (points, ends[..., 0], ends[..., 1])
    )
    if method == "hierarchical" and not k:
        marginal = -nll
    if method == "individual":
        values[~used_parameters(sample)] = np.nan
    ends = np.stack([np.minimum(low, values), np.maximum(high, values)], axis=2)
    population = pd.DataFrame(rows, columns=POPULATION_COLUMNS)
    return Estimates(values, ends, nll, converged, marginal, population)


def _described(population: PopulationModel, space: Space) -> list[tuple[object, ...]]:
    """Give a population's rows, in the data's units."""
    (means,), sds, k = population.coefficients, population.sds, len(space.free)
    ends = np.transpose([population.effect(np.ones(1), row).ends for row in np.eye(k)])
    points = np.vstack([means, ends, means - 1.96 * sds, means + 1.96 * sds])
    names, offsets, factors = zip(*space.public_scales(), strict=True)
    doubt = np.sqrt(np.diag(population.covariance)[-k:])
    variances = (np.multiply(factors, sds) * np.exp(np.outer([0, -1.96, 1.96], doubt))) ** 2
    columns = *space.to_natural(points, bounded=False), names, offsets + factors * means, *variances
    return list(zip(space.free, *columns, strict=True))


def used_parameters(sample: Sample) -> np.ndarray:
    """Mark, for each participant, the free parameters that apply on any of their trials."""
    cells = [sample.of(name)["_cell"][one.stepped] for name, one in sample.trials.items()]
    return np.array([sample.space.used(seen) for seen in cells]).reshape(len(cells), -1)


def _search(likelihood: Likelihood, spans: np.ndarray) -> Minima:
    """Screen many candidates, and descend from the best of each of several batches.

    Taking one from each batch, and not the best of all, keeps the starts in different basins.
    """
    k = len(likelihood.sample.space.free)
    n_starts, batch = STARTS_A_PARAMETER * k, 4
    candidates = likelihood.sample.space.candidates(n_starts * batch)
    values = likelihood.at(spans, np.broadcast_to(candidates, (len(spans), *candidates.shape)))
    best = values.reshape(len(spans), n_starts, batch).argmin(axis=2) + batch * np.arange(n_starts)
    guess = np.eye(k) * 10 / spans[:, 1, None, None, None]
    return likelihood.minimise(spans, candidates[best], guess)


def _on_bounds(likelihood: Likelihood, spans: np.ndarray, minima: Minima) -> np.ndarray:
    """Move a search that ended beside a bound, or on a plateau that reaches it, onto that bound."""
    points = minima.points
    for column in range(points.shape[1]):
        moved, share = points.copy(), np.sin(points[:, column]) ** 2
        moved[:, column] = np.select([share < 1e-8, share > 0.5], [0, np.pi / 2], points[:, column])
        flat = likelihood.at(spans, moved[:, None])[:, 0] < minima.values + 1e-9
        points[flat] = moved[flat]
    return points
