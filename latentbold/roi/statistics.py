"""Tests of a region's values across participants."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy  # which imports its parts when they are first used
from numpy.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveFloat

from latentbold.core.errors import InputError
from latentbold.core.settings import Permutations
from latentbold.core.validation import checked
from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign, one_sample
from latentbold.stats.heterogeneity import sandwich, total_variances
from latentbold.stats.permutation import Rearrangements, p_values

Tail = Literal["two", "positive", "negative"]
_BATCH = 10000
_FLOOR = 1e-4  # of a variance, so that no weight is infinite


@dataclass(frozen=True)
class RegionTest:
    """One effect in one region. Every statistic is NaN where it could not be tested.

    Attributes
    ----------
    n : int
        Participants who have a value.
    mean, ci_low, ci_high : float
        The design's effect (by default the mean), and its two-sided 95% interval.
    sd : float
        The residual standard deviation between participants, weighted as the test is.
    effect_size : float
        `mean` over `sd`: Cohen's d, for a mean or a difference between groups. A slope is taken
        for one SD of its covariate, so that the covariate's unit plays no part.
    p_equivalence : float
        The larger p of two one-sided tests that the effect lies within the bound.
    reason : str or None
        Why it could not be tested.
    """

    n: int
    mean: float = np.nan
    t: float = np.nan
    p: float = np.nan
    p_permutation: float = np.nan
    dof: float = np.nan
    sd: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    effect_size: float = np.nan
    p_equivalence: float = np.nan
    reason: str | None = None


@dataclass(frozen=True)
class Precision:
    """What is known of how participants differ in precision. Arrays have a value a participant.

    Attributes
    ----------
    variances
        The first-level variance of each one's value, by which they are weighted.
    up_to_factor
        The variances are only roughly proportional to the true ones, as the mean of a region's
        voxel-wise variances is. The factor is then estimated.
    groups
        Labels, each of which gets its own variance between participants.
    equal
        Take everyone to be equally noisy, and test by ordinary least squares.
    """

    variances: np.ndarray | None = None
    up_to_factor: bool = False
    groups: np.ndarray | None = None
    equal: bool = False

    def rows(self, keep: np.ndarray) -> "Precision":
        """What is known of a boolean selection of the participants."""
        variances, groups = (
            None if each is None else np.asarray(each)[keep]
            for each in (self.variances, self.groups)
        )
        return replace(self, variances=variances, groups=groups)

    def total(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
        """Estimate each value's whole variance, given the columns of a design. NaN is missing."""
        missing = np.where(np.isnan(values), np.inf, 0)
        if self.equal or (self.variances is None and self.groups is None):
            return 1 + missing if missing.any() else None
        if self.variances is None:
            floor = _FLOOR * np.nanvar(values, axis=0)
            return total_variances(values, floor + missing, columns, self.groups)
        within = self.variances[:, None]
        if not self.up_to_factor:
            return total_variances(values, within + missing, columns, self.groups)
        return total_variances(values, _FLOOR * within + missing, columns, self.groups, within)


@checked
def region_test(
    values: ArrayLike,
    design: GroupDesign | None = None,
    tail: Tail = "two",
    permutations: Permutations = 10000,
    equivalence: PositiveFloat | None = None,
    seed: NonNegativeInt = 0,
    precision: Precision | None = None,
) -> RegionTest:
    """Test one value a participant by t and by permutation. NaN is missing, never zero.

    The standard error comes from each participant's own residual, so it holds when they are not
    equally noisy. For an unweighted mean that is the usual t test.

    Parameters
    ----------
    design : GroupDesign
        Its rows in the order of `values`, with one contrast row. Default: a test of the mean.
    equivalence : float
        The smallest effect of interest, in the units of the effect.
    precision : Precision
        Any first-level variances to weight by, and groups that have their own variance.
    """
    values = np.asarray(values, float)
    if design is not None and (design.is_f or len(design.matrix) != len(values)):
        raise InputError("A region's design needs one row for each value, and a single effect.")
    present = np.isfinite(values)
    n, precision = int(present.sum()), (precision or Precision()).rows(present)
    if precision.variances is not None and not (precision.variances > 0).all():
        raise InputError("Each value needs a variance above zero, or none may have one.")
    try:
        design = one_sample(n) if design is None else design.rows(present)
    except InputError:
        who = "too few participants have" if n else "no participant has"
        return RegionTest(n, reason=f"{who} data in the region")
    column = values[present, None]
    plain = linear_model.fit(column, design)
    if np.isnan(plain.statistic[0]):
        reason = "the values do not vary between participants"
        return RegionTest(n, float(plain.effect[0]), reason=reason)

    found = _Estimates(column, design, precision)
    mean, error, dof = (float(each[0]) for each in (found.fit.effect, found.error, found.dof))
    sd, margin = found.sd(), scipy.special.stdtrit(dof, 0.975) * error
    bound = np.nan if equivalence is None else equivalence
    return RegionTest(
        n=n,
        mean=mean,
        t=mean / error,
        p=float(found.p(tail)[0]),
        p_permutation=found.p_permutation(0, tail, permutations, seed),
        dof=int(dof) if dof.is_integer() else dof,
        sd=sd,
        ci_low=float(mean - margin),
        ci_high=float(mean + margin),
        effect_size=mean / sd * _step(design),
        p_equivalence=float(scipy.special.stdtr(dof, (abs(mean) - bound) / error)),
    )


def p_without_each(
    values: np.ndarray,
    design: GroupDesign | None,
    tail: Tail,
    precision: Precision,
    left_out: np.ndarray,
    permutations: int | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Repeat a testable `region_test` without each of the rows `left_out` in turn.

    Returns its t test's p values or, with `permutations`, those by permutation. One is NaN where
    the test cannot do without that participant.
    """
    present, p = np.isfinite(values), np.full(len(left_out), np.nan)
    design = (design or one_sample(len(values))).rows(present)
    columns = np.where(np.arange(len(values))[:, None] == left_out, np.nan, values[:, None])[
        present
    ]
    usable = linear_model.is_estimable(design, ~np.isnan(columns))
    equal = np.where(np.isnan(columns), np.inf, 1)
    plain = linear_model.fit(columns[:, usable], design, equal[:, usable])
    usable[usable] = np.isfinite(plain.statistic)
    if usable.any():
        found = _Estimates(columns[:, usable], design, precision.rows(present))
        p[usable] = (
            [found.p_permutation(each, tail, permutations, seed) for each in range(usable.sum())]
            if permutations
            else found.p(tail)
        )
    return p


class _Estimates:
    """A design fitted to each column of values, in which NaN is missing.

    Weights are estimated under the null hypothesis, since otherwise they would favour whatever
    effect arose by chance. Groups' variances cannot be: a real difference would pass for one.
    """

    def __init__(self, values: np.ndarray, design: GroupDesign, precision: Precision) -> None:
        self.values, self.design, self.precision = values, design, precision
        self.null_variances = self.variances = precision.total(values, design.partition()[1])
        if precision.groups is not None:
            self.variances = precision.total(values, design.matrix.to_numpy(float))
        self.fit = fit = linear_model.fit(values, design, self.variances)
        self.error, self.dof = (
            (fit.error, fit.dof.astype(float)) if precision.equal else sandwich(fit)
        )

    def p(self, tail: Tail) -> np.ndarray:
        height = _turned(self.fit.effect / self.error, tail)
        return np.asarray((1 + (tail == "two")) * scipy.special.stdtr(self.dof, -height))

    def p_permutation(self, column: int, tail: Tail, permutations: int, seed: int) -> float:
        variances = None if self.null_variances is None else self.null_variances[:, [column]]
        fit = linear_model.fit(self.values[:, [column]], self.design, variances)
        ways = Rearrangements(
            self.design, permutations, seed, fit.weighted or not self.precision.equal
        )
        null = _null_t(fit, ways)
        null[0] = fit.statistic[0]
        null = _turned(null, tail)
        return float(p_values(null[:1], null)[0])

    def sd(self) -> float:
        free = (1 - self.fit.leverage) / (1 if self.variances is None else self.variances)
        return float(np.sqrt((self.fit.residuals**2).sum() / free.sum()))


def _turned(t: np.ndarray, tail: Tail) -> np.ndarray:
    """Turn t so that larger is more extreme."""
    return {"two": np.abs(t), "positive": t, "negative": -t}[tail]


def _step(design: GroupDesign) -> float:
    """The SD of what a slope is taken over; 1 for a mean or a difference between groups."""
    return 1.0 if design.compares_groups else float(design.partition()[0].std(ddof=1))


def _null_t(fit: linear_model.LinearFit, ways: Rearrangements) -> np.ndarray:
    parts, dof, residuals = [], int(fit.dof[0]), linear_model.unit(fit.null_residuals)
    for start in range(0, ways.count, _BATCH):
        projections = (ways.weights(fit.basis[..., 0], start, start + _BATCH) @ residuals)[..., 0]
        unexplained = (1 - (projections**2).sum(axis=0)).clip(1e-15)
        parts.append(projections[0] * np.sqrt(dof / unexplained))
    return np.concatenate(parts)
