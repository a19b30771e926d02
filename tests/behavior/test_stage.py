"""The behavioural stage and the `fit` command."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from behavior import bandits
from running import latentbold, read_tsv

from latentbold.authoring.flags import plan_from_flags
from latentbold.core.errors import InputError
from latentbold.plan import make_plan
from latentbold.stages import behavior, fits
from latentbold.stages.inputs import on_trials
from latentbold.store.design_inputs import FitLatents

SCREENS = {"model": "rescorla_wagner", "columns": {"choice": "key", "outcome": "points"}}


@pytest.fixture
def trials():
    table = bandits.study()
    table.loc[5, ["choice", "outcome"]] = None, np.nan
    return table


@pytest.fixture
def bids(trials, tmp_path):
    return bandits.save_bids(bandits.as_screens(trials), tmp_path / "bids")


def run(source, out, fit=SCREENS, only=None, **keys):
    plan = make_plan({"behavior": {"rl": fit}, **keys})
    analysis = on_trials(source, plan, out, report=False)
    fitted = fits.fit(replace(analysis, participants=only) if only else analysis)
    if only is None:
        behavior.summarize(analysis, fitted)
    return SimpleNamespace(analysis=analysis, fit=fitted.fits["rl"])


def latents(job, participant, overrides=None):
    swept = overrides and (fits.setup_of(job.analysis.plan, "rl"), job.fit.coding, overrides)
    return FitLatents(job.fit.files[participant], swept).read(
        job.analysis.source.events(participant)
    )


@pytest.mark.parametrize("data", [{}, {"trial": "trial"}])
def test_latents_reach_every_screen_of_their_trial(trials, bids, tmp_path, data):
    job = run(bids, tmp_path / "out", data=data)
    alpha = read_tsv(tmp_path / "out/parameters.tsv")["value"][0]
    for overrides, rate in [(None, alpha), ({"alpha": 0.05}, 0.05)]:
        found = latents(job, "sub-01", overrides)
        assert found.index.equals(job.analysis.source.events("sub-01").index)
        np.testing.assert_allclose(
            found["rpe"], bandits.likelihood(trials[:120], rate, 1)[1].repeat(2)
        )
        assert np.flatnonzero(found["missed"]).tolist() == [10, 11]
    with pytest.raises(InputError, match="no parameter 'gamma'"):
        latents(job, "sub-01", {"gamma": 0.1})


@pytest.mark.parametrize("method", ["individual", "pooled", "hierarchical"])
def test_one_participants_job_gives_the_numbers_of_the_whole_run(trials, tmp_path, method):
    trials.loc[trials["participant_id"] == "sub-03", "choice"] = "left"
    bids = bandits.save_bids(bandits.as_screens(trials), tmp_path / "bids")
    fit = SCREENS | {"method": method}
    jobs = run(bids, tmp_path / "all", fit), run(bids, tmp_path / "one", fit, ["sub-03"])
    pd.testing.assert_frame_equal(*(latents(job, "sub-03") for job in jobs), check_exact=True)


@pytest.mark.parametrize("method", ["individual", "hierarchical"])
def test_a_rerun_after_an_edit_equals_a_fresh_run(trials, bids, tmp_path, method):
    fit, out = SCREENS | {"method": method}, tmp_path / "out"
    run(bids, out, SCREENS | {"method": "pooled"})
    other = run(bids, out, fit).fit.files["sub-02"]
    before, stamp = (out / "latents.tsv").read_text(), other.stat().st_mtime_ns
    assert not run(bids, out, fit, columns={"late": "onset + 1"}).analysis.store.changed
    trials.loc[0, "outcome"] = 1 - trials.loc[0, "outcome"]
    bandits.save_bids(bandits.as_screens(trials), bids)
    run(bids, out, fit), run(bids, tmp_path / "fresh", fit)
    assert (
        before != (out / "latents.tsv").read_text() == (tmp_path / "fresh/latents.tsv").read_text()
    )
    assert (other.stat().st_mtime_ns == stamp) == (method == "individual")


def test_a_current_fit_parses_no_events_and_loads_no_numba(bids, tmp_path):
    run(bids, tmp_path / "out")
    script = f"""
import sys
from pathlib import Path
from latentbold.dataset import Dataset
from latentbold.plan import make_plan
from latentbold.stages import table
from latentbold.stages.inputs import on_trials
Dataset.events = lambda *_: sys.exit('events were parsed')
plan = make_plan({{"behavior": {{"rl": {SCREENS}}}}})
analysis = on_trials(Path("bids"), plan, Path("out"), False)
table.behavior.summarize(analysis, table.fits.fit(analysis))
assert not analysis.store.changed and not {{"numba", "scipy.special"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_priors_by_a_participants_column(tmp_path):
    bids = bandits.save_bids(bandits.as_screens(bandits.study(10)), tmp_path / "bids")
    table = pd.DataFrame(
        {"participant_id": [f"sub-{n:02}" for n in range(10, 0, -1)], "arm": ["x", "y"] * 5}
    )
    bandits.save(table, bids / "participants.tsv")
    run(bids, tmp_path / "out", SCREENS | {"prior_by": "arm"})
    assert read_tsv(tmp_path / "out/population.tsv")["group"].tolist() == ["x", "x", "y", "y"]
    bandits.save(table[1:], bids / "participants.tsv")
    with pytest.raises(InputError, match="no single level for sub-10"):
        run(bids, tmp_path / "out", SCREENS | {"prior_by": "arm"})


def test_a_repeated_row_is_refused_but_counting_within_blocks_is_not(trials, tmp_path):
    fit, path = {"model": "rescorla_wagner"}, tmp_path / "trials.tsv"
    bandits.save(pd.concat([trials, trials[7:8]]), path)
    with pytest.raises(InputError, match=r"line 722 is a duplicate of trials\.tsv, line 9"):
        run(path, tmp_path / "out", fit)
    with pytest.raises(InputError, match="is a duplicate of"):
        run(bandits.save(trials.drop(columns="run"), path), tmp_path / "out", fit)
    run(bandits.save(trials.rename(columns={"run": "block"}), path), tmp_path / "out", fit)
    assert read_tsv(tmp_path / "out/fits.tsv")["n_choices"].tolist() == [119] + [120] * 5


def test_summaries_of_columns_and_latents(trials, bids, tmp_path):
    summary = {
        "won": {"value": "points", "by": "run", "against": 0.5},
        "change": {"value": "points", "where": {"run": 2}, "minus": {"run": 1}},
        "surprise": {"value": "size"},
    }
    run(bids, tmp_path / "out", summary=summary, columns={"size": "abs(rl.rpe)"})
    found = read_tsv(tmp_path / "out/summaries.tsv").pivot(
        index="participant_id", columns="name", values="value"
    )
    expected = trials.groupby(["participant_id", "run"])["outcome"].mean().unstack()
    np.testing.assert_allclose(found[["won_1", "won_2"]], expected)
    np.testing.assert_allclose(found["change"], expected[2] - expected[1])
    errors = read_tsv(tmp_path / "out/latents.tsv").set_index("participant_id")["rpe"]
    np.testing.assert_allclose(found["surprise"], errors.abs().groupby(level=0).mean())
    p = read_tsv(tmp_path / "out/summary_tests.tsv").set_index("effect")["p"]
    assert p["run"] == pytest.approx(p["change"])
    with pytest.raises(InputError, match="summary.x: no participant has a value"):
        run(bids, tmp_path / "out", summary={"x": {"value": "points", "where": {"run": 9}}})


def test_flags_go_to_the_models_that_have_them():
    models = "rescorla_wagner", "pearce_hall", "prospect_theory"
    fits = plan_from_flags(models, None, {"outcome": "points"}, {"eta": "0.2"}).behavior
    assert [fit.columns for fit in fits.values()] == [{"outcome": "points"}] * 2 + [{}]
    assert [fit.set for fit in fits.values()] == [{}, {"eta": 0.2}, {}]
    with pytest.raises(InputError, match="--set: there is no parameter 'betta'"):
        plan_from_flags(models, None, {}, {"betta": "1"})
    with pytest.raises(InputError, match="Did you mean 'rescorla_wagner'"):
        plan_from_flags(("rescorla",), None, {}, {})


def test_the_command_reports_every_check_and_keeps_labels_as_text(trials, tmp_path):
    trials["choice"] = trials["choice"].map({"left": "<b>$x$", "right": "=1+1"})
    trials["participant_id"] = trials["participant_id"].replace("sub-01", "../<script>")
    (tmp_path / "plan.toml").write_text(
        '[behavior.plain]\nmodel = "rescorla_wagner"\n'
        '[behavior.sticky]\nmodel = "rescorla_wagner_perseveration"\n'
        "[behavior_checks]\nrecovery = 'plain'\nconfusion = true\ncross_validation = "
        "true\npredictive = true\nstudies = 1\n"
        "simulations = 50\n[summary.won]\nvalue = 'outcome'\nby = 'choice'\n"
    )
    table, out = bandits.save(trials, tmp_path / "trials.tsv"), tmp_path / "out"
    latentbold("fit", table, out, "--plan", tmp_path / "plan.toml")
    page = (out / "report.html").read_text()
    assert all(
        text in page for text in ("Recovery of plain", "Model confusion", "Posterior-predictive")
    )
    assert "<b>$x$" not in page and "../<script>" not in page
    assert "expectation-maximisation" in (out / "methods.md").read_text()
    for name, start in {
        "parameters": "participant_id fit parameter value",
        "fits": "participant_id fit nll n_choices",
        "comparison": "fit nll bic ibic",
        "latents": "participant_id fit run trial",
    }.items():
        assert list(read_tsv(out / f"{name}.tsv"))[:4] == start.split()


def test_a_summary_tells_a_latent_from_a_column_as_a_glm_does(trials, tmp_path):
    table = bandits.save(trials.assign(rpe=7.0), tmp_path / "trials.tsv")
    fit, out = {"model": "rescorla_wagner"}, tmp_path / "out"
    with pytest.raises(InputError, match="'rpe' could mean rl.rpe, events.rpe"):
        run(table, out, fit, summary={"s": {"value": "abs(rpe)"}})
    run(table, out, fit, summary={"s": {"value": "events.rpe"}})
    assert set(read_tsv(out / "summaries.tsv")["value"]) == {7}


def test_a_fit_follows_a_derived_column_however_its_name_is_spelt(trials, tmp_path):
    table = bandits.save(trials, tmp_path / "trials.tsv")
    fit = {"model": "rescorla_wagner", "columns": {"outcome": "net gain"}}
    errors = []
    for expression in ("outcome", "10 * outcome"):
        run(table, tmp_path / "out", fit, columns={"net_gain": expression})
        errors.append(read_tsv(tmp_path / "out/latents.tsv")["rpe"].abs().max())
    assert errors[1] == pytest.approx(10 * errors[0], rel=0.01)
