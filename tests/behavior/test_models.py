"""Each staple model against its equations, written again, and against planted parameters."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from behavior import bandits
from scipy import special

from latentbold.behavior import builtin_models, fit, simulate
from latentbold.tables.files import read_table


def at(table, model, **values):
    return fit(table, model, "individual", set=values).latents()


@pytest.fixture(scope="module")
def trials():
    table = bandits.agent(np.random.default_rng(0), 0.3, 3)
    return table.assign(arm=(table["choice"] == "right").astype(int))


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("gain_loss", {"alpha_gain": 0.5, "alpha_loss": 0.1}),
        (
            "gain_loss",
            {"alpha_gain": 0.2, "alpha_loss": 0.4, "forgetting": 0.1, "perseveration": 1},
        ),
        ("forgetting", {"alpha": 0.3, "forgetting": 0.2, "initial_value": 0.5}),
        ("perseveration", {"alpha": 0.3, "perseveration": -0.7}),
    ],
)
def test_rescorla_wagner_variants(trials, model, values):
    start = values.get("initial_value", 0.0)
    q, last, expected = np.full(2, start), np.zeros(2), []
    for arm, reward in zip(trials["arm"], trials["outcome"], strict=True):
        expected.append(special.softmax(3 * q + values.get("perseveration", 0) * last)[arm])
        error, last = reward - q[arm], np.eye(2)[arm]
        q[arm] += (
            values.get("alpha", values.get("alpha_gain" if error > 0 else "alpha_loss")) * error
        )
        q[1 - arm] = start + (1 - values.get("forgetting", 0)) * (q[1 - arm] - start)
    found = at(trials, f"rescorla_wagner_{model}", beta=3, **values)
    np.testing.assert_allclose(found["p_choice"], expected)


def test_pearce_hall(trials):
    q, attention, expected = np.zeros(2), np.ones(2), []
    for arm, reward in zip(trials["arm"], trials["outcome"], strict=True):
        error = reward - q[arm]
        expected.append((special.softmax(3 * q)[arm], attention[arm], error))
        q[arm] += 0.6 * attention[arm] * error
        attention[arm] = 0.3 * abs(error) + 0.7 * attention[arm]
    found = at(trials, "pearce_hall", kappa=0.6, eta=0.3, beta=3)
    np.testing.assert_allclose(found[["p_choice", "associability", "rpe"]], expected)


def test_kalman_filter_equals_gaussian_process_regression(trials):
    found = at(trials, "kalman_filter", drift=0.3, beta=3)
    for t in (5, 40, 119):
        past = np.flatnonzero(trials["arm"][:t] == trials["arm"][t])
        kernel = 4 + 0.09 * np.minimum.outer([*past, t], [*past, t])
        weights = np.linalg.solve(kernel[:-1, :-1] + np.eye(len(past)), kernel[-1, :-1])
        assert found["chosen_value"][t] == pytest.approx(weights @ trials["outcome"][past])
        variance = kernel[-1, -1] - weights @ kernel[-1, :-1]
        assert found["chosen_uncertainty"][t] ** 2 == pytest.approx(variance)


def test_model_based_errors_are_unsigned_model_free_ones(trials):
    free, based = (at(trials, name, alpha=0.14, beta=6) for name in ("model_free", "model_based"))
    np.testing.assert_allclose(based["spe"], free["rpe"].abs())
    np.testing.assert_allclose(based["p_choice"], free["p_choice"])


TWO_STEP = {
    "alpha1": 0.5,
    "alpha2": 0.4,
    "beta1": 5,
    "beta2": 4,
    "eligibility": 0.6,
    "perseveration": 0.2,
}


def two_step_agent(rng, weight, count=200):
    first, second, counts, last, rows = (
        np.zeros(2),
        np.zeros((2, 2)),
        np.zeros((2, 2)),
        np.zeros(2),
        [],
    )
    phase = rng.uniform(0, 6, (2, 2))
    for t in range(count):
        lead = np.sign(np.trace(counts) - np.trace(counts[::-1]))
        transition = 0.5 + 0.2 * lead * (2 * np.eye(2) - 1)
        net = weight * transition @ second.max(axis=1) + (1 - weight) * first
        p1 = special.softmax(5 * net + 0.2 * last)
        a = rng.choice(2, p=p1)
        s = 1 - a if rng.random() < 0.7 else a
        p2 = special.softmax(4 * second[s])
        b = rng.choice(2, p=p2)
        r = float(rng.random() < 0.5 + 0.4 * np.sin(t / 10 + phase[s, b]))
        rows.append((a, s, b, r, p1[a] * p2[b], 1 - transition[a, s], r - second[s, b]))
        first[a] += 0.5 * (second[s, b] - first[a]) + 0.5 * 0.6 * (r - second[s, b])
        second[s, b] += 0.4 * (r - second[s, b])
        counts[a, s] += 1
        last = np.eye(2)[a]
    return pd.DataFrame(
        rows, columns=["choice", "state", "second_choice", "outcome", "p_choice", "spe", "rpe"]
    )


def test_two_step():
    table = two_step_agent(np.random.default_rng(0), 0.6)
    names = ["p_choice", "spe", "rpe"]
    np.testing.assert_allclose(at(table, "two_step", weight=0.6, **TWO_STEP)[names], table[names])
    table.loc[3, ["second_choice", "outcome"]] = np.nan
    scores = fit(table, "two_step", "individual").scores
    assert scores[["n_choices", "n_missed"]].to_numpy().tolist() == [[399, 1]]


@pytest.mark.parametrize("weight", [0.1, 0.9])
def test_simulated_two_step_agents_give_back_their_weight(weight):
    rng = np.random.default_rng(1)
    played = simulate(
        two_step_agent(rng, 0.5, 2000), "two_step", TWO_STEP | {"weight": weight}, rng
    )
    assert (played["choice"] != played["state"]).mean() == pytest.approx(0.7, abs=0.04)
    found = fit(played, "two_step", "individual", set=TWO_STEP).parameters
    assert found["weight"].item() == pytest.approx(weight, abs=0.12)


@pytest.mark.parametrize(
    ("dataset", "column", "missing"),
    [("ds005", "respcat", -1), ("ds001734", "participant_response", "NoResp")],
)
def test_prospect_theory_equals_logistic_regression_on_real_gambles(
    shared, dataset, column, missing
):
    statsmodels = pytest.importorskip("statsmodels.api")
    for folder in sorted((shared / "data/bids_layouts" / dataset).glob("sub-*")):
        table = pd.concat(map(read_table, sorted(folder.glob("func/*events.tsv"))))
        keys = {"columns": {"choice": column}, "missing": {"choice": [missing]}, "free": ["bias"]}
        found = fit(table.drop(columns="onset"), "prospect_theory", "individual", **keys)
        table = table[table[column] != missing]
        accepted = table[column].astype(str).str.contains("1|accept")
        design = statsmodels.add_constant(table[["gain", "loss"]])
        reference = statsmodels.Logit(accepted, design).fit(disp=0)
        assert found.scores["nll"].item() == pytest.approx(-reference.llf, abs=1e-4)
        aversion = -reference.params["loss"] / reference.params["gain"]
        assert found.parameters["loss_aversion"].item() == pytest.approx(aversion, rel=1e-3)


@pytest.mark.parametrize("k", [0.002, 0.02, 0.2])
def test_hyperbolic_discounting_recovers_rates_of_any_size(k):
    rng = np.random.default_rng(0)
    amount, delay = rng.uniform(20, 120, 1500), rng.integers(1, 180, 1500)
    later = rng.random(1500) < special.expit(0.4 * (amount / (1 + k * delay) - 20))
    table = pd.DataFrame({"amount_later": amount, "delay_later": delay, "choice": later})
    found = fit(table.assign(amount_sooner=20), "hyperbolic_discounting", "individual").parameters
    np.testing.assert_allclose(found[["k", "beta"]].iloc[0], [k, 0.4], rtol=0.25)


def test_the_manual_names_every_model_parameter_and_latent():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "models.md").read_text() + (docs / "times-and-ratings.md").read_text()
    for model in builtin_models().values():
        for name in (model.name, *model.parameters, *model.latents):
            stem = re.sub("_(green|red|blue)$", "_<colour>", name.removesuffix("_pre"))
            assert f"`{re.sub('_(left|middle|right)$', '_<position>', stem)}`" in page
