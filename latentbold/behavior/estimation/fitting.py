"""Fit a sample by maximum likelihood, alone or pooled, or hierarchically."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.estimation.groups import members_of
from latentbold.behavior.estimation.hierarchical import fit_population, log_marginal
from latentbold.behavior.estimation.likelihood import Likelihood
from latentbold.behavior.settings import Method

STARTS_A_PARAMETER = 10
POPULATION_COLUMNS = ["group", "parameter", "mean", "variance", "median", "low", "high"]


@dataclass(frozen=True)
class Estimates:
    """What a fit found, with one row for each of the sample's participants.

    Attributes
    ----------
    values
        The free parameters. One whose level of a split never occurs for a participant is NaN.
    log_marginal
        The log-likelihood integrated over the population; NaN unless the fit is hierarchical.
    population
        Each prior's mean and variance on the unconstrained scale, and its median and central 95%.
    """

    values: np.ndarray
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
) -> Estimates:
    """Estimate a sample's parameters. `groups` gives each level its own hierarchical prior."""
    n, k = len(sample.spans), len(sample.space.free)
    hierarchical = method == "hierarchical" and k > 0
    likelihood = Likelihood(sample, not hierarchical, threads)
    points, converged, marginal = np.empty((n, k)), np.ones(n, dtype=bool), np.full(n, np.nan)
    priors = []
    if hierarchical:
        for group, members in members_of(sample.participants, groups).items():
            found = fit_population(likelihood, sample.spans[members], seed)
            points[members], converged[members] = found.modes, found.converged
            marginal[members] = log_marginal(likelihood, sample.spans[members], found, seed)
            ends = found.mean + np.outer([0, -1.96, 1.96], np.sqrt(found.variance))
            columns = found.mean, found.variance, *sample.space.to_natural(ends, bounded=False)
            priors += [(group, *row) for row in zip(sample.space.free, *columns, strict=True)]
    elif k:
        whole = np.array([[0, len(sample.records)]])
        points[:], converged[:] = _maximise(
            likelihood, whole if method == "pooled" else sample.spans
        )

    nll = likelihood.at(sample.spans, points[:, None])[:, 0]
    values = sample.space.to_natural(points, bounded=not hierarchical)
    if method == "hierarchical" and not k:
        marginal = -nll
    if method == "individual":
        values[~used_parameters(sample)] = np.nan
    return Estimates(
        values, nll, converged, marginal, pd.DataFrame(priors, columns=POPULATION_COLUMNS)
    )


def used_parameters(sample: Sample) -> np.ndarray:
    """Mark, for each participant, the free parameters that apply on any of their trials."""
    cells = [sample.of(name)["_cell"][one.stepped] for name, one in sample.trials.items()]
    return np.array([sample.space.used(seen) for seen in cells]).reshape(len(cells), -1)


def _maximise(likelihood: Likelihood, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Screen many candidates, and descend from the best of each of several batches.

    Taking one from each batch, and not the best of all, keeps the starts in different basins.
    """
    k = len(likelihood.sample.space.free)
    n_starts, batch = STARTS_A_PARAMETER * k, 4
    candidates = likelihood.sample.space.candidates(n_starts * batch)
    values = likelihood.at(spans, np.broadcast_to(candidates, (len(spans), *candidates.shape)))
    best = values.reshape(len(spans), n_starts, batch).argmin(axis=2) + batch * np.arange(n_starts)
    guess = np.eye(k) * 10 / spans[:, 1, None, None, None]
    minima = likelihood.minimise(spans, candidates[best], guess)
    points = minima.points
    for column in range(k):  # a search that ends beside a bound, or on a plateau, belongs on it
        moved, share = points.copy(), np.sin(points[:, column]) ** 2
        moved[:, column] = np.select([share < 1e-8, share > 0.5], [0, np.pi / 2], points[:, column])
        flat = likelihood.at(spans, moved[:, None])[:, 0] < minima.values + 1e-9
        points[flat] = moved[flat]
    return points, minima.converged
