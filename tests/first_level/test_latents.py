"""GLMs whose modulators come from a learning model."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from first_level.building import response, trials

from latentbold.core.errors import InputError

FIT = """
data.trial = "trial"
[behavior.rl]
model = "rescorla_wagner"
method = "individual"
where.trial_type = "outcome"
columns.outcome = "reward"
set.alpha = 0.3
"""
GLM = """
[glm.m]
behavior = "rl"
contrasts.rpe = "outcome_x_rpe"
events.cue.where = { trial_type = "cue", missed = false }
events.slip.where = { trial_type = "cue", missed = true }
events.outcome.modulators = ["rpe"]
"""


def errors(outcomes, alpha):
    """Give the prediction errors of a learner who starts from 0."""
    values, found = {}, []
    for choice, reward in zip(outcomes["choice"], outcomes["reward"], strict=True):
        found.append(np.nan if np.isnan(choice) else reward - values.get(choice, 0))
        values[choice] = values.get(choice, 0) + alpha * found[-1]
    return np.array(found)


def centred(values):
    return np.nan_to_num(values - np.nanmean(values))


def play(study, missed=(), n_runs=2, **columns):
    """Add runs with a prediction-error effect of 1.5, and give their outcome rows."""
    rng, runs = np.random.default_rng(0), []
    for run in range(n_runs):
        events = trials(["cue", "outcome"], 40, run, trial=np.repeat(np.arange(20), 2), **columns)
        events.loc[1::2, ["choice", "reward"]] = rng.integers(0, 2, (20, 2)).astype(float)
        events.loc[[2 * t + 1 for r, t in missed if r == run], ["choice", "reward"]] = np.nan
        runs.append(events.assign(onset=events["onset"].sort_values().to_numpy()))
    outcomes = pd.concat(events[1::2] for events in runs)
    for events, rpe in zip(runs, np.split(errors(outcomes, 0.3), n_runs), strict=True):
        study.add(events, response(events["onset"][1::2], 1.5 * centred(rpe)))
    return outcomes


@pytest.mark.parametrize("missed", [(), [(0, 3), (0, 11)]])
def test_a_planted_effect_returns_with_or_without_missed_trials(study, missed):
    play(study, missed)
    study.fit(FIT + GLM)
    assert study.effect("rpe") == pytest.approx(1.5, rel=0.02)
    assert ("slip" in study.design(1), "slip" in study.design(2)) == (bool(missed), False)


def test_a_sweep_equals_the_glm_at_that_value(study):
    outcomes = play(study)
    study.fit(FIT + GLM + "sweep.alpha = [0.05, 0.8]")
    listed = study.table("contrast_maps.tsv").set_index("sweep_value")
    swept = nib.load(study.out / listed.loc[0.8, "path"]).get_fdata()
    assert listed.loc[0.8, "modulator_sd"] == pytest.approx(errors(outcomes, 0.8).std(), rel=0.05)
    study.fit(FIT.replace("0.3", "0.8") + GLM)
    np.testing.assert_array_equal(swept, study.map("rpe"))
    with pytest.raises(InputError, match="alfa.*alpha"):
        study.check(FIT + GLM + "sweep.alfa = [0.1]")


def test_selections_and_derived_columns_see_latents(study):
    outcomes = play(study, n_runs=1)
    events = (
        'events.gain = { where = { trial_type = "outcome", rpe.min = 0.01 }, modulators = "size" }'
    )
    study.check('columns.size = "abs(rpe) ** 2"' + FIT + GLM + events)
    rpe = errors(outcomes, 0.3)
    expected = response(outcomes["onset"][rpe >= 0.01], centred(rpe[rpe >= 0.01] ** 2))
    np.testing.assert_allclose(study.design()["gain_x_size"], expected, atol=3e-4)


def test_a_latent_named_like_a_column_must_be_named_in_full(study):
    play(study, rpe=np.arange(40))
    with pytest.raises(InputError, match="'rpe' could mean rl.rpe, events.rpe"):
        study.check(FIT + GLM)
    study.fit(FIT + GLM.replace('["rpe"]', '{ rpe = "rl.rpe" }'))
    assert study.effect("rpe") == pytest.approx(1.5, rel=0.02)


def test_a_run_left_out_for_missed_trials_still_teaches_the_learner(study):
    play(study, [(0, trial) for trial in range(5)])
    study.fit(FIT + GLM + "[exclusions.run]\nmissed = 0.2")
    assert study.table("exclusions.tsv")[["run", "value"]].to_numpy().tolist() == [[1, 0.25]]
    assert study.effect("rpe") == pytest.approx(1.5, rel=0.02)
