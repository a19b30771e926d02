"""Ratings and predictions, several responses at once, the HGF, and forgone outcomes."""

import math

import numpy as np
import pandas as pd
import pytest
from behavior import bandits
from scipy import stats

from benchmarks.parameters import studies
from latentbold import behavior
from latentbold.behavior import (
    Choice,
    Number,
    Positive,
    Rating,
    Real,
    ResponseTime,
    binary,
    model,
    normal,
)
from latentbold.core.errors import InputError


@pytest.mark.parametrize("study", [1, 2])
def test_happiness_matches_the_least_squares_fits(shared, study):
    fit = behavior.fit(
        studies.happiness(study, shared), "happiness", "individual", set={"baseline": 0}
    )
    path = shared / f"data/gaedeke_happiness/study{study}_parameters.tsv"
    theirs = pd.read_csv(path, sep="\t", index_col=0).filter(like="refit").rename(index=str)
    ours = fit.parameters.iloc[:, :4].assign(r2=fit.scores["pseudo_r2"]).loc[theirs.index]
    np.testing.assert_allclose(ours.mean(), theirs.mean(), atol=2e-3)
    inside = ours["gamma"] > 0.01  # their lower bound
    np.testing.assert_allclose(ours[inside], theirs[inside], atol=0.01)


def predictions(noise=6.0, count=6):
    people = pd.DataFrame({"alpha": [0.4] * count, "noise": noise, "initial_value": 50.0})
    return studies.predictors(np.random.default_rng(0), people, 80)


def test_the_delta_rule_scores_normal_errors_and_learns_from_missed_trials():
    trials, values = predictions(count=1), {"alpha": 0.3, "noise": 5, "initial_value": 40}
    trials.loc[4, "prediction"] = np.nan
    beliefs = pd.Series([40, *trials["outcome"]]).ewm(alpha=0.3, adjust=False).mean()[:-1]
    fit = behavior.fit(trials, "delta_rule", "pooled", set=values)
    np.testing.assert_allclose(fit.latents()["belief"], beliefs)
    nll = -np.nansum(stats.norm.logpdf(trials["prediction"], beliefs, 5))
    assert fit.scores[["nll", "n_choices", "n_missed"]].iloc[0].tolist() == pytest.approx(
        [nll, 79, 1]
    )


@pytest.mark.parametrize("noise", [1e-3, 6, 4000])
def test_agents_ratings_are_normal_at_any_scale(noise):
    blank = pd.concat([predictions(count=1)] * 30, ignore_index=True).drop(columns="trial")
    values = {"alpha": 0.4, "noise": noise, "initial_value": 50}
    agent = behavior.simulate(blank, "delta_rule", values, np.random.default_rng(0))
    assert stats.kstest((agent["prediction"] - agent["belief"]) / noise, "norm").pvalue > 0.01


def test_every_check_runs_on_ratings():
    trials = predictions()
    fit, fixed = (
        behavior.fit(trials, "delta_rule", name=name, set=held)
        for name, held in {"free": {}, "fixed": {"alpha": 0.9}}.items()
    )
    np.testing.assert_allclose(fit.population["median"][:2], [0.4, 6], rtol=0.08)
    scores = [behavior.held_out(one)["held_out_log_likelihood"].mean() for one in (fit, fixed)]
    assert scores[0] == pytest.approx(-stats.norm(0, 6).entropy(), abs=0.08) and scores[1] < -3.6
    assert behavior.recover(fit, 1).summary.set_index("name").loc["belief", "r"] > 0.99
    assert behavior.predictive_check(fit, simulations=50)["statistic"][2] == "prediction_q50"
    assert behavior.confusion(fit, fixed, studies=1)["studies"].iloc[0] == 1


def test_ratings_that_never_vary_or_hold_a_code_are_refused():
    trials = predictions()
    with pytest.raises(InputError, match="only prediction"):
        behavior.fit(
            trials.assign(prediction=trials["prediction"].mask(trials.index < 80, 50)), "delta_rule"
        )
    trials.loc[3, "prediction"] = -999
    with pytest.raises(InputError, match="row 3.*far from every usual prediction"):
        behavior.fit(trials, "delta_rule")


@model(
    parameters={"bias": Real(), "slowing": Real(), "gain": Real(), "noise": Positive(high=5)},
    inputs={
        "choice": Choice(levels=("0", "1")),
        "time": ResponseTime(),
        "confidence": Rating(optional=True),
    },
)
def three_responses(p, trial, state, out):
    """A choice, its log-normal time, and on some trials a rating that follows that time."""
    log_time = math.log(trial.time)
    total = math.log(binary(p.bias, trial.choice))
    total += normal(log_time, p.slowing * trial.choice, 0.3) - log_time
    return total + normal(trial.confidence, p.gain * log_time, p.noise)


def test_a_users_model_of_three_responses_is_simulated_and_fitted_from_its_step():
    values = {"bias": 0.8, "slowing": 0.5, "gain": -2.0, "noise": 0.5}
    blank = pd.DataFrame({"choice": 0, "time": 1.0, "confidence": [0, np.nan] * 1500})
    agent = behavior.simulate(blank, three_responses, values, np.random.default_rng(0))
    assert agent["confidence"].isna().tolist() == blank["confidence"].isna().tolist()
    chosen, logs = agent["choice"].astype(int), np.log(agent["time"])
    errors = (logs - 0.5 * chosen) / 0.3, ((agent["confidence"] + 2 * logs) / 0.5).dropna()
    assert min(stats.kstest(each, "norm").pvalue for each in errors) > 0.01
    np.testing.assert_allclose(agent["p_choice"][chosen == 1], 1 / (1 + np.exp(-0.8)), atol=1e-4)
    fit = behavior.fit(agent, three_responses, "pooled")
    np.testing.assert_allclose(fit.parameters.iloc[0], list(values.values()), atol=0.1)
    assert fit.scores["n_choices"].item() == 4500


def test_a_density_that_is_not_in_logs_is_refused():
    @model(parameters={"mean": Real()}, inputs={"prediction": Rating()})
    def unlogged(p, trial, state, out):
        return math.exp(normal(trial.prediction, p.mean, 20.0))

    with pytest.raises(InputError, match="integrates to .* logarithm"):
        behavior.fit(predictions(), unlogged, "pooled")


@pytest.mark.parametrize(
    ("inputs", "fault"),
    [
        ({"x": Number()}, "must include"),
        ({"time": ResponseTime(), "choice": Choice()}, "Choice before it"),
        ({"choice": Choice(), "a": ResponseTime(), "b": ResponseTime()}, "two response times"),
        ({"choice": Choice(), "x": Number(), "y": Number(forgone="x")}, "both need after"),
    ],
)
def test_a_faulty_declaration_of_responses_is_refused(inputs, fault):
    with pytest.raises(InputError, match=fault):
        model(parameters={"a": Real()}, inputs=inputs)(lambda p, trial, state, out: 0.0)


def test_the_hgf_matches_the_canonical_trajectories(shared):
    theirs = pd.read_csv(shared / "reference/hgf/binary_3level.tsv", sep="\t")
    trials = pd.DataFrame({"observation": theirs["mu1"], "choice": theirs["response"]})
    ours = behavior.fit(trials, "hgf_binary", "pooled", set={"omega2": -2.5}).latents()
    names = {"prediction": "muhat1", "delta1": "da1", "delta2": "da2", "mu2": "mu2", "mu3": "mu3"}
    names |= {"sigma2": "sa2", "sigma3": "sa3", "epsilon2": "epsi2", "epsilon3": "epsi3"}
    np.testing.assert_allclose(ours[list(names)], theirs[list(names.values())], atol=6e-5)


def test_the_hgf_is_recovered_and_invalid_parameters_have_no_likelihood():
    rng = np.random.default_rng(0)
    seen = rng.random(2000) < np.repeat([0.9, 0.1] * 25, 40)
    blank = pd.DataFrame({"observation": seen.astype(int), "choice": 0})
    agent = behavior.simulate(blank, "hgf_binary", {"omega2": -3, "beta": 2}, rng)
    trials = blank.assign(choice=agent["choice"])
    fit = behavior.fit(trials, "hgf_binary", "pooled")
    np.testing.assert_allclose(fit.parameters.iloc[0, :2], [-3, 2], rtol=0.12)
    broken = behavior.fit(
        trials, "hgf_binary", "pooled", set={"omega2": 2, "omega3": 0, "kappa": 3}
    )
    assert broken.latents()["p_choice"].iloc[-1] == 0 and broken.scores["n_impossible"].item() > 0
    assert fit.scores["n_impossible"].item() == 0


def with_forgone(rng, trials=60):
    paid = (rng.random((trials, 2)) < [0.7, 0.4]).astype(float)
    choice = rng.integers(2, size=trials)
    rows = np.arange(trials)
    shown = {"outcome": paid[rows, choice], "forgone": paid[rows, 1 - choice]}
    return pd.DataFrame({"choice": choice, **shown}), paid


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rescorla_wagner", {"alpha": 0.3}),
        ("model_based", {"alpha": 0.3}),
        ("rescorla_wagner_forgetting", {"alpha": 0.3, "forgetting": 0.5}),
        ("rescorla_wagner_gain_loss", {"alpha_gain": 0.6, "alpha_loss": 0.1}),
        ("pearce_hall", {"kappa": 0.6, "eta": 0.4}),
        ("kalman_filter", {"drift": 0.3}),
    ],
)
def test_with_both_outcomes_shown_values_do_not_depend_on_the_choices(name, values):
    trials, paid = with_forgone(np.random.default_rng(0))
    keys = {"set": values | {"beta": 2, "initial_value": 0.5}, "options": [0, 1]}
    found = behavior.fit(trials, name, "pooled", **keys).latents()["chosen_value"]
    for option in (0, 1):
        always = pd.DataFrame({"choice": option, "outcome": paid[:, option]})
        alone = behavior.fit(always, name, "pooled", **keys).latents()["chosen_value"]
        chosen = trials["choice"] == option
        np.testing.assert_allclose(found[chosen], alone[chosen])
    ignoring = behavior.fit(trials, name, "pooled", columns={"forgone": "none"}, **keys)
    without = behavior.fit(trials.drop(columns="forgone"), name, "pooled", **keys)
    assert ignoring.scores["nll"].item() == without.scores["nll"].item()


def test_an_agent_who_chooses_otherwise_gets_the_forgone_outcome():
    rng = np.random.default_rng(0)
    trials, paid = with_forgone(rng)
    agent = behavior.simulate(trials, "rescorla_wagner", {"alpha": 0.3, "beta": 1}, rng)
    choice, rows = agent["choice"].astype(int), np.arange(len(paid))
    assert (choice != trials["choice"]).any()
    np.testing.assert_array_equal(agent["outcome"], paid[rows, choice])
    np.testing.assert_array_equal(agent["forgone"], paid[rows, 1 - choice])


def test_a_forgone_outcome_among_three_options_is_refused():
    trials = bandits.study(1, arms=["a", "b", "c"]).assign(forgone=1.0)
    with pytest.raises(InputError, match="does not have two"):
        behavior.fit(trials, "rescorla_wagner", "pooled")


def test_the_reversal_learner_acts_as_if_the_other_option_paid_the_opposite():
    trials, keys = bandits.study(1), {"set": {"alpha": 0.3, "beta": 3, "initial_value": 0.5}}
    fictive = trials.assign(forgone=1 - trials["outcome"])
    ours = behavior.fit(trials, "rescorla_wagner_reversal", "pooled", **keys).latents()
    shown = behavior.fit(fictive, "rescorla_wagner", "pooled", **keys).latents()
    np.testing.assert_allclose(ours[["rpe", "p_choice"]], shown[["rpe", "p_choice"]])
