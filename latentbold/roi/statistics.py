"""Tests of a region's values across participants, and the sample sizes that they need."""

from dataclasses import dataclass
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
from latentbold.stats.permutation import Rearrangements, p_values

_BATCH = 10000
_LARGEST_SAMPLE = 10**9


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
        The residual standard deviation between participants.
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


@checked
def region_test(
    values: ArrayLike,
    design: GroupDesign | None = None,
    tail: Literal["two", "positive", "negative"] = "two",
    permutations: Permutations = 10000,
    equivalence: PositiveFloat | None = None,
    seed: NonNegativeInt = 0,
) -> RegionTest:
    """Test one value a participant by t and by permutation. NaN is missing, never zero.

    Parameters
    ----------
    design : GroupDesign
        Its rows in the order of `values`, with one contrast row. Default: a test of the mean.
    equivalence : float
        The smallest effect of interest, in the units of the effect.
    """
    values = np.asarray(values, float)
    if design is not None and (design.is_f or len(design.matrix) != len(values)):
        raise InputError("A region's design needs one row for each value, and a single effect.")
    present = np.isfinite(values)
    n = int(present.sum())
    try:
        design = one_sample(n) if design is None else design.rows(present)
    except InputError:
        who = "too few participants have" if n else "no participant has"
        return RegionTest(n, reason=f"{who} data in the region")
    fit = linear_model.fit(values[present, None], design)
    mean, error, t = float(fit.effect[0]), float(fit.error[0]), float(fit.statistic[0])
    if np.isnan(t):
        return RegionTest(n, mean, reason="the values do not vary between participants")

    dof, sign = design.dof, -1 if tail == "negative" else 1
    null = sign * _null_t(Rearrangements(fit, permutations, seed), dof)
    null[0] = sign * t
    null = np.abs(null) if tail == "two" else null
    sd, margin = np.sqrt((fit.residuals**2).sum() / dof), scipy.special.stdtrit(dof, 0.975) * error
    bound = np.nan if equivalence is None else equivalence
    return RegionTest(
        n=n,
        mean=mean,
        t=t,
        p=float((1 + (tail == "two")) * scipy.special.stdtr(dof, -null[0])),
        p_permutation=float(p_values(null[:1], null)[0]),
        dof=dof,
        sd=float(sd),
        ci_low=float(mean - margin),
        ci_high=float(mean + margin),
        effect_size=float(mean / sd * _step(design)),
        p_equivalence=float(scipy.special.stdtr(dof, (abs(mean) - bound) / error)),
    )


def _step(design: GroupDesign) -> float:
    """The SD of what a slope is taken over; 1 for a mean or a difference between groups."""
    used = design.matrix.loc[:, design.contrast[0] != 0]
    return float(design.partition()[0].std(ddof=1)) if used.nunique().max() > 3 else 1.0


def holm(p: ArrayLike) -> np.ndarray:
    """Holm's adjusted p values. NaN, a test that could not be made, is not counted."""
    p = np.asarray(p, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def sample_size(effect_size: float, level: float = 0.05, power: float = 0.8) -> int:
    """The participants that a one-tailed one-sample t test needs to detect Cohen's d."""

    if not (0 < level < power < 1 and 0 < abs(effect_size) < np.inf):
        raise InputError("A sample size needs a finite, non-zero effect and 0 < level < power < 1.")
    size = abs(effect_size)
    # The z test needs fewer than the t test, so counting up from it takes only a few steps.
    n = max(2, int(((scipy.special.ndtri(power) - scipy.special.ndtri(level)) / size) ** 2))
    while n < _LARGEST_SAMPLE:
        if (
            scipy.stats.nct.sf(scipy.special.stdtrit(n - 1, 1 - level), n - 1, size * np.sqrt(n))
            >= power
        ):
            break
        n += 1
    return n


def _null_t(ways: Rearrangements, dof: int) -> np.ndarray:
    parts = []
    for start in range(0, ways.count, _BATCH):
        projections = (ways.weights(start, start + _BATCH) @ ways.data)[..., 0]
        unexplained = (1 - (projections**2).sum(axis=0)).clip(1e-15)
        parts.append(projections[0] * np.sqrt(dof / unexplained))
    return np.concatenate(parts)
