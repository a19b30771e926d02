"""The ten observational-learning models against the published Study 1 data and figures."""

import json
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from running import latentbold, read_tsv

from latentbold import behavior
from latentbold.behavior.data.sample import Sample
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.estimation.fitting import Estimates
from latentbold.behavior.estimation.result import Fit, by_participant, fit_sample
from latentbold.behavior.summaries import t_test
from latentbold.bids_templates.charpentier2020 import signatures, task
from latentbold.tables.files import read_table

CORRECTED = ["emulation_rl_dynamic", "outcome_rl"]  # the released forms of these two have quirks
MODELS = [
    *("emulation_optimal", "emulation", "imitation", "imitation_dynamic", "emulation_rl"),
    *("arbitration", "arbitration_trust", "arbitration_one_step", *CORRECTED),
]
CELLS = ["volatility", "uncertainty"]


@pytest.fixture(scope="module")
def study(shared):
    folder = shared / "data/charpentier2020_study1"
    trials, saved = read_table(folder / "trials.tsv"), read_tsv(folder / "parameters.tsv")

    @cache
    def at(model, method="authors_mle"):
        """A fit with saved estimates in place of ours."""
        settings = Setup.of(behavior.find_model(model), name=model)
        sample = Sample(
            {k: Trials(t, settings) for k, t in by_participant(trials).items()}, settings
        )
        rows = saved[(saved["model"] == model) & (saved["method"] == method)]
        values = rows.pivot(index="participant_id", columns="parameter", values="value")
        nll = rows.groupby("participant_id")["nll"].first().to_numpy()
        free = values[list(sample.space.free)].to_numpy()
        ends = np.full((*free.shape, 2), np.nan)
        found = Estimates(free, ends, nll, nll > 0, nll * np.nan, pd.DataFrame())
        return Fit(sample, "individual", None, 0, found)

    figures = json.loads((folder / "summary.json").read_text())
    return SimpleNamespace(folder=folder, trials=trials, at=at, figures=figures)


def by_cell(trials, values):
    tables = by_participant(trials.assign(value=np.asarray(values))).values()
    means = pd.DataFrame([behavior.average(table, "value", by=CELLS) for table in tables])
    return means.set_axis(pd.MultiIndex.from_tuples(means.columns, names=CELLS), axis="columns")


@pytest.mark.parametrize("model", MODELS)
def test_likelihood_at_saved_estimates(study, model):
    saved = study.at(model, "refit_mle_corrected" if model in CORRECTED else "authors_mle")
    nll = -np.log(saved.latents().set_index("participant_id")["p_choice"]).groupby(level=0).sum()
    np.testing.assert_allclose(nll, saved.estimates.nll, rtol=0, atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_every_participant_reaches_the_best_known_fit(study, model):
    best = study.at(model, "refit_mle_corrected" if model in CORRECTED else "refit_mle")
    found = best.refit(best.sample).scores
    assert (found["nll"] < best.estimates.nll + 0.01).all()
    assert found["converged"].all()
    assert (found["n_choices"].sum(), found["n_missed"].sum()) == (2372, 28)


def test_ibic(study):
    ibic = {}
    for model in MODELS:
        scores = fit_sample(study.at(model).sample, "hierarchical", None, 0, 1).scores
        assert scores["converged"].all()
        ibic[model] = scores["ibic"].sum()
        if model != "emulation_rl_dynamic":  # its reference is for the released form alone
            expected = study.figures["models"][model]["refit_em"]["ibic"]
            assert ibic[model] == pytest.approx(expected, abs=10), model
    order = sorted(ibic, key=ibic.get)
    assert (order[0], order[-1]) == ("arbitration_one_step", "outcome_rl")
    assert set(order[1:3]) == {"arbitration", "arbitration_trust"}


@pytest.mark.parametrize("model", [name for name in MODELS if name != "emulation_rl_dynamic"])
def test_out_of_sample_accuracy(study, model):
    expected = study.figures["models"][model]["accuracy"]
    found = 100 * behavior.cross_validate(study.at(model)).mean()
    assert found == pytest.approx(expected["mean_choice_probability"], abs=0.3)
    assert found == pytest.approx(expected["paper"], abs=1.5)


@pytest.mark.parametrize("model", ["arbitration", "arbitration_one_step"])
def test_latents(study, model):
    expected = read_tsv(study.folder / "latents.tsv.gz").query("model == @model").iloc[:, 5:]
    found = study.at(model).latents()
    assert set(found.columns[3:]) == {*expected.dropna(axis=1, how="all"), "missed"}
    np.testing.assert_allclose(found.reindex(columns=expected.columns), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("model", ["arbitration", "arbitration_one_step"])
def test_weights_by_condition(study, model):
    expected = study.figures["arbitration_weight"][model]["authors_mle"]
    means = by_cell(study.trials, study.at(model).latents()["arbitration_weight"])
    for cell, value in means.mean().items():
        assert value == pytest.approx(expected["_".join(cell)], abs=1e-4)
    t = t_test((means["volatile", "low"] - means["stable", "high"]).to_numpy(), "")["value"]
    assert t == pytest.approx(expected["t_volatile_low_vs_stable_high"], abs=0.01)
    f = behavior.repeated_anova(means)["value"][:2]
    np.testing.assert_allclose(f, [expected["f_volatility"], expected["f_uncertainty"]], atol=0.1)


def test_where_each_strategy_explains_more(study):
    emulation, imitation = (
        study.at(name).latents()["p_choice"] for name in ("emulation", "imitation")
    )
    expected = study.figures["choice_probability_emulation_minus_imitation"]
    for cell, value in by_cell(study.trials, emulation - imitation).mean().items():
        assert value == pytest.approx(expected["_".join(cell)]["mean"], abs=1e-4)


def test_correlation_of_the_two_update_signals(study):
    groups = study.at("arbitration_one_step").latents().groupby("participant_id")
    found = np.mean([rows["kl_divergence"].corr(rows["action_repeat"]) for _, rows in groups])
    assert found == pytest.approx(study.figures["r_kl_divergence_action_repeat"], abs=1e-3)


def test_share_of_correct_choices(study):
    shares = [
        behavior.average(rows, "correct")[()] for rows in by_participant(study.trials).values()
    ]
    assert np.mean(shares) == pytest.approx(study.figures["mean_accuracy"], abs=1e-4)


def test_logistic_signatures(study):
    table = signatures.tests(by_participant(study.trials), seed=0).set_index(
        ["effect", "statistic"]
    )
    for effect, expected in study.figures["regression"].items():
        rows = table.loc[f"{effect} effect"]
        assert rows["estimate"]["t"] == pytest.approx(expected["mean"], abs=0.005)
        assert rows["value"]["t"] == pytest.approx(expected["t"], abs=0.05)
        assert rows["p"]["sign flips"] < 0.001


@pytest.mark.parametrize("model", ["arbitration", "emulation", "imitation", "arbitration_one_step"])
def test_posterior_predictive_signatures(study, model):
    table = behavior.predictive_check(study.at(model), signatures.signature).set_index("statistic")
    for effect, expected in study.figures["posterior_predictive"][model].items():
        assert table["mean"][effect] == pytest.approx(expected["mean"], abs=0.02)


def test_refitted_weights(study):
    saved = study.at("arbitration")
    means = by_cell(study.trials, saved.refit(saved.sample).latents()["arbitration_weight"])
    gap = (means["volatile", "low"] - means["stable", "high"]).to_numpy()
    assert means["volatile", "low"].mean() == pytest.approx(0.5963, abs=0.05)
    assert gap.mean() == pytest.approx(0.1319, abs=0.01)
    assert t_test(gap, "")["value"] > 10


def test_the_command_needs_only_the_model(study, tmp_path):
    latentbold(
        "fit", study.folder / "trials.tsv", tmp_path, "--model", "arbitration", "--no-report"
    )
    assert read_tsv(tmp_path / "comparison.tsv")["ibic"].item() == pytest.approx(2256, abs=10)
    assert len(read_tsv(tmp_path / "latents.tsv")) == 7200


def test_real_choices_get_the_study_timing(study):
    trials = by_participant(study.trials)["sub-01"]
    events = task.screens(trials, np.random.default_rng(0))
    assert (events["trial_type"] == "partner_action").sum() == 160
    assert events["true_kl_divergence"].notna().any()
    assert events["onset"].max() < task.TR * task.VOLUMES
