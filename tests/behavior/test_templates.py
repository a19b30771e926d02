"""The task simulators, and the studies' own tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from latentbold import behavior
from latentbold.behavior.data.rows import TrialRows
from latentbold.bids_templates.bandit import task as bandit
from latentbold.bids_templates.charpentier2020 import task as charpentier
from latentbold.bids_templates.dunne2016 import signatures
from latentbold.bids_templates.dunne2016 import task as dunne
from latentbold.core.errors import InputError

MACHINES = {"columns": {"choice": "machine", "outcome": "reward"}}


@pytest.fixture(scope="module")
def dunne_study():
    rng = np.random.default_rng(0)
    tables = [dunne.simulate(rng, 4).assign(participant_id=f"sub-{n:02}") for n in range(17)]
    return pd.concat(tables, ignore_index=True)


@pytest.mark.parametrize(
    ("task", "model", "latent", "keys"),
    [
        (bandit, "rescorla_wagner", "rpe", {"columns": {"outcome": "reward"}}),
        (dunne, "model_based", "spe", MACHINES),
        (charpentier, "arbitration_one_step", "arbitration_weight", {}),
    ],
)
@pytest.mark.parametrize("runs", [1, 3])
def test_events_fit_the_scan_and_carry_the_true_latents(task, model, latent, keys, runs):
    events = task.simulate(np.random.default_rng(runs), runs)
    assert events["run"].unique().tolist() == list(range(1, runs + 1))
    assert (events["onset"] + events["duration"]).max() < task.TR * task.VOLUMES
    names = behavior.find_model(model).parameters
    agent = {name: events[f"true_{name}"][0] for name in names if f"true_{name}" in events}
    found = behavior.fit(events, model, "individual", set=agent or dunne.AGENT, **keys).latents()
    np.testing.assert_allclose(found[latent], TrialRows(events).table()[f"true_{latent}"])


@pytest.mark.parametrize("seed", range(3))
def test_observational_task_follows_its_rules(seed):
    events = charpentier.simulate(np.random.default_rng(seed), 8)
    trials = TrialRows(events).table()
    assert sorted(trials.groupby("run")["schedule"].first()) == list(range(1, 9))
    for _, run in trials.groupby("run"):
        play = (run["trial_kind"] == "play").to_numpy()
        changes = np.flatnonzero(np.diff(pd.factorize(run["valuable_token"])[0])) + 1
        assert play.sum() == 10 and not play[0] and not (play[1:] & play[:-1]).any()
        assert len(changes) == {"stable": 1, "volatile": 5}[run["volatility"].iloc[0]]
        assert not play[changes].any() and (np.diff(changes) >= 4).all()
        assert (run["unavailable_position"].value_counts() == 10).all()
    for row in trials[trials["trial_kind"] == "observe"].to_dict("records"):
        offered = set(charpentier.POSITIONS) - {row["unavailable_position"]}
        assert row["partner_choice"] == max(
            offered, key=lambda at: row[f"p_{at}_{row['valuable_token']}"]
        )
    waited = events[events["trial_type"] == "response"].groupby("run")["duration"].sum()
    last_rest = 381 + waited - (events["onset"] + events["duration"]).groupby(events["run"]).max()
    assert last_rest.round(2).isin([1, 2, 3, 4, 5]).all()


def test_choosing_the_greyed_out_machine_is_refused():
    trials = TrialRows(charpentier.simulate(np.random.default_rng(0), 1)).table()
    trials["choice"] = trials["unavailable_position"]
    with pytest.raises(InputError, match="not on offer, according to 'unavailable_position'"):
        behavior.fit(trials, "imitation", "individual")


def test_slot_machine_study_gives_back_the_published_fit(dunne_study):
    rng = np.random.default_rng(
        1
    )  # one study's alpha has an SD of 0.015, so pool four times as many
    many = pd.concat([dunne.simulate(rng, 4).assign(participant_id=n) for n in range(68)])
    found = behavior.fit(many, "model_free", "pooled", **MACHINES).parameters
    np.testing.assert_allclose(found.iloc[0, :2], [0.14, 6.18], rtol=0.15)
    one = behavior.fit(dunne_study, "model_free", "pooled", **MACHINES)
    assert 1380 < one.scores["n_choices"].sum() <= 17 * 84
    for name in ("alpha", "beta"):
        two = behavior.fit(
            dunne_study, "model_free", "pooled", split={name: "condition"}, **MACHINES
        )
        assert one.scores["bic"].sum() < two.scores["bic"].sum()


def test_slot_machine_tests_match_scipy_and_statsmodels(dunne_study):
    statsmodels = pytest.importorskip("statsmodels.api")
    trials = {name: TrialRows(rows).table() for name, rows in dunne_study.groupby("participant_id")}
    table = signatures.tests(trials, seed=0)
    free = dunne_study.query("trial_type == 'cue'").dropna(subset="correct")
    accuracy = free.groupby(["condition", "participant_id"])["correct"].mean().unstack().to_numpy()
    assert table["p"].iloc[0] == pytest.approx(stats.ttest_rel(*accuracy).pvalue)
    deviations = np.abs(accuracy - accuracy.mean(axis=1, keepdims=True))
    assert table["p"].iloc[3] == pytest.approx(stats.f_oneway(*deviations).pvalue)

    own, rows = free.query("participant_id == 'sub-00'"), table.query("participant_id == 'sub-00'")
    binomial = stats.binomtest(int(own["correct"].sum()), len(own), alternative="greater")
    assert rows["p"].iloc[0] == pytest.approx(binomial.pvalue)
    own = own.query("condition == 'experiential'")
    probit = statsmodels.Probit(own["correct"], statsmodels.add_constant(own["difficulty"])).fit(
        disp=0
    )
    expected = probit.params.iloc[1], probit.pvalues.iloc[1]
    np.testing.assert_allclose(rows[["estimate", "p"]].iloc[1].astype(float), expected, rtol=1e-3)
    assert np.isnan(signatures.probit(np.arange(4.0), np.array([0, 0, 1, 1]))).all()
