"""Intervals, parameter tests, held-out scores, and summaries of groups."""

import numpy as np
import pandas as pd
import pytest
import tomlkit
from behavior import bandits
from running import latentbold as command
from scipy import optimize, special, stats

import latentbold
from benchmarks.parameters import coverage, errors, studies
from latentbold import behavior
from latentbold.behavior.summaries import mixed_anova
from latentbold.core.errors import InputError


def two_groups(difference=1.5, count=16, trials=100, seed=0):
    rng, second = np.random.default_rng(seed), np.arange(count) % 2
    rates = special.expit(rng.normal(-1.2 + difference * second, 0.4))
    table = studies.learners(rng, pd.DataFrame({"alpha": rates, "beta": 5.0}), trials)
    who = table["participant_id"].str[4:].astype(int)
    return table.assign(
        group=np.where(who % 2, "patient", "control"), score=10 + 4 * (who % 2) + who / 9
    )


def test_a_profile_interval_ends_where_scipy_finds_the_likelihood_ratio_at_its_limit():
    trials = bandits.study(1)
    fit = behavior.fit(trials, "rescorla_wagner", "individual", set={"initial_value": 0})
    for end in fit.intervals.loc[0, ["ci_low", "ci_high"]]:
        best = optimize.minimize_scalar(
            lambda beta, end=end: bandits.likelihood(trials, end, beta)[0], bounds=(0, 50)
        )
        assert 2 * (best.fun - fit.scores["nll"].item()) == pytest.approx(3.84, abs=0.05)


@pytest.mark.parametrize("case", ["usual", "near 1"])
def test_participants_intervals_cover_their_true_values(case):
    shares = pd.DataFrame([coverage.covered(case, seed) for seed in range(10)]).mean()
    for method in ("hierarchical", "individual"):
        assert 0.9 <= np.mean([shares[method, name] for name in ("alpha", "beta")]) <= 0.98
    assert np.mean([shares[key] for key in shares.index if key[0] in ("median", "pooled")]) >= 0.85


def test_the_population_is_in_the_datas_units():
    rng, tables = np.random.default_rng(0), []
    log_k = rng.normal(-5.6, 0.5, 12)
    for n, k in enumerate(np.exp(log_k)):
        amount, delay = rng.uniform(20, 60, 200), rng.integers(1, 360, 200)
        later = rng.random(200) < special.expit(0.6 * (amount / (1 + k * delay) - 20))
        columns = {"amount_later": amount, "delay_later": delay, "choice": later}
        tables.append(pd.DataFrame(columns).assign(amount_sooner=20, participant_id=n))
    fit = behavior.fit(pd.concat(tables), "hyperbolic_discounting")
    k = fit.population.iloc[0]
    assert (k["scale"], k["mean"]) == ("log", pytest.approx(log_k.mean(), abs=0.1))
    assert k["median"] == pytest.approx(np.exp(k["mean"]))
    assert np.log([k["ci_low"], k["ci_high"]]) == pytest.approx(
        stats.ttest_1samp(log_k, 0).confidence_interval(), abs=0.12
    )
    true = behavior.recover(fit, 2).values.query("parameter == 'k'")["true"]
    assert np.log(true).mean() == pytest.approx(-5.6, abs=0.4)


def test_with_exact_estimates_the_tests_are_the_usual_ones():
    """Ratings this precise leave nothing to the population model but a t test."""
    rng, group = np.random.default_rng(0), np.array(["a"] * 14 + ["b"] * 7)
    start, score = rng.normal(50 + 8 * (group == "b"), 6 + 4 * (group == "b")), rng.normal(size=21)
    people = pd.DataFrame({"alpha": 0.0, "noise": 0.5, "initial_value": start})
    trials = studies.predictors(rng, people, 60)
    fit = behavior.fit(trials, "delta_rule", set={"alpha": 0, "noise": 0.5})
    table = pd.DataFrame({"participant_id": fit.parameters.index, "group": group, "score": score})
    for keys, usual, effect in [
        (
            {"by": "group"},
            stats.ttest_ind(start[:14], start[14:], equal_var=False),
            start[:14].mean() - start[14:].mean(),
        ),
        ({"against": {"initial_value": 50}}, stats.ttest_1samp(start, 50), start.mean() - 50),
    ]:
        row = behavior.parameter_test(fit, table, **keys).table.iloc[0]
        assert row["t"] == pytest.approx(usual.statistic, rel=0.03)
        assert row["effect"] == pytest.approx(effect, abs=0.05)
    slope = behavior.parameter_test(fit, table, by="score").table["effect"].item()
    assert slope == pytest.approx(np.polyfit(score, start, 1)[0], abs=0.05)


def test_a_value_far_outside_the_bounds_is_found_and_evidence_grows_with_distance():
    rng, is_second = np.random.default_rng(0), np.arange(12) % 2
    start = rng.normal(900 + 200 * is_second, 10)
    people = pd.DataFrame({"alpha": 0.3, "noise": 2.0, "initial_value": start})
    trials = studies.predictors(rng, people, 40)
    fit = behavior.fit(
        trials.assign(group=trials["participant_id"].str[4:].astype(int) % 2 + 1), "delta_rule"
    )
    assert fit.population["median"].iloc[-1] == pytest.approx(start.mean(), rel=0.01)
    tests = [behavior.parameter_test(fit, against={"alpha": x}) for x in (0.29, 0.2, 0.01)]
    p = [test.table["p"].item() for test in tests]
    assert p[2] < p[1] < min(p[0], 1e-9)
    row = behavior.parameter_test(fit, by="group", levels=[2, 1]).table.iloc[-1]
    assert row["comparison"] == "2 - 1" and row["ci_low"] < 200 < row["ci_high"] and row["t"] > 20


def test_identical_groups_give_even_p_values():
    p = [errors.simulated("the smaller is noisier", seed, trials=50)[0] for seed in range(40)]
    assert stats.kstest(p, "uniform").pvalue > 0.01 and np.sum(np.less(p, 0.05)) <= 5


@pytest.fixture(scope="module")
def grouped():
    return behavior.fit(two_groups(), "rescorla_wagner", prior_by="group", **studies.FROM_HALF)


def test_a_planted_difference_is_found_in_its_units_and_only_there(grouped):
    alpha, beta = behavior.parameter_test(
        grouped, by="group", levels=["control", "patient"], sign="negative"
    ).table.to_dict("records")
    assert alpha["comparison"] == "control - patient"
    assert alpha["ci_low"] < special.expit(-1.2) - special.expit(0.3) < alpha["ci_high"] < 0
    assert (alpha["verdict"], beta["verdict"]) == ("supported", "not supported")
    assert alpha["p_holm"] == pytest.approx(2 * alpha["p"])
    assert (
        behavior.parameter_test(grouped, by="score", parameters="alpha").table["ci_low"].item() > 0
    )


def test_two_conditions_are_compared_within_participants_and_between_groups():
    halves = [two_groups(difference, seed=n).assign(run=n) for n, difference in enumerate([0, 2.5])]
    keys = {"split": {"alpha": "run"}, "reset": "run", **studies.FROM_HALF}
    fit = behavior.fit(pd.concat(halves), "rescorla_wagner", "pooled", **keys)
    between = {"between": ["alpha_1", "alpha_0"]}
    assert (
        behavior.parameter_test(fit, where={"group": "patient"}, **between).table["ci_low"].item()
        > 0.2
    )
    assert (
        behavior.parameter_test(fit, where={"group": "control"}, **between).table["p"].item() > 0.05
    )
    assert behavior.parameter_test(fit, by="group", **between).table["ci_high"].item() < 0
    assert set(behavior.held_out(fit)["held_out"]) == {"trials"}  # a run is a level of the split


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs `by`"),
        ({"against": {"alpha": 0}}, "Compare this fit with one"),
        ({"against": {"initial_value": 0}}, "holds initial_value"),
        ({"between": ["alpha", "beta"]}, "bounds or units"),
        ({"by": "group", "parameters": "alhpa"}, "alpha"),
        ({"by": "gruop"}, "group"),
        ({"by": "gap"}, "no value for sub-002"),
        ({"by": "worded"}, "sub-002 has 'unknown'"),
        ({"by": "slip"}, "'Control' for sub-002, but 'control'"),
        ({"by": "coded"}, "999 for sub-002"),
        ({"by": "group", "sign": "positive"}, "which group comes first"),
        ({"by": "group", "levels": ["control", "patients"]}, "no level 'patients'"),
        ({"by": "group", "where": {"group": "nobody"}}, "needs 5 participants"),
    ],
)
def test_a_question_without_an_answer_is_refused(grouped, keys, message):
    table = two_groups().groupby("participant_id", as_index=False).first()
    third = table.index == 2
    table["gap"], table["slip"] = table["score"].mask(third), table["group"].mask(third, "Control")
    table["coded"] = table["score"].mask(third, 999)
    table["worded"] = table["score"].astype(object).mask(third, "unknown")
    with pytest.raises(InputError, match=message):
        behavior.parameter_test(grouped, table, **keys)


def test_a_group_that_changes_within_a_participant_is_refused_with_its_line(grouped, tmp_path):
    trials = two_groups(count=6, trials=20)
    trials.loc[3, "group"] = "Control"
    path = bandits.save(trials, tmp_path / "trials.tsv")
    with pytest.raises(InputError, match="line 5: 'group' is 'Control', but 'control'"):
        latentbold.fit(path, tmp_path / "out", PLAN)
    with pytest.raises(InputError, match="`split` the fit"):
        behavior.parameter_test(grouped, by="outcome")


def test_held_out_runs_prefer_the_true_model_where_other_peoples_estimates_do_not():
    rng, rates = np.random.default_rng(0), np.tile([[0.8, 0.05], [0.05, 0.8]], (4, 1))
    people = pd.DataFrame(rates, columns=["alpha_gain", "alpha_loss"]).assign(beta=8.0)
    trials = studies.learners(rng, people, 200)
    trials["run"] = (trials["trial"] - 1) // 50
    true, plain = (
        behavior.fit(trials, name, **studies.FROM_HALF)
        for name in ("rescorla_wagner_gain_loss", "rescorla_wagner")
    )
    ours, theirs = behavior.held_out(true), behavior.held_out(plain)
    assert set(ours["held_out"]) == {"runs"}
    gain = ours["held_out_log_likelihood"] - theirs["held_out_log_likelihood"]
    assert stats.ttest_1samp(gain, 0, alternative="greater").pvalue < 0.01
    fitted = -true.scores["nll"] / true.scores["n_choices"]
    assert 0 < (fitted - ours["held_out_log_likelihood"]).mean() < 0.05


def test_groups_get_welchs_tests():
    rng, group = np.random.default_rng(0), np.repeat(["a", "b", "c"], [12, 7, 5])
    data = rng.normal(0, np.repeat([1, 2, 3], [12, 7, 5])[:, None], (24, 2))
    index, columns = pd.Index(group, name="group"), pd.Index(["x", "y"], name="cue")
    found = mixed_anova(pd.DataFrame(data, index, columns)).set_index("effect")["p"]
    from statsmodels.stats.oneway import anova_oneway

    for effect, scores in {"group": data.mean(axis=1), "group x cue": np.diff(data)[:, 0]}.items():
        assert found[effect] == pytest.approx(anova_oneway(scores, group).pvalue)


PLAN = {
    "behavior": {
        "rl": {"model": "rescorla_wagner", **studies.FROM_HALF},
        "alone": {"model": "rescorla_wagner", "method": "individual", **studies.FROM_HALF},
    },
    "parameter_test": {
        "patients": {"fit": "rl", "by": "group", "parameters": "alpha", "sign": "negative"}
        | {"levels": ["control", "patient"]}
    },
    "summary": {
        "rate": {"value": "alone.alpha", "by": "group"},
        "pulled": {"value": "rl.alpha * score", "against": 0},
    },
}


@pytest.fixture
def bids(tmp_path):
    trials = two_groups(2.5, 8).assign(
        run=1, duration=1.0, onset=lambda table: table["trial"] * 4.0
    )
    people = trials.groupby("participant_id", as_index=False)[["group", "score"]].first()
    bandits.save(people, tmp_path / "bids/participants.tsv")
    (tmp_path / "plan.toml").write_text(tomlkit.dumps(PLAN))
    return bandits.save_bids(trials.drop(columns=["group", "score"]), tmp_path / "bids")


def test_a_locked_test_is_confirmatory_until_it_changes_or_was_seen_first(bids, tmp_path):
    plan, out = tmp_path / "plan.toml", tmp_path / "out"

    def status(folder):
        table = latentbold.fit(bids, folder, plan, report=False).table("parameter_tests")
        return table["status"].item(), str(table["status_reason"].item())

    assert status(tmp_path / "early")[0] == "exploratory"
    command("lock", plan)
    assert "without it" in status(tmp_path / "early")[1]
    assert status(out)[0] == "confirmatory"
    plan.write_text(plan.read_text().replace("negative", "either"))
    assert "changed" in status(out)[1]


def test_the_command_prints_and_draws_the_test_and_summarises_parameters(bids, tmp_path):
    done = command("fit", bids, tmp_path / "out", "--plan", tmp_path / "plan.toml")
    assert "control - patient" in done.stdout and "Summary pulled gets no test" in done.stderr
    results = latentbold.open_results(tmp_path / "out")
    assert results.table("parameter_tests")["effect"].item() < -0.3
    assert "parameter test patients" in results.figures
    assert (
        "The hypothesis is that the effect is negative" in (tmp_path / "out/methods.md").read_text()
    )
    rates = results.table("parameters").query("parameter == 'alpha'")
    assert rates["value"].between(rates["ci_low"], rates["ci_high"]).all()
    own, pulled = (rates.query("fit == @name")["value"].to_numpy() for name in ("alone", "rl"))
    welch = stats.ttest_ind(own[::2], own[1::2], equal_var=False)
    assert results.table("summary_tests")["p"].tolist() == pytest.approx([welch.pvalue])
    scores = pd.read_csv(bids / "participants.tsv", sep="\t")["score"]
    np.testing.assert_allclose(results.table("summaries")["value"][8:], pulled * scores)


def test_a_mistake_in_a_test_is_found_before_any_fit(bids, tmp_path):
    plan = PLAN | {"parameter_test": {"t": {"fit": "rl", "by": "age"}}}
    with pytest.raises(InputError, match="parameter_test.t.*age"):
        latentbold.fit(bids, tmp_path / "out", plan)
    assert not (tmp_path / "out").exists()
