import numpy as np
import pandas as pd
import pytest
from behavior import bandits
from scipy import special, stats

from latentbold.behavior import compare, fit
from latentbold.behavior.estimation.hierarchical import fit_population
from latentbold.behavior.estimation.likelihood import Likelihood
from latentbold.core.errors import InputError

RW = "rescorla_wagner"


@pytest.fixture(scope="module")
def trials():
    return bandits.study()


@pytest.fixture(scope="module")
def individual(trials):
    return fit(trials, RW, "individual")


@pytest.mark.parametrize("seed", range(8))
def test_likelihood_and_errors_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    arms, reset = ["a", "b", "c"][: 2 + seed % 2], seed > 3
    table = bandits.agent(rng, 0.3, 2, arms=arms)
    table.loc[rng.random(120) < 0.1, "outcome"] = np.nan
    table.loc[(rng.random(120) < 0.1) | (table["trial"] == 1), "choice"] = None
    values = {"alpha": rng.random(), "beta": 20 * rng.random()}
    found = fit(table, RW, "individual", set=values, reset="run" if reset else None)
    nll, errors = bandits.likelihood(table, **values, arms=arms, reset=reset)
    assert found.scores["nll"].item() == pytest.approx(nll, abs=1e-9)
    assert found.scores["n_choices"].item() == table["choice"].notna().sum()
    np.testing.assert_allclose(found.latents()["rpe"], errors, atol=1e-12)
    np.testing.assert_array_equal(found.latents()["missed"], table["choice"].isna())


def test_maximum_likelihood_matches_scipy(trials, individual):
    for name, table in list(trials.groupby("participant_id"))[:3]:
        reference = bandits.best(table)
        assert individual.scores["nll"][name] == pytest.approx(reference.fun, abs=1e-5)
        found = individual.parameters.loc[name, ["alpha", "beta"]]
        np.testing.assert_allclose(found, reference.x, rtol=1e-2)


def test_pooled_fit_matches_scipy_and_pays_for_its_parameters_once(trials):
    three = trials[trials["participant_id"] < "sub-04"]
    reference = bandits.best(*(table for _, table in three.groupby("participant_id")))
    row = compare(fit(three, RW, "pooled")).iloc[0]
    assert row["nll"] == pytest.approx(reference.fun, abs=1e-5)
    assert row["bic"] == pytest.approx(2 * reference.fun + 2 * np.log(360), abs=1e-4)
    assert row["aic"] == pytest.approx(2 * reference.fun + 4, abs=1e-4)


def test_each_participant_counts_their_own_trials(trials, individual):
    shorter = fit(trials.drop(index=range(207, 240)), RW, "individual")
    scores = shorter.scores.loc["sub-02"]
    assert scores["n_choices"] == 87
    assert scores["bic"] == pytest.approx(2 * scores["nll"] + 2 * np.log(87))
    assert (shorter.latents()["participant_id"] == "sub-02").sum() == 87
    pd.testing.assert_series_equal(shorter.scores.loc["sub-01"], individual.scores.loc["sub-01"])


@pytest.mark.parametrize("method", ["individual", "pooled", "hierarchical"])
@pytest.mark.parametrize("unit", [0.01, 20, 100])
def test_the_unit_of_the_outcome_changes_only_beta(trials, method, unit):
    plain = fit(trials, RW, method)
    scaled = fit(trials.assign(outcome=unit * trials["outcome"]), RW, method)
    np.testing.assert_allclose(scaled.scores["nll"], plain.scores["nll"], atol=1e-4)
    np.testing.assert_allclose(scaled.parameters * [1, unit, 1], plain.parameters, rtol=1e-3)


@pytest.mark.parametrize("method", ["individual", "pooled", "hierarchical"])
def test_order_labels_and_threads_change_nothing(method):
    table = bandits.study(30, trials=200)
    first = fit(table, RW, method)
    again = fit(table.sample(frac=1, random_state=0), RW, method, threads=3)
    pd.testing.assert_frame_equal(again.parameters, first.parameters, check_exact=True)
    pd.testing.assert_frame_equal(again.scores, first.scores, check_exact=True)
    backwards = 100 - table["participant_id"].str[4:].astype(int)
    renamed = fit(table.assign(participant_id=backwards), RW, method)
    np.testing.assert_allclose(renamed.parameters[::-1], first.parameters, rtol=1e-4)
    np.testing.assert_allclose(renamed.scores["ibic"].sum(), first.scores["ibic"].sum(), atol=1e-2)


def test_hierarchical_fit_finds_the_population_and_beats_individual_fits():
    rng = np.random.default_rng(1)
    true = np.column_stack([rng.normal(-0.6, 0.7, 80), rng.normal(1.3, 0.4, 80)])
    alpha, beta = special.expit(true[:, 0]), np.exp(true[:, 1])
    table = bandits.study(80, alpha=alpha, beta=beta)
    shrunken, alone = fit(table, RW), fit(table, RW, "individual")
    np.testing.assert_allclose(shrunken.population["mean"], true.mean(axis=0), atol=0.2)
    np.testing.assert_allclose(shrunken.population["variance"] ** 0.5, true.std(axis=0), atol=0.2)
    errors = [np.mean((one.parameters["alpha"] - alpha) ** 2) for one in (shrunken, alone)]
    assert errors[0] < 0.7 * errors[1]
    assert shrunken.scores["converged"].all()


def test_evidence_and_modes_match_quadrature():
    table = bandits.study(5, alpha=np.linspace(0.1, 0.7, 5), trials=60)
    found = fit(table, RW, set={"beta": 4})
    prior = fit_population(Likelihood(found.sample, bounded=False), found.sample.spans, seed=0)
    (mean,), (variance,) = prior.mean, prior.variance
    grid, total = mean + np.sqrt(variance) * np.linspace(-5, 5, 101), 0
    for name, rows in table.groupby("participant_id"):
        nll = np.array([bandits.likelihood(rows, special.expit(x), 4)[0] for x in grid])
        joint = stats.norm.logpdf(grid, mean, np.sqrt(variance)) - nll
        total += special.logsumexp(joint) + np.log(grid[1] - grid[0])
        mode = special.logit(found.parameters["alpha"][name])
        assert abs(mode - grid[joint.argmax()]) < grid[1] - grid[0]
    assert compare(found)["ibic"].item() == pytest.approx(-2 * total + 2 * np.log(300), abs=0.1)


def test_a_prior_for_each_group_equals_fitting_the_groups_apart():
    table = bandits.study(10, alpha=np.repeat([0.15, 0.6], 5))
    table["group"] = np.where(table["participant_id"] < "sub-06", "slow", "fast")
    both = fit(table, RW, prior_by="group", set={"initial_value": 0})
    slow = fit(table[table["group"] == "slow"], RW, set={"initial_value": 0})
    pd.testing.assert_frame_equal(both.parameters[:5], slow.parameters)
    with pytest.raises(InputError, match="level 'fast' of prior_by has only 4"):
        fit(table[table["participant_id"] != "sub-10"], RW, prior_by="group")


def test_too_few_for_a_prior_names_the_alternatives(trials):
    with pytest.raises(InputError, match=r"at least 5 .* only 4.*individual.*pooled"):
        fit(trials[trials["participant_id"] < "sub-05"], RW)


def test_split_gives_each_level_its_own_value(trials):
    table = trials.assign(frame=np.where(trials["trial"] % 2, "gain", "loss"))
    table.loc[table["participant_id"] == "sub-02", "frame"] = "gain"
    found = fit(table, RW, "individual", split={"alpha": "frame"})
    row, own = found.parameters.loc["sub-01"], table[:120]
    rates = np.where(own["frame"] == "gain", row["alpha_gain"], row["alpha_loss"])
    assert found.scores["nll"].iloc[0] == pytest.approx(
        bandits.likelihood(own, rates, row["beta"])[0]
    )
    assert np.isnan(found.parameters.loc["sub-02", "alpha_loss"])
    assert (found.scores["aic"] - 2 * found.scores["nll"]).round().tolist()[:2] == [6, 4]
    errors = found.latents(alpha=0.2)["rpe"][:120]
    np.testing.assert_allclose(errors, bandits.likelihood(own, 0.2, 1)[1])


def test_a_freed_parameter_is_fitted(trials, individual):
    freed = fit(trials, RW, "individual", free=["initial_value"])
    assert (individual.parameters["initial_value"] == 0).all()
    assert (freed.parameters["initial_value"] != 0).all()
    assert (freed.scores["nll"] <= individual.scores["nll"] + 1e-6).all()


@pytest.mark.parametrize("method", ["individual", "hierarchical"])
def test_uninformative_participants_are_fitted_and_flagged(trials, method):
    table = trials.copy()
    table.loc[table["participant_id"] == "sub-04", "choice"] = "left"
    table.loc[table["participant_id"] == "sub-05", "choice"] = ["left", "right"] * 60
    found = fit(table, RW, method)
    assert np.isfinite(found.parameters).all().all()
    assert found.scores["only_option"].tolist() == ["", "", "", "left", "", ""]
    assert found.scores["at_chance"].tolist() == [False] * 4 + [True, False]
    if method == "individual":
        assert "beta" in found.scores["at_bound"]["sub-04"]


def test_only_fits_of_the_same_choices_are_ranked(trials, individual):
    rival = fit(trials, "rescorla_wagner_gain_loss", "individual")
    fewer = fit(trials, RW, "individual", where={"run": 1}, name="first_run")
    table = compare(individual, rival, fewer).set_index("fit")
    assert table["set"].tolist() == [1, 1, 2]
    assert table["protected_exceedance"][RW] > 0.8
    assert np.isnan(table["protected_exceedance"]["first_run"])


def test_values_start_among_outcomes_that_are_far_from_zero(trials):
    points = trials.assign(outcome=35 + 55 * trials["outcome"])
    two = points[points["participant_id"] < "sub-03"]
    assert 35 <= fit(two, RW, "individual").latents()["chosen_value"][0] <= 90
    assert fit(two, RW, "individual", set={"initial_value": 0}).latents()["chosen_value"][0] == 0
