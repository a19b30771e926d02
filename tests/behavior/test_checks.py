"""Simulation, recovery, confusion, prediction and summaries."""

import numpy as np
import pandas as pd
import pytest
from behavior import bandits
from scipy import stats

from latentbold import behavior
from latentbold.behavior.checks.payoffs import InferredPayoffs, StatedPayoffs
from latentbold.behavior.checks.simulation import Simulator
from latentbold.behavior.summaries import t_test
from latentbold.bids_templates.charpentier2020 import task
from latentbold.core.errors import InputError

RW, STICKY = "rescorla_wagner", "rescorla_wagner_perseveration"


@pytest.fixture(scope="module")
def trials():
    return bandits.study(12, alpha=np.linspace(0.1, 0.8, 12), trials=200)


@pytest.fixture(scope="module")
def sticky(trials):
    rng, values = np.random.default_rng(0), {"alpha": 0.3, "beta": 3, "perseveration": 1.2}
    played = [
        behavior.simulate(rows, STICKY, values, rng) for _, rows in trials.groupby("participant_id")
    ]
    return trials.assign(**pd.concat(played)[["choice", "outcome"]])


def test_agents_choose_with_the_models_probabilities_and_get_their_options_payoffs():
    rng = np.random.default_rng(0)
    payoffs = rng.random((6000, 3)) < [0.2, 0.5, 0.7]
    table = pd.DataFrame(
        {"choice": ["a"] * 6000, "outcome": 1.0, "offered": ["a|b|c", "a|b"] * 3000}
    )
    table.loc[7, "choice"], table.loc[8, "outcome"] = None, np.nan
    played = behavior.simulate(table, RW, {"alpha": 0.2, "beta": 3}, rng, {"outcome": payoffs})
    assert played["choice"].isna().tolist() == table["choice"].isna().tolist()
    assert "c" not in set(played["choice"][1::2])
    arms = played["choice"].map({"a": 0, "b": 1, "c": 2})[9:].astype(int)
    np.testing.assert_array_equal(played["outcome"][9:], payoffs[arms.index, arms])
    assert np.isnan(played["outcome"][8])
    found = behavior.fit(played.assign(offered=table["offered"]), RW, "individual").parameters
    np.testing.assert_allclose(found[["alpha", "beta"]].iloc[0], [0.2, 3], rtol=0.12)


def test_unseen_payoffs_are_inferred_without_the_bias_of_choice():
    rng, tables = np.random.default_rng(0), []
    blank = pd.DataFrame({"choice": ["a"] * 150, "outcome": 1.0})
    for n in range(60):
        chance = rng.uniform(0.1, 0.9, 2)
        results = {"outcome": rng.random((150, 2)) < chance}
        played = behavior.simulate(
            blank, RW, {"alpha": 0.3, "beta": 4}, rng, results, options=["a", "b"]
        )
        tables.append(played.assign(participant_id=f"{n:02}", a=chance[0], b=chance[1]))
    table = pd.concat(tables)
    true = table.groupby("participant_id")[["a", "b"]].first().to_numpy()
    assert table["outcome"].mean() > true.mean() + 0.05
    for payoffs, tolerance in [({}, 0.07), ({"a": "a", "b": "b"}, 0.03)]:
        sample = behavior.fit(table, RW, "pooled", payoffs=payoffs).sample
        source = StatedPayoffs(sample) if payoffs else InferredPayoffs(sample, "outcome")
        drawn = np.array(
            [source.draw(name, 20, rng).mean(axis=(0, 1)) for name in sample.participants]
        )
        assert abs((drawn - true).mean()) < 0.015
        assert np.abs(drawn - true).mean() < tolerance


def test_stated_payoffs_in_points_are_used_as_they_are():
    rng = np.random.default_rng(0)
    points, arms = rng.integers(0, 100, (50, 2)), rng.integers(2, size=50)
    table = pd.DataFrame(
        {"choice": arms, "outcome": points[range(50), arms], "x": points[:, 0], "y": points[:, 1]}
    )
    sample = behavior.fit(table, RW, "individual", payoffs={0: "x", 1: "y"}).sample
    np.testing.assert_array_equal(StatedPayoffs(sample).draw("1", 1, rng)[0], points)
    with pytest.raises(InputError, match="one column for each of 0, 1"):
        behavior.fit(table, RW, "individual", payoffs={0: "x"})


def test_a_model_with_more_inputs_gets_outcomes_for_the_simulated_choices():
    rng = np.random.default_rng(0)
    events = task.simulate(rng, 8)
    source, target = (
        behavior.fit(events, name, "individual") for name in ("imitation", "outcome_rl")
    )
    played = Simulator(source.sample).study(source.estimates.values, rng)
    before, after = target.sample.records, Simulator(target.sample).adopt(played, rng).records
    np.testing.assert_array_equal(after["choice"], played.records["choice"])
    changed = after["outcome_token"] != before["outcome_token"]
    assert changed.any() and (after["choice"] != before["choice"])[changed].all()


def test_recovery_is_good_with_many_trials_and_poor_with_few(trials):
    many, few = (
        behavior.recover(behavior.fit(table, RW, "individual")).summary.set_index("name")
        for table in (trials, trials[(trials["run"] == 1) & (trials["trial"] <= 15)])
    )
    assert many["r"]["alpha"] > 0.8
    assert many["r"]["rpe"] > 0.98
    assert few["rmse"]["alpha"] > 2 * many["rmse"]["alpha"]
    assert few["r_low"]["chosen_value"] < many["r_low"]["chosen_value"]


def test_confusion_tells_different_models_apart_and_shares_ties(sticky):
    fits = [behavior.fit(sticky, name) for name in (RW, STICKY)]
    assert behavior.confusion(*fits, studies=2)["studies"].tolist() == [1, 0, 0, 1]
    twins = [behavior.fit(sticky, name, "pooled") for name in ("model_free", "model_based")]
    assert (behavior.confusion(*twins, studies=1)["studies"] == 0.5).all()
    with pytest.raises(InputError, match="one method"):
        behavior.confusion(fits[0], twins[0])


def test_the_predictive_check_catches_a_missing_mechanism(sticky):
    wrong, right = (
        behavior.predictive_check(behavior.fit(sticky, name), simulations=200).set_index(
            "statistic"
        )
        for name in (RW, STICKY)
    )
    repeats = sticky.groupby("participant_id")["choice"].apply(
        lambda c: (c == c.shift())[1:].mean()
    )
    assert right["observed"]["stay"] == pytest.approx(repeats.mean())
    assert wrong["p"]["stay_after_bad"] < 0.02
    assert (right["p"].filter(like="stay") > 0.05).all()


@pytest.mark.parametrize("method", ["individual", "pooled"])
def test_cross_validation_never_sees_the_participant_it_scores(trials, method):
    two = trials[trials["participant_id"].isin(["sub-01", "sub-12"])]
    scores = behavior.cross_validate(behavior.fit(two, RW, method))
    other = behavior.fit(two[200:], RW, "individual").parameters.iloc[0].to_dict()
    expected = behavior.fit(two[:200], RW, "individual", set=other).latents()["p_choice"].mean()
    assert scores["sub-01"] == pytest.approx(expected)


def test_averages_count_each_trial_once():
    events = pd.DataFrame(
        {
            "trial": [1, 1, 1, 2, 3, 3],
            "x": [1, 1, 1, 0, np.nan, 5],
            "side": ["a", None, "a", "a", "b", None],
        }
    )
    assert behavior.average(events, "x") == {(): 2.0}
    assert behavior.average(events, "2 * x", by=["side"]) == {("a",): 1.0, ("b",): 10.0}
    assert behavior.average(events, "x", {"trial": 3}, minus={"side": "a"}) == {(): 4.5}


def cells(data, *levels):
    return pd.DataFrame(
        data, columns=pd.MultiIndex.from_product(levels, names=list("ab")[: len(levels)])
    )


def test_anova_and_t_match_statsmodels_and_scipy():
    anova = pytest.importorskip("statsmodels.stats.anova")
    means = cells(
        np.random.default_rng(0).normal(np.arange(6) / 5, 1, (12, 6)), ["x", "y"], [1, 2, 3]
    )
    long = means.stack(["a", "b"]).rename_axis(["who", "a", "b"]).rename("y").reset_index()
    expected = anova.AnovaRM(long, "y", "who", ["a", "b"]).fit().anova_table
    found = behavior.repeated_anova(means)
    np.testing.assert_allclose(found["value"], expected["F Value"])
    assert found["p"][0] == pytest.approx(expected["Pr > F"].iloc[0])
    values = means.iloc[:, 0].to_numpy()
    assert t_test(values, "")["p"] == pytest.approx(stats.ttest_1samp(values, 0).pvalue)


def test_anova_holds_its_level_without_sphericity():
    rng = np.random.default_rng(0)
    draws = rng.normal(0, [0.2, 0.2, 0.2, 0.2, 3], (600, 20, 5))
    p = np.array([behavior.repeated_anova(cells(data, range(5)))["p"].item() for data in draws])
    assert 0.025 < (p < 0.05).mean() < 0.075
