"""Regional tests of participants who differ in noise, against other programs and null data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from latentbold import roi
from latentbold.roi.statistics import p_without_each
from latentbold.stats.group_design import group_design


def test_groups_with_their_own_variances_get_welchs_test():
    arms = np.repeat(["a", "b"], [12, 30])
    values = np.random.default_rng(0).normal(1, np.where(arms == "a", 2, 1)) + (arms == "a")
    design = group_design(pd.DataFrame({"arm": arms}), "arm")
    found = roi.region_test(values, design, precision=roi.Precision(groups=arms))
    welch = stats.ttest_ind(values[:12], values[12:], equal_var=False)
    assert (found.t, found.dof, found.p) == pytest.approx((welch.statistic, welch.df, welch.pvalue))


def test_a_weighted_slope_has_reml_weights_and_hc2_errors():
    rng = np.random.default_rng(1)
    x, within = rng.lognormal(size=20), rng.lognormal(0, 1.5, 20)
    values = rng.normal(0, np.sqrt(within + 2))

    def deviance(between):
        w = 1 / (within + between)
        return w @ (values - np.average(values, weights=w)) ** 2 + np.log(w.sum()) - np.log(w).sum()

    between = optimize.minimize_scalar(deviance, bounds=(0, 50)).x
    root = (within + between) ** -0.5
    expected = sm.OLS(values * root, sm.add_constant(x) * root[:, None]).fit(cov_type="HC2")
    design = group_design(pd.DataFrame({"x": x}), "x")
    found = roi.region_test(values, design, precision=roi.Precision(within))
    assert (found.mean, found.t) == pytest.approx(
        (expected.params[1], expected.tvalues[1]), rel=1e-4
    )


@pytest.mark.parametrize("known", ["exactly", "up to a factor", "not at all"])
def test_twelve_noisy_participants_against_thirty_differ_in_five_percent(known):
    rng, arms, p = np.random.default_rng(2), np.repeat(["a", "b"], [12, 30]), []
    design, sd = group_design(pd.DataFrame({"arm": arms}), "arm"), np.where(arms == "a", 2, 1)
    for _ in range(200):
        within = sd**2 * rng.lognormal(0, 0.7, 42)
        given = {"exactly": within, "up to a factor": 20 * within, "not at all": None}[known]
        precision = roi.Precision(given, known == "up to a factor", arms)
        values = rng.normal(3, np.sqrt(within + sd**2))
        p.append(roi.region_test(values, design, "positive", 20, precision=precision).p)
    assert stats.kstest(p, "uniform").pvalue > 0.01
    assert stats.binomtest(int(np.sum(np.less(p, 0.05))), len(p), 0.05).pvalue > 0.01


@pytest.mark.parametrize("seed", range(6))
def test_leaving_each_out_equals_testing_without_them(seed):
    rng = np.random.default_rng(seed)
    values, arms = rng.normal(0.5, 1, 11), np.resize(["a", "b"], 11)
    values[3] = np.nan
    design = group_design(pd.DataFrame({"arm": arms}), "arm") if seed % 2 else None
    variances = rng.lognormal(-1, 1, 11) if seed > 1 else None
    precision = roi.Precision(variances, groups=arms if seed == 3 else None, equal=seed == 5)
    expected = [
        roi.region_test(
            np.where(np.arange(11) == n, np.nan, values),
            design,
            "positive",
            20,
            precision=precision,
        ).p
        for n in range(11)
    ]
    found = p_without_each(values, design, "positive", precision, np.arange(11))
    assert found == pytest.approx(expected, abs=1e-3)
