"""Check by simulation that parameters, latents and models can be recovered from these trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from latentbold.behavior.checks.simulation import Simulator
from latentbold.behavior.estimation.comparison import compare_scores, log_evidence
from latentbold.behavior.estimation.groups import members_of
from latentbold.behavior.estimation.result import Fit, named
from latentbold.behavior.settings import Studies
from latentbold.core.errors import InputError, listing
from latentbold.core.validation import checked


@dataclass(frozen=True)
class Recovery:
    """How well a fit recovers simulated agents.

    Attributes
    ----------
    values
        Each agent's true and recovered parameters.
    summary
        For a parameter: `r` across agents, and the `bias` and `rmse` of its estimates. For a
        latent: the median `r` across trials between its true and recovered course, and `r_low`,
        which nine agents in ten exceed.
    """

    values: pd.DataFrame
    summary: pd.DataFrame


def _agents(fit: Fit, rng: np.random.Generator) -> np.ndarray:
    """Draw agents from the fitted priors, or else take the estimates themselves.

    Hierarchical estimates are shrunken, so they would understate how much participants differ.
    """
    if fit.population.empty:
        return fit.estimates.values
    points = np.empty(fit.estimates.values.shape)
    for group, members in members_of(fit.sample.participants, fit.groups).items():
        prior = fit.population[fit.population["group"] == group]
        points[members] = rng.normal(prior["mean"], prior["variance"] ** 0.5, points[members].shape)
    _, offsets, factors = zip(*fit.sample.space.public_scales(), strict=True)
    return fit.sample.space.to_natural((points - offsets) / factors, bounded=False)


def _correlation(true: np.ndarray, found: np.ndarray) -> float:
    """Correlate what is present in both. A flat estimate of something that varies scores 0."""
    both = np.isfinite(true) & np.isfinite(found)
    if both.sum() < 3 or np.ptp(true[both]) < 1e-12:
        return np.nan
    return float(np.corrcoef(true[both], found[both])[0, 1]) if np.ptp(found[both]) > 1e-12 else 0.0


@checked
def recover(fit: Fit, studies: Studies = 5, threads: PositiveInt = 1) -> Recovery:
    """Simulate the whole study several times from a fit, and fit each in the same way."""
    rng, names = np.random.default_rng([fit.seed, 1]), list(fit.sample.space.free)
    rows, courses = [], dict[str, list[float]]()
    simulator, absent = Simulator(fit.sample), set(fit.sample.model.latents)
    for study in range(1, studies + 1):
        truth = _agents(fit, rng)
        sample = simulator.study(truth, rng)
        refit = fit.refit(sample, threads)
        for participant, row in zip(sample.participants, truth, strict=True):
            pair = dict(zip(names, row, strict=True)), refit.values(participant)
            rows += [(study, participant, name, pair[0][name], pair[1][name]) for name in names]
            true, found = (sample.trace(sample.of(participant), values)[1] for values in pair)
            absent = {latent for latent in absent if np.isnan(true[latent]).all()}
            for latent in sample.model.latents:
                courses.setdefault(latent, []).append(_correlation(true[latent], found[latent]))
    values = pd.DataFrame(
        rows, columns=["study", "participant_id", "parameter", "true", "recovered"]
    )
    summary: list[dict[str, object]] = []
    for name, table in values.groupby("parameter", sort=False):
        error = table["recovered"] - table["true"]
        r = _correlation(table["true"].to_numpy(), table["recovered"].to_numpy())
        accuracy = {"r": r, "bias": error.mean(), "rmse": (error**2).mean() ** 0.5}
        summary.append({"kind": "parameter", "name": name, **accuracy})
    for name, each in courses.items():
        if name in absent:
            continue
        middle, low = pd.Series(each).quantile([0.5, 0.1])
        summary.append({"kind": "latent", "name": name, "r": middle, "r_low": low})
    return Recovery(
        values, pd.DataFrame(summary, columns=["kind", "name", "r", "r_low", "bias", "rmse"])
    )


@checked
def confusion(*fits: Fit, studies: Studies = 5, threads: PositiveInt = 1) -> pd.DataFrame:
    """Simulate the study from each fit, fit every model to it, and count which wins.

    Returns, for each `simulated` and `fitted` model, the share of agents and of whole studies
    for which it has the best iBIC, or failing that BIC.
    """
    rivals = named(fits)
    sets = compare_scores({name: one.scores for name, one in rivals.items()})["set"]
    options = {frozenset(one.sample.coding.options) for one in fits}
    if len(fits) < 2 or sets.nunique() > 1 or len(options) > 1:
        raise InputError(
            "A confusion matrix needs two or more fits with one method and the same choices, "
            f"which {listing(rivals)} are not. List such fits under `confusion`."
        )
    rows, simulators = [], {one.name: Simulator(one.sample) for one in fits}
    for name, source in rivals.items():
        rng, evidence = np.random.default_rng([source.seed, 2]), []
        for _ in range(studies):
            played = simulators[name].study(_agents(source, rng), rng)
            refits = (one.refit(simulators[one.name].adopt(played, rng), threads) for one in fits)
            evidence.append([log_evidence(refit.scores) for refit in refits])
        agents, whole = _wins(np.array(evidence)), _wins(np.sum(evidence, axis=2, keepdims=True))
        rows += [(name, *row) for row in zip(rivals, agents, whole, strict=True)]
    return pd.DataFrame(rows, columns=["simulated", "fitted", "participants", "studies"])


def _wins(evidence: np.ndarray) -> np.ndarray:
    """Average wins over (studies, models, cases), sharing a tie among equivalent models."""
    best = evidence > evidence.max(axis=1, keepdims=True) - 1e-6
    return (best / best.sum(axis=1, keepdims=True)).mean(axis=(0, 2))
