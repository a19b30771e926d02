import numpy as np
import pandas as pd
import pytest
from scipy import stats

from latentbold import roi
from latentbold.stats.group_design import group_design

ALTERNATIVES = {"two": "two-sided", "positive": "greater", "negative": "less"}


@pytest.mark.parametrize("tail", ALTERNATIVES)
def test_one_sample_matches_scipy(tail):
    values = np.random.default_rng(0).normal(0.5, 1, 10)
    found = roi.region_test([*values, np.nan], tail=tail, equivalence=1.2)
    expected = stats.ttest_1samp(values, 0, alternative=ALTERNATIVES[tail])
    assert (found.n, found.t, found.p) == pytest.approx((10, expected.statistic, expected.pvalue))
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.ci_low, found.ci_high) == pytest.approx(interval)
    assert found.effect_size == pytest.approx(values.mean() / values.std(ddof=1))
    exact = stats.permutation_test(
        (values,), np.mean, permutation_type="samples", alternative=ALTERNATIVES[tail]
    )
    assert found.p_permutation == pytest.approx(exact.pvalue)
    upper = stats.ttest_1samp(values, 1.2, alternative="less").pvalue
    lower = stats.ttest_1samp(values, -1.2, alternative="greater").pvalue
    assert found.p_equivalence == pytest.approx(max(upper, lower))


def test_two_groups_match_scipy():
    values = np.random.default_rng(1).normal(size=11)
    design = group_design(pd.DataFrame({"arm": ["drug"] * 4 + ["placebo"] * 7}), "arm")
    found = roi.region_test(values, design, "positive", precision=roi.Precision(equal=True))
    assert design.meaning == "arm drug minus arm placebo"
    assert found.mean == pytest.approx(values[:4].mean() - values[4:].mean())
    groups = values[:4], values[4:]
    assert found.p == pytest.approx(stats.ttest_ind(*groups, alternative="greater").pvalue)
    exact = stats.permutation_test(groups, lambda a, b: a.mean() - b.mean(), alternative="greater")
    assert found.p_permutation == pytest.approx(exact.pvalue)


def test_permutation_p_is_uniform_beside_a_strong_nuisance():
    random, p = np.random.default_rng(2), []
    age = random.normal(size=16)
    table = pd.DataFrame({"age": age, "score": age + random.normal(size=16)})
    design = group_design(table, "score")
    for seed in range(300):
        values = 20 * age + random.standard_t(4, 16)
        p.append(roi.region_test(values, design, permutations=200, seed=seed).p_permutation)
    assert stats.kstest(p, "uniform").pvalue > 0.01


@pytest.mark.parametrize("values", [[np.nan] * 5, [1, np.nan, np.nan], [0.3] * 5])
def test_what_cannot_be_tested_says_why(values):
    found = roi.region_test(values)
    assert np.isnan(found.p) and found.reason


def test_holm():
    adjusted = roi.holm([0.04, np.nan, 0.01, 0.03])
    assert adjusted == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


@pytest.mark.parametrize(("size", "power"), [(0.5, 0.8), (-0.8, 0.9), (0.1, 0.8), (1.5, 0.9)])
def test_sample_size_matches_statsmodels(size, power):
    solver = pytest.importorskip("statsmodels.stats.power").TTestPower()
    expected = solver.solve_power(abs(size), alpha=0.05, power=power, alternative="larger")
    assert roi.sample_size(size, 0.05, power) == np.ceil(expected)


def test_the_size_of_a_slope_does_not_depend_on_the_covariates_unit():
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    for unit in (1, 0.001):
        design = group_design(pd.DataFrame({"x": x * unit}), "x")
        found = roi.region_test(0.5 * x + noise, design, permutations=20)
        assert found.effect_size == pytest.approx(0.5, abs=0.05)
