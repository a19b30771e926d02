"""Quick versions of `benchmarks/verdicts`: cases in which a default could mislead a lab."""

import re
import shutil

import numpy as np
import pytest
import tomlkit
from running import latentbold, read_tsv
from scipy import stats

from benchmarks.verdicts import controls, faults, low_pass, precision, replication, starts, study
from latentbold import InputError, check


def is_nominal(flags, level=0.05):
    return stats.binomtest(int(np.sum(flags)), len(flags), level, "greater").pvalue > 0.01


def test_a_covariate_that_sets_the_noise_finds_nothing(tmp_path):
    rng = np.random.default_rng(0)
    results, found = precision.discounting(tmp_path, rng, 40, 0.02)
    assert all(is_nominal(table["verdict"] == "supported") for table in found.values())
    for with_variances in (True, False):
        assert is_nominal(precision.map_errors(results, rng, 40, with_variances))


def test_three_imprecise_participants_do_not_hide_an_effect(tmp_path):
    results, found = precision.three_imprecise(tmp_path, np.random.default_rng(0), 10, 0.4, 1.6)
    expected = precision.t_of_the_17(results)
    assert found["no variances"]["t"].median() < expected / 3
    for way in ("own first level", "variance maps"):
        assert found[way]["t"].median() == pytest.approx(expected, rel=0.1)
    assert np.median(results.map("m.v").get_fdata()) > expected / 2  # one voxel is noisier


def test_a_regions_variance_is_that_of_its_mean_series(tmp_path):
    rng = np.random.default_rng(0)
    events = [precision.offers(rng) for _ in range(6)]
    bids = study.write(tmp_path, rng, events, np.zeros((6, 50, study.VOLUMES)))
    plan = {"glm": {"m": precision.GLM}, "roi": study.regions(bids, 50), **study.NO_MAPS}
    values = study.run(bids, plan | precision.QUICK).table("roi_values")
    assert (values["value"] ** 2 / values["variance"]).mean() == pytest.approx(1, abs=0.2)
    alone = study.run(bids, plan | {"roi": study.regions(bids, 1)}).table("roi_values")
    np.testing.assert_allclose(
        alone["variance"], values.query("roi == 'r0'")["variance"], rtol=1e-4
    )


@pytest.fixture(scope="module")
def controlled(tmp_path_factory):
    bids, plan, kinds = controls.simulate(tmp_path_factory.mktemp("controls"), 0, 6)
    results = study.run(bids, plan)
    return bids, plan, results, controls.outcomes(results, kinds).groupby("kind")


def test_a_rival_is_supported_but_only_the_latent_passes_its_controls(controlled):
    *_, results, kinds = controlled
    shares = kinds.mean()
    assert (shares["supported"].drop("the events alone") == 1).all()
    assert shares.loc["prediction error", ["reward", "response_time"]].tolist() == [1, 1]
    assert shares.loc["value", "response_time"] == 1 and np.isnan(shares.loc["value", "reward"])
    passed = [kinds.get_group("reward only")["reward"]]
    passed += [rows["response_time"] for kind, rows in kinds if kind.startswith("time")]
    assert is_nominal(np.concatenate(passed))
    assert "main.rpe positive in r0 is not shown to be specific: with reward" in results.answer()


def test_no_glm_wins_where_only_the_events_have_an_effect(controlled):
    shares = controlled[-1].mean()
    assert shares.loc["prediction error", "main wins"] == 1 and not shares["random wins"].any()
    assert shares.loc["the events alone", "main wins"] == 0


def test_rivals_that_are_named_inseparable_or_in_the_glm_already(controlled):
    bids, plan, *_ = controlled
    plan = {key: plan[key] for key in ("data", "behavior", "group")}
    plan["roi"] = {name: controlled[1]["roi"][name] for name in ("r0", "r6")}  # reward; error
    plan["columns"] = {"twice": "2 * rpe"}
    glm = {"behavior": "rl", "contrasts": {"rpe": "outcome_x_rpe"}}
    both = {"events": {"cue": {"duration": 1}, "outcome": {"modulators": ["rpe", "reward"]}}}
    plan["glm"] = {"both": glm | both, "serial": glm | both | {"orthogonalize": True}}
    plan["hypothesis"] = [
        *study.hypotheses("both.rpe", [6], rivals=["twice", "random", "duration"]),
        *study.hypotheses("both.rpe", [6], name="unnamed"),
        *study.hypotheses("serial.rpe", [0]),
    ]
    results = study.run(bids, plan, "named")
    verdicts, rows = results.table("hypotheses"), results.table("controls")
    assert list(verdicts["verdict"]) == ["supported"] * 3
    assert list(verdicts["controls"]) == ["not separable", "passed", "not passed"]
    assert list(rows["control"][:4]) == ["reward", "response_time", "twice", "random"]
    assert rows["t"][0] == verdicts["t"][0] and len(rows) == 9
    assert rows["result"][4] == "does not vary"
    plan["hypothesis"][0]["rivals"] = "rnadom"
    with pytest.raises(InputError, match="rivals.*no column 'rnadom'.*'random'"):
        check(bids, bids.parent / "named", plan, plugin="Linear")


def test_time_on_task_is_controlled_at_each_onset_and_only_in_those_who_have_it(
    controlled, tmp_path
):
    bids, plan, *_ = controlled
    bids = shutil.copytree(bids, tmp_path / "bids")
    for number, path in enumerate(sorted(bids.rglob("*events.tsv"))):
        events = read_tsv(path)
        events["rt"] = 1000 * events["response_time"].ffill() if number >= 4 else np.nan
        events["response_time"] += events["onset"]  # a clock time
        events.to_csv(path, sep="\t", index=False, na_rep="n/a")
    events = {"cue": {"modulators": "chosen_value"}, "outcome": {"modulators": "rt"}}
    glm = {"behavior": "rl", "events": events, "contrasts": {"v": "cue_x_chosen_value"}}
    plan = {key: plan[key] for key in ("data", "behavior", "group", "roi_tests")} | {
        "glm": {"m": glm}
    }
    plan["roi"] = {f"r{n}": controlled[1]["roi"][f"r{n}"] for n in range(12, 18)}
    results = study.run(
        bids, plan | {"hypothesis": study.hypotheses("m.v", range(12, 18), "negative")}
    )
    rows = results.table("controls")
    assert set(results.table("hypotheses")["verdict"]) == {"supported"}
    assert set(rows["control"]) == {"rt"} and set(rows["n"]) == {16} and abs(rows["t"].mean()) < 1


def test_check_lists_rivals_and_init_drafts_time_on_task(controlled, tmp_path):
    bids, plan, results, _ = controlled
    (tmp_path / "plan.toml").write_text(tomlkit.dumps(plan))
    one = ["--participant-label", "01", "--plan", tmp_path / "plan.toml"]
    said = latentbold("check", bids, tmp_path / "a", *one).stdout
    latents = results.table("latents").query("participant_id == 'sub-01'")
    r = np.corrcoef(latents["rpe"], latents["rpe"] + latents["chosen_value"])[0, 1]
    assert re.search(rf"outcome +rpe +reward +{r:.2f}", said)
    (tmp_path / "plan.toml").write_text(latentbold("init", bids).stdout)
    latentbold("check", bids, tmp_path / "b", *one)
    assert "response_time" in next(tmp_path.glob("b/sub-01/*design.tsv")).read_text().split()


@pytest.mark.parametrize("start", [0, 0.5])
def test_learning_rates_are_unbiased_wherever_learners_start(start):
    found = [starts.fitted(seed, start) for seed in range(4)]
    assert [each["initial_value"] for each in found] == [start] * 4
    assert np.mean([each["alpha"] for each in found]) == pytest.approx(starts.ALPHA, abs=0.03)
    assert starts.fitted(0, start, "rescorla_wagner_gain_loss")["initial_value"] == start


@pytest.mark.parametrize("d", [0.3, 0.5])
def test_replications_have_the_power_that_they_are_sized_for(d):
    table = replication.sized(d, 60)
    assert table["power"].median() >= 0.7 and (table["n_80"] >= table["naive"]).all()


@pytest.mark.parametrize("name", ["none", "Butterworth, order 5 (nilearn)", "ideal (AFNI)"])
@pytest.mark.parametrize("run", low_pass.RUNS)
def test_low_passed_runs_keep_their_effects_and_their_error_rate(name, run):
    rng, kind = np.random.default_rng(0), next(iter(low_pass.KINDS))
    effect, p, hertz = low_pass.one_run(rng, low_pass.FILTERS[name], kind, *run)
    assert effect == pytest.approx(1, abs=0.1) and 0.7 < np.mean(p < 0.05) / 0.05 < 1.3
    assert hertz == 1 / (2 * run[0]) if name == "none" else 0.06 < hertz < 0.102


def test_an_area_that_one_participant_lacks_is_still_found(tmp_path):
    assert faults.one_lacks_the_area(tmp_path) > 0.9


def test_blank_volumes_are_missing_data(tmp_path, caplog):
    assert faults.last_third_blank(tmp_path) == pytest.approx(1.8, abs=0.4)
    assert "57 of its 170 volumes are blank (114 to 170)" in caplog.text


def test_a_verdict_that_hinges_on_one_participant_says_so(tmp_path):
    assert faults.one_has_a_hundred_times_the_signal(tmp_path) == ("not supported", "sub-04")


def test_a_lock_made_after_a_look_confirms_nothing(tmp_path):
    assert faults.locked_after_a_look(tmp_path) == [["exploratory"] * 2, ["confirmatory"] * 2]
    bids, plan = tmp_path / "bids", tmp_path / "plan.toml"
    plan.write_text(
        plan.read_text() + '\n[data]\ntask = "t"\nspace = "MNI"\nfilter.desc = "preproc"'
    )
    assert set(study.run(bids, plan, "new").table("hypotheses")["status"]) == {"confirmatory"}
    plan.with_suffix(".lock").unlink()
    plan.with_suffix(".preregistration.md").unlink()
    plan.write_text(plan.read_text().replace("m.v", "m.w").replace("\nv = ", "\nw = "))
    latentbold("lock", plan)
    assert "without it" in study.run(bids, plan, "new").answer()


def test_circular_regions_are_told_by_their_content(tmp_path):
    refused = faults.circular_regions(tmp_path)
    assert refused.drop(columns="other").all(axis=None) and not refused["other"].any()
