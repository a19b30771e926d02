"""A fitted model, and the one call that makes it from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt
from scipy import special

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.data.verification import verify
from latentbold.behavior.estimation.baseline import baseline
from latentbold.behavior.estimation.comparison import compare_scores
from latentbold.behavior.estimation.fitting import (
    POPULATION_COLUMNS,
    Estimates,
    estimate,
    used_parameters,
)
from latentbold.behavior.estimation.groups import members_of, require_priors
from latentbold.behavior.estimation.participant import ParticipantFit, score_table
from latentbold.behavior.estimation.starts import choose_starts, deciding
from latentbold.behavior.modeling.definition import Model, Rate
from latentbold.behavior.registry import find_model
from latentbold.behavior.settings import Method
from latentbold.core.errors import InputError, for_each
from latentbold.core.validation import checked
from latentbold.tables.columns import as_text, column, find_column, place


@dataclass(frozen=True)
class Fit:
    """A model fitted to some participants. `fit` makes one."""

    sample: Sample
    method: Method
    groups: Mapping[str, str] | None
    seed: int
    estimates: Estimates

    @property
    def name(self) -> str:
        """What tables call this fit."""
        return self.sample.settings.name

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """One row a participant and one column a parameter, the held ones included."""
        index = pd.Index(self.sample.participants, name="participant_id")
        free = pd.DataFrame(self.estimates.values, index, list(self.sample.space.free))
        return free.assign(**self.sample.space.held)

    @property
    def population(self) -> pd.DataFrame:
        """Of a hierarchical fit, one row for each group and parameter.

        `median` has the 95% interval `ci_low` to `ci_high`, and 95% of people lie between `low`
        and `high`. On its `scale`, such as the log, the parameter is normal with `mean` and
        `variance`.
        """
        return self.estimates.population

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """One row for each participant and free parameter: `value`, `ci_low` and `ci_high`."""
        keys = self.sample.participants, list(self.sample.space.free)
        index = pd.MultiIndex.from_product(keys, names=["participant_id", "parameter"])
        low, high = self.estimates.intervals.reshape(-1, 2).T
        columns = {"value": self.estimates.values.ravel(), "ci_low": low, "ci_high": high}
        return pd.DataFrame(columns, index).reset_index()

    @cached_property
    def bounds_met(self) -> pd.DataFrame:
        """For each participant and free parameter, "lower bound", "upper bound" or nothing."""
        space, hierarchical = self.sample.space, self.method == "hierarchical"
        low, high = space.bounds().T
        share = (self.estimates.values - low) / (high - low)
        if hierarchical:  # only rates are bounded, and then only in the limit
            kinds = [self.sample.model.parameters[name] for name in space.free.values()]
            share[:, [not isinstance(kind, Rate) for kind in kinds]] = 0.5
        margin = 1e-3 if hierarchical else 1e-5
        words = np.select([share < margin, share > 1 - margin], ["lower bound", "upper bound"], "")
        return pd.DataFrame(words, self.parameters.index, list(space.free))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row a participant: how well the model fits, and what to beware of.

        Penalties for parameters that participants share are divided equally among them, so that
        `aic`, `bic` and `ibic` sum to the study's.
        """
        sample, nll = self.sample, self.estimates.nll
        baselines = [baseline(sample, name) for name in sample.participants]
        counts, guessing, only, digests = map(np.array, zip(*baselines, strict=True))
        k = used_parameters(sample).sum(axis=1)
        charged, log_n, log_all = k, np.log(counts), np.log(counts.sum())
        if self.method == "pooled":
            charged, log_n = np.full(len(k), len(sample.space.free) / len(k)), log_all
        priors = len(members_of(sample.participants, self.groups))
        hyperparameters = 2 * priors * len(sample.space.free) / len(k)
        extra = np.maximum(k - 2 * len(sample.model.continuous), 1)
        beats_chance = 2 * (guessing - nll) > special.chdtri(extra, 0.05)
        if sample.model.continuous:  # Cox and Snell's, which for normal noise is the usual R2
            explained = -np.expm1(np.minimum(2 * (nll - guessing) / counts, 700))
        else:
            explained = 1 - nll / guessing
        at_bound = [
            ", ".join(self.bounds_met.columns[row]) for row in self.bounds_met.to_numpy() != ""
        ]
        return pd.DataFrame(
            {
                "nll": nll,
                "n_choices": counts,
                "n_missed": [int(one.missed.sum()) for one in sample.trials.values()],
                "n_impossible": [self._impossible(name) for name in sample.participants],
                "aic": 2 * nll + 2 * charged,
                "bic": 2 * nll + charged * log_n,
                "ibic": -2 * self.estimates.log_marginal + hyperparameters * log_all,
                "log_marginal": self.estimates.log_marginal,
                "pseudo_r2": explained,
                "converged": self.estimates.converged,
                "at_chance": ~beats_chance,
                "at_bound": at_bound,
                "only_option": only,
                "method": self.method,
                "choices_id": digests,
            },
            self.parameters.index,
        )

    @cached_property
    def idle(self) -> list[str]:
        """The free parameters that change no probability, for the five best-fitted participants."""
        sample, names = self.sample, self.scores["pseudo_r2"].nlargest(5).index
        low, high = sample.space.bounds().T

        def changes(who: str, name: str, tried: np.ndarray) -> bool:
            try:
                at = (self.values(who) | {name: x} for x in tried)
                one, other = (sample.trace(sample.of(who), values)[0] for values in at)
            except InputError:  # the model breaks down at one of them
                return True
            return one != other

        trials = zip(sample.space.free, (low + np.outer([0.1, 0.6], high - low)).T, strict=True)
        return [name for name, two in trials if not any(changes(who, name, two) for who in names)]

    def values(self, participant: str) -> dict[str, float]:
        """Return one participant's free parameters."""
        row = self.estimates.values[self.sample.position[participant]]
        return dict(zip(self.sample.space.free, row.tolist(), strict=True))

    def latents(self, **overrides: float) -> pd.DataFrame:
        """Return one row a participant and trial, optionally with other parameter values."""
        tables = {
            name: self.sample.latents(name, self.values(name), overrides).set_axis(
                pd.MultiIndex.from_arrays([one.labels("run"), one.labels("trial")])
            )
            for name, one in self.sample.trials.items()
        }
        return pd.concat(tables, names=["participant_id", "run", "trial"]).reset_index()

    def split(self) -> dict[str, ParticipantFit]:
        """Return each participant's share of the fit."""
        parameters, scores, bounds = (
            table.to_dict("index") for table in (self.parameters, self.scores, self.bounds_met)
        )
        return {
            name: ParticipantFit(
                parameters[name],
                dict(zip(self.sample.space.free, ends.tolist(), strict=True)),
                dict.fromkeys(self.sample.space.held, "held") | bounds.get(name, {}),
                scores[name],
                trials.labels("run").tolist(),
                trials.labels("trial").tolist(),
                self.sample.latents(name, self.values(name)),
                trials.rows.of_row,
            )
            for (name, trials), ends in zip(
                self.sample.trials.items(), self.estimates.intervals, strict=True
            )
        }

    def _impossible(self, participant: str) -> int:
        """Count the trials whose responses have no likelihood at the estimates."""
        records, model = self.sample.of(participant), self.sample.model
        found = self.sample.trace(records, self.values(participant))[1][model.returned]
        return int((found == (-np.inf if model.continuous else 0)).sum())

    def refit(self, sample: Sample, threads: int = 1) -> "Fit":
        """Fit other trials in the same way, without intervals."""
        found = estimate(sample, self.method, self.groups, self.seed, threads)
        return replace(self, sample=sample, estimates=found)


def fit_sample(
    sample: Sample, method: Method, groups: Mapping[str, str] | None, seed: int, threads: int
) -> Fit:
    """Fit trials that are already encoded."""
    found = estimate(sample, method, groups, seed, threads, with_intervals=True)
    return Fit(sample, method, groups, seed, found)


def joined_estimates(
    fits: Mapping[str, ParticipantFit], sample: Sample, population: list[dict[str, Any]]
) -> Estimates:
    """Undo `Fit.split`, for the participants of a sample."""
    shares = {name: fits[name] for name in sample.participants}
    values = [[fit.parameters[key] for key in sample.space.free] for fit in shares.values()]
    scores = score_table(shares)
    columns = (scores[key].to_numpy() for key in ("nll", "converged", "log_marginal"))
    nll, converged, marginal = columns
    priors = pd.DataFrame(population, columns=POPULATION_COLUMNS)
    ends = np.array([list(fit.intervals.values()) for fit in shares.values()])
    return Estimates(np.array(values), ends, nll, converged, marginal, priors)


def by_participant(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split a table by `participant_id`. Without that column, it is one participant's."""
    if find_column(trials, "participant_id") is None:
        return {"1": trials}
    labels = as_text(column(trials, "participant_id"))
    if labels.isna().any():
        raise InputError(f"{place(trials, labels.isna().idxmax())}: no participant_id. Fill it in.")
    return {str(name): rows for name, rows in trials.groupby(labels.to_numpy())}


@checked
def fit(
    trials: pd.DataFrame,
    model: str | Model,
    method: Method = "hierarchical",
    *,
    prior_by: str | None = None,
    seed: NonNegativeInt = 0,
    threads: PositiveInt = 1,
    **settings: Any,
) -> Fit:
    """Fit a model to a table of trials.

    Parameters
    ----------
    trials
        The model's inputs, with `participant_id` and optionally `session`, `run` and `trial`,
        which give the order. Rows that share a trial number are screens of one trial.
    model
        A built-in model's name, ``"my_models.py:name"``, or a `Model`.
    method
        "hierarchical" (EM with an empirical prior), "individual" or "pooled".
    prior_by
        A column with one value a participant: each of its levels gets its own prior.
    **settings
        `name`, and the plan's keys `where`, `columns`, `missing`, `recode`, `options`,
        `payoffs`, `reset`, `set`, `free` and `split`.
    """
    found = find_model(model)
    how = Setup.of(found, **settings)
    tables = by_participant(trials)
    read = for_each(lambda events: Trials(events, how), tables.values())
    groups = None
    if prior_by not in (None, "none"):
        levels = {
            name: set(as_text(column(t, str(prior_by))).dropna()) for name, t in tables.items()
        }
        groups = {name: seen.pop() for name, seen in levels.items() if len(seen) == 1}
    sample = Sample(dict(zip(tables, read, strict=True)), how)
    if method == "hierarchical":
        require_priors(sample.participants, groups, how.label)
    verify(sample)
    if how.open_starts:
        some = sample.subset(deciding(sample.participants))
        sample = sample.recoded(choose_starts(some, method, threads)[0])
    return fit_sample(sample, method, groups, seed, threads)


def named(fits: Sequence[Fit]) -> dict[str, Fit]:
    """Key fits by their names, which must differ."""
    found = {one.name: one for one in fits}
    if len(found) < len(fits):
        raise InputError('Two of these fits have one name. Fit them with name="...".')
    return found


def compare(*fits: Fit) -> pd.DataFrame:
    """Tabulate NLL, AIC, BIC and iBIC, and select among models as random effects.

    Only fits of one `set`, which share a method and score the same choices, are ranked against
    each other. `delta` is the iBIC, or failing that the BIC, above the best of the set.
    """
    return compare_scores({name: one.scores for name, one in named(fits).items()})
