"""The population as a regression of each parameter on a design, with errors that can be trusted.

On the unconstrained scale, a participant's parameters are independent normals whose means follow
the design. The coefficients and log SDs maximise the likelihood integrated over each participant,
by importance sampling, since a posterior's mode is biased where the posterior is skewed. Weak
priors keep what the data leave open finite, and keep an SD from collapsing to zero (Chung et al.,
2013). Standard errors come from the participants' own scores, so they hold for a population that
is not normal, or whose parameters are correlated.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from latentbold.behavior.estimation.hierarchical import Population
from latentbold.behavior.estimation.likelihood import Likelihood
from latentbold.behavior.estimation.sampling import Draws, central, draws_like, effective
from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign
from latentbold.stats.heterogeneity import sandwich

FEWEST_DRAWS = 50
"""A posterior that is worth fewer independent draws counts as not converged."""
_ENOUGH_DRAWS = 300
_MOST_ROUNDS = 8
_MOST_STEPS = 25
_SETTLED = 0.05  # standard errors
_MEAN_SDS = 2.5  # the SD of a coefficient's prior, in usual SDs of its parameter


class Effect(NamedTuple):
    """A combination of coefficients, its standard error, and the degrees of freedom of its t."""

    value: float
    error: float
    dof: float

    @property
    def ends(self) -> np.ndarray:
        """Its 95% interval."""
        return self.value + self.error * special.stdtrit(self.dof, [0.025, 0.975])


@dataclass(frozen=True)
class PopulationModel:
    """The population at some coefficients (columns, parameters) and SDs, with its derivatives.

    Derivatives are by the coefficients, row after row, and then by the log SDs.

    Attributes
    ----------
    draw
        Makes more draws, like some weighted points.
    design
        One row a participant. Its first column is the intercept.
    centre, usual
        For each parameter's weak priors: a likely mean, and an SD that is large but not strange.
    held
        Weights of the coefficients, whose sum is to be held at zero.
    """

    draws: Draws
    draw: Callable[[np.ndarray, np.ndarray], Draws]
    design: np.ndarray
    centre: np.ndarray
    usual: np.ndarray
    coefficients: np.ndarray
    sds: np.ndarray
    held: np.ndarray | None = None

    @property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        """Each participant's means, and the SDs."""
        return self.design @ self.coefficients, self.sds

    @cached_property
    def weights(self) -> np.ndarray:
        """Each participant's posterior, as weights of their draws."""
        return special.softmax(self.draws.log_weights(*self.prior), axis=1)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior means and covariances of each z score and, after those, of its square."""
        means, covariances = [], []
        for points, centre, weights in zip(
            self.draws.points, self.prior[0], self.weights, strict=True
        ):
            z = (points - centre[:, None]) / self.sds[:, None]
            both = np.concatenate([z, z * z])
            means.append(both @ weights)
            covariances.append(both * weights @ both.T - np.outer(means[-1], means[-1]))
        return np.array(means), np.array(covariances)

    @property
    def reliability(self) -> np.ndarray:
        """The share of each parameter's prior variance that each participant's data remove."""
        return 1 - np.diagonal(self.moments[1], axis1=1, axis2=2)[:, : len(self.sds)]

    @cached_property
    def scores(self) -> np.ndarray:
        """The gradient of each participant's log-likelihood."""
        z, squares = np.split(self.moments[0], 2, axis=1)
        by_column = self.design[:, :, None] * (z / self.sds)[:, None]
        return np.hstack([by_column.reshape(len(z), -1), squares - 1])

    @property
    def _shares(self) -> np.ndarray:
        """An SD's prior is Rayleigh's, whose log is log(SD) less half of this."""
        return (self.sds / self.usual) ** 2

    @cached_property
    def prior_information(self) -> np.ndarray:
        """The curvature of the weak priors."""
        sizes = np.mean(self.design**2, axis=0)
        return np.append(np.outer(sizes, (_MEAN_SDS * self.usual) ** -2), 2 * self._shares)

    @property
    def gradient(self) -> np.ndarray:
        """That of the log posterior. As in REML, each coefficient costs the SD a participant."""
        k, spent = len(self.sds), self.design.shape[1] * self.reliability.mean(axis=0).clip(0)
        apart = self.coefficients - np.outer(np.eye(len(self.coefficients))[0], self.centre)
        pull = -self.prior_information[:-k] * apart.ravel()
        return self.scores.sum(axis=0) + np.append(pull, 1 + spent - self._shares)

    @cached_property
    def covariance(self) -> np.ndarray:
        """The inverse of the information."""
        return _inverse(*self._information)

    @cached_property
    def _information(self) -> tuple[np.ndarray, np.ndarray]:
        """The observed information by Louis's (1982) identity, in units of SDs; and those units."""
        (means, spread), k = self.moments, len(self.sds)
        z, squares = np.split(means, 2, axis=1)
        own, first, second = -spread, np.arange(k), k + np.arange(k)
        own[:, first, first] += 1
        own[:, first, second] += 2 * z
        own[:, second, first] += 2 * z
        own[:, second, second] += 2 * squares
        sizes = np.sqrt(np.mean(self.design**2, axis=0))
        x = self.design / sizes
        upper = np.einsum("ia,ib,ijl->ajbl", x, x, own[:, :k, :k]).reshape(k * len(sizes), -1)
        side = np.einsum("ia,ijl->ajl", x, own[:, :k, k:]).reshape(-1, k)
        whole = np.block([[upper, side], [side.T, own[:, k:, k:].sum(axis=0)]])
        units = np.append(np.outer(1 / sizes, self.sds), np.ones(k))
        return whole + np.diag(self.prior_information * units**2), units

    @property
    def step(self) -> np.ndarray:
        """Newton's step."""
        step = self.covariance @ self.gradient
        if (weights := self.held) is not None:
            excess = weights @ (np.append(self.coefficients, self.sds) + step)
            step -= self.covariance @ weights * excess / (weights @ self.covariance @ weights)
        return step

    @property
    def distance(self) -> float:
        """The most that another step would move anything, in its standard errors."""
        return float(np.max(np.abs(self.step) / np.sqrt(np.diag(self.covariance))))

    def moved(self, share: float) -> "PopulationModel":
        """Take a share of Newton's step, or as much of it as the draws can be trusted for."""
        k = len(self.sds)
        change, growth = self.step[:-k].reshape(-1, k), self.step[-k:]
        shift = np.sqrt(np.mean((self.design @ change / self.sds) ** 2, axis=0))
        share /= max(1.0, shift.max() / 0.7, np.abs(growth).max() / 0.4)
        coefficients = self.coefficients + share * change
        return replace(self, coefficients=coefficients, sds=self.sds * np.exp(share * growth))

    def effect(self, columns: np.ndarray, parameters: np.ndarray) -> Effect:
        """Estimate a contrast of the design's columns, for a contrast of the parameters.

        The error is a sandwich, with the leverages and degrees of freedom of a regression in which
        each participant counts by their reliability.
        """
        pull = self.covariance @ self._flat(columns, parameters)
        influence = self.scores @ pull
        design = GroupDesign(pd.DataFrame(self.design), columns[None])
        reliability = self.reliability[:, parameters != 0].mean(axis=1, keepdims=True).clip(0.05)
        linear = linear_model.fit(influence[:, None], design, 1 / reliability)
        variance = influence**2 @ (1 / np.maximum(1 - linear.leverage[:, 0], 0.01))
        variance += pull**2 @ self.prior_information
        dof = float(sandwich(linear)[1][0])
        return Effect(float(columns @ self.coefficients @ parameters), float(variance**0.5), dof)

    def null_scores(self, columns: np.ndarray, parameters: np.ndarray) -> np.ndarray | None:
        """Hold a difference or a slope at zero, and give each participant's score there.

        A score leaves out what other parameters account for. Returns None if zero is too far from
        the data to be reached.
        """
        weights, k = self._flat(columns, parameters), len(self.sds)
        under = _settled(replace(self, held=weights))
        left = columns @ under.coefficients @ parameters
        if abs(left) > 0.25 * np.sqrt(weights @ self.covariance @ weights):
            return None
        information, units = under._information
        pull = _inverse(information[:-k, :-k], units[:-k]) @ weights[:-k]
        return np.asarray(under.scores[:, :k] @ (columns @ pull.reshape(-1, k)))

    def _flat(self, columns: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return np.append(np.outer(columns, parameters), np.zeros(len(self.sds)))

    def intervals(self) -> np.ndarray:
        """Return each participant's central 95%, as (participants, parameters, 2).

        The prior is widened to a t distribution, for what is not known of its mean and its SD.
        """
        k, columns = len(self.sds), self.design.shape[1]
        of_means = self.covariance[:-k, :-k].reshape(columns, k, columns, k)
        doubt = np.einsum("ia,ajbj,ib->ij", self.design, of_means, self.design)
        dof = np.maximum(0.5 / np.diag(self.covariance)[-k:], 2)[:, None]
        points, variances = self.draws.points, (self.sds**2 + doubt)[..., None]
        squares = (points - self.prior[0][..., None]) ** 2 / variances
        prior = -((dof + 1) / 2 * np.log1p(squares / dof)).sum(axis=1)
        return central(points, special.softmax(self.draws.ratios + prior, axis=1))

    @property
    def trusted(self) -> np.ndarray:
        """Whether the search ended, and each participant's posterior was sampled well enough."""
        return (effective(self.weights) >= FEWEST_DRAWS) & (self.distance < 0.2)


def _inverse(information: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Invert, taking each curvature as positive so that Newton's steps lead uphill."""
    values, axes = np.linalg.eigh(information)
    return (axes / np.maximum(np.abs(values), 0.05)) @ axes.T * np.outer(units, units)


def regress(
    likelihood: Likelihood,
    spans: np.ndarray,
    design: np.ndarray,
    start: Population,
    draws: Draws,
    seed: int,
) -> PopulationModel:
    """Fit the population, starting from EM's and from the draws that were made for it."""
    coefficients = np.zeros((design.shape[1], len(start.mean)))
    coefficients[0] = start.mean
    sds, rng = np.sqrt(start.variance), np.random.default_rng([seed, 5])
    draw = partial(draws_like, likelihood, spans, start.covariances, rng)
    usual = np.maximum(likelihood.sample.space.usual_sds(), sds)
    found = PopulationModel(draws, draw, design, start.mean, usual, coefficients, sds)
    return _settled(replace(found, draws=draw(draws.points, found.weights)))


def _settled(found: PopulationModel) -> PopulationModel:
    """Climb, and draw more until the posteriors at the top are well known."""
    for done in range(1, _MOST_ROUNDS + 1):
        found = _climbed(found)
        counts = effective(found.weights)
        is_sampled = counts.min() > 1.2 * FEWEST_DRAWS and np.quantile(counts, 0.1) > _ENOUGH_DRAWS
        if is_sampled and found.distance < _SETTLED:
            return found.moved(1.0)
        if done < _MOST_ROUNDS:
            more = found.draw(found.draws.points, found.weights)
            found = replace(found, draws=found.draws.joined(more))
    return found


def _climbed(found: PopulationModel) -> PopulationModel:
    """Take Newton's steps while the draws cover the posteriors; shorter ones after overshooting."""
    share = 1.0
    for _ in range(_MOST_STEPS):
        if found.distance < _SETTLED or np.median(effective(found.weights)) < 3 * FEWEST_DRAWS:
            break
        before, found = found, found.moved(share)
        share = share / 2 if before.step @ found.gradient < 0 else min(1.5 * share, 1.0)
    return found
