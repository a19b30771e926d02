"""Choices with their times: the density, the two models, their simulation and their inputs."""

import numpy as np
import pandas as pd
import pytest
from running import read_tsv
from scipy import integrate, stats

import latentbold
from benchmarks.parameters import studies
from latentbold import behavior
from latentbold.behavior import wiener
from latentbold.core.errors import InputError

AGENT = {"drift": 1.2, "boundary": 1.6, "nondecision": 0.35, "start": 0.4, "lapse": 0}
AS_HDDM = {"lapse": 0.05, "initial_value": 0.5}


def played(count=200, seed=0, evidence=1.0, **changes):
    blank = pd.DataFrame({"choice": ["no"] * count, "response_time": 1.0, "evidence": evidence})
    rng, values = np.random.default_rng(seed), AGENT | changes
    agent = behavior.simulate(blank, "drift_diffusion", values, rng, options=["no", "yes"])
    return agent.assign(evidence=evidence)


def test_the_density_matches_fifty_digit_sums(reference):
    table = pd.read_csv(reference / "wiener/densities.tsv", sep="\t")
    found = [
        wiener(t, side == "upper", drift, boundary, start=start, drift_sd=sd)
        for t, side, drift, boundary, start, sd, _ in table.to_numpy()
    ]
    np.testing.assert_allclose(found, table["logpdf_exact"], rtol=0, atol=1e-10)


def test_varying_nondecision_times_average_the_density():
    rng = np.random.default_rng(0)
    for _ in range(100):
        time, drift, boundary, start, sd, width = rng.uniform(
            [0.4, -3, 0.6, 0.25, 0, 0.01], [2, 3, 3, 0.75, 1.5, 0.6]
        )
        keys = {"drift": drift, "boundary": boundary, "start": start, "drift_sd": sd}

        def density(nondecision, time=time, keys=keys):
            return np.exp(wiener(time, True, nondecision=nondecision, **keys))

        exact = integrate.quad(density, 0.4 - width / 2, min(0.4 + width / 2, time))[0] / width
        found = np.exp(wiener(time, True, nondecision=0.4, nondecision_range=width, **keys))
        assert found == pytest.approx(exact, rel=1e-3, abs=1e-5)


def test_only_a_lapse_explains_a_response_before_the_nondecision_time():
    assert wiener(0.2, True, 1, 2, 0.3) == -np.inf
    assert wiener(0.2, True, 1, 2, 0.3, lapse=0.05) == pytest.approx(np.log(0.005))


@pytest.mark.parametrize("changes", [{}, {"drift": -4, "boundary": 0.4, "nondecision": 1.65}])
def test_agents_have_the_known_choice_probability_and_mean_time(changes):
    agent, (v, a, t0, z, _) = played(20_000, **changes), (AGENT | changes).values()
    upper = np.expm1(-2 * v * a * z) / np.expm1(-2 * v * a)
    chosen, mean = agent["choice"] == "yes", a * (upper - z) / v
    assert stats.binomtest(chosen.sum(), len(agent), upper).pvalue > 0.001
    assert stats.ttest_1samp(agent["response_time"], t0 + mean).pvalue > 0.001
    np.testing.assert_allclose(agent["p_choice"], np.where(chosen, upper, 1 - upper), atol=2e-4)
    np.testing.assert_allclose(agent["expected_decision_time"], mean)


def test_agents_times_follow_random_walks_and_their_lapses_end():
    count, rng = 3000, np.random.default_rng(1)
    drifts = rng.normal(1.2, 0.8, count)
    choice, time = studies.first_passages(rng, drifts, np.full(count, 1.6))
    time += rng.uniform(0.25, 0.45, count)
    lapses = rng.random(count) < 0.2
    walked = np.where(choice, time, -time)
    walked[lapses] = rng.uniform(-5, 5, lapses.sum())
    agent = played(count, start=0.5, lapse=0.2, drift_sd=0.8, nondecision_range=0.2)
    signed = agent["response_time"].where(agent["choice"] == "yes", -agent["response_time"])
    assert stats.ks_2samp(signed, walked).pvalue > 0.01


def test_confidence_is_the_chance_that_the_drift_favoured_the_choice():
    count, rng = 4000, np.random.default_rng(2)
    sides = rng.choice([-1.0, 1.0], count)
    drifts = rng.normal(0.8 * sides, 1.0)
    choice, time = studies.first_passages(rng, drifts, np.full(count, 1.6))
    trials = pd.DataFrame({"choice": choice, "response_time": time + 0.35, "evidence": sides})
    keys = AGENT | {"drift": 0.8, "start": 0.5, "drift_sd": 1.0}
    confidence = behavior.fit(trials, "drift_diffusion", "pooled", set=keys).latents()["confidence"]
    right = pd.Series((drifts > 0) == choice)
    thirds = pd.qcut(confidence, 3, labels=False)
    np.testing.assert_allclose(
        right.groupby(thirds).mean(), confidence.groupby(thirds).mean(), atol=0.03
    )
    assert right.groupby(thirds).mean().is_monotonic_increasing


def test_a_fit_recovers_the_agents_and_its_predictions_show_a_wrong_model():
    evidence = np.tile([-1.0, 0.25, 2.0], 100)
    people = {f"sub-{n}": played(300, n, evidence, boundary=1.3 + n / 10) for n in range(6)}
    trials = pd.concat(people, names=["participant_id"]).reset_index(level=0)
    right = behavior.fit(trials, "drift_diffusion", free="start", set={"lapse": 0})
    medians = right.population.set_index("parameter")["median"]
    np.testing.assert_allclose(medians, [1.2, 1.55, 0.35, 0.4], rtol=0.06)
    wrong = behavior.fit(trials, "drift_diffusion", name="wrong", set={"nondecision": 0.05})
    assert behavior.compare(right, wrong)["delta"].tolist()[1] > 100
    checks = [behavior.predictive_check(fit, simulations=100) for fit in (right, wrong)]
    fast = [table[table["statistic"] == "response_time_q10"] for table in checks]
    assert "evidence 0.25, chose yes" in set(fast[0]["condition"])
    assert (fast[0]["p"] > 0.01).all() and (fast[1]["p"] < 0.05).mean() > 0.6
    assert behavior.confusion(right, wrong, studies=1)["studies"].iloc[0] == 1


@pytest.mark.parametrize(
    ("value", "message"), [(0, "above zero"), (-0.4, "above zero"), (850, "milliseconds")]
)
def test_an_impossible_time_is_refused_with_its_row(value, message):
    trials = played(30)
    trials.loc[7, "response_time"] = value
    with pytest.raises(InputError, match=f"row 7, column 'response_time'.*{message}"):
        behavior.fit(trials, "drift_diffusion", "pooled")
    trials.loc[7, "choice"] = None  # beside no response, it is only a filler
    assert behavior.fit(trials, "drift_diffusion", "pooled").scores["n_missed"].item() == 1


def test_times_off_a_clock_are_refused():
    trials = played(60)
    with pytest.raises(InputError, match="clock"):
        behavior.fit(
            trials.assign(response_time=trials["response_time"].cumsum()),
            "drift_diffusion",
            "pooled",
        )


def test_a_choice_without_a_time_is_not_scored_and_a_third_option_is_refused():
    trials = played(60)
    trials.loc[7, "response_time"] = np.nan
    assert behavior.fit(trials, "drift_diffusion", "pooled").scores["n_choices"].item() == 59
    trials.loc[::3, "choice"] = "maybe"
    with pytest.raises(InputError, match="not a choice between two options"):
        behavior.fit(trials, "drift_diffusion", "pooled")


def test_a_model_with_times_is_not_ranked_against_one_without():
    people = pd.DataFrame({"alpha": [0.3], "drift": 3.0, "boundary": 1.5, "nondecision": 0.3})
    trials = studies.learners(np.random.default_rng(0), people, 60)
    models = "rescorla_wagner", "rescorla_wagner_diffusion"
    fits = [behavior.fit(trials, name, "pooled", **studies.FROM_HALF) for name in models]
    assert behavior.compare(*fits)["set"].tolist() == [1, 2]


def test_likelihoods_and_the_population_match_hddm(shared):
    trials, folder = studies.pst(shared), shared / "data/pst_rlddm"
    names = {"scaling": "drift", "separation": "boundary", "ndt": "nondecision"}
    theirs = pd.read_csv(folder / "loglik_at_posterior_mean.tsv", sep="\t").rename(columns=names)
    fit = behavior.fit(trials, "rescorla_wagner_diffusion", set=AS_HDDM)
    for row in theirs.to_dict("records"):
        records = fit.sample.of(str(row["participant"]))
        nll = fit.sample.trace(records, {name: row[name] for name in fit.sample.space.free})[0]
        assert -nll == pytest.approx(row["loglik_lapse_skip_first"], abs=1e-6)
    posterior = pd.read_csv(folder / "hddm_posterior.tsv", sep="\t", index_col="parameter")
    ours = fit.population.set_index("parameter")
    averages = np.exp(ours["mean"] + ours["variance"] / 2)  # HDDM's are means, but for alpha's
    found = [ours.loc["alpha", "mean"], *averages.drop("alpha")]
    ends = posterior.loc[["alpha", "v", "a", "t"]]
    assert pd.Series(found, ends.index).between(ends["q2.5"], ends["q97.5"]).all()


def test_one_plan_goes_from_times_to_a_controlled_regional_test(shared, tmp_path):
    bids = shared / "data/bang2018_decision_roi"
    plan = studies.dots_plan(bids, tmp_path)
    plan["data"] = {"exclude": sorted(path.name for path in bids.glob("sub-*"))[8:]}
    plan["behavior"]["ddm"] |= {"free": ["drift_sd"], "split": {"drift": "condition"}}
    latentbold.run(bids, tmp_path / "out", plan, report=False)
    controls = read_tsv(tmp_path / "out/controls.tsv")
    assert controls["control"].tolist() == ["response_time"]
    assert controls["n"].item() == 8 and np.isfinite(controls["t"]).all()
