"""The group stage after a real first level, on a simulated bandit study."""

import nibabel as nib
import numpy as np
import pytest
from running import latentbold, read_tsv
from scipy import stats

from latentbold.group import random_effects

MORE = """
[glm.main.sweep]
alpha = [0.2, 0.5]
[glm.plain.events.cue]
duration = 0
[glm.plain.events.outcome]
duration = 0
[glm.plain.contrasts]
outcome = "outcome"
[model_selection.which]
glms = ["main", "plain"]
mask = "striatum"
[group.mean]
contrasts = "main.rpe"
[group.rate]
contrasts = "main.rpe"
covariates = ["rl.alpha", "accuracy"]
effect = "rl.alpha"
mixed_effects = true
permutations = 100
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    bids = tmp_path_factory.mktemp("group") / "bids"
    latentbold("simulate", "bandit", bids, "--participants", 8, "--runs", 2)
    table = read_tsv(bids / "participants.tsv").assign(arm=["drug", "placebo"] * 4)
    table.to_csv(bids / "participants.tsv", sep="\t", index=False)
    return bids, (bids / "code/latentbold.toml").read_text()


@pytest.fixture(scope="module")
def out(study):
    bids, plan = study
    (bids / "code/more.toml").write_text(plan + MORE)
    latentbold(bids, bids.parent / "out", "group", "--plan", bids / "code/more.toml")
    return bids.parent / "out"


def test_the_planted_glm_wins_where_it_was_planted(out):
    table = read_tsv(out / "model_selection.tsv").set_index(["region", "glm"])
    assert table.loc["striatum", "winner"].to_dict() == {
        "main": True,
        "plain": False,
        "baseline": False,
    }
    assert not table.loc["visual", "winner"].any()
    inside = nib.load(next(out.glob("group/*roi-striatum_mask.nii.gz"))).get_fdata() > 0
    paths = read_tsv(out / "evidence_maps.tsv").pivot(index="participant_id", columns="glm")["path"]
    listed = paths[["main", "plain"]].values
    evidence = [[nib.load(out / path).get_fdata()[inside] for path in row] for row in listed]
    expected = random_effects(np.array(evidence)).exceedance.mean(axis=1)
    assert table.loc["striatum", "voxel_mean"].tolist()[:2] == pytest.approx(expected, abs=1e-5)
    assert "main wins in striatum" in (out / "report.html").read_text()


def test_sweeps_say_what_holds_throughout(out):
    verdicts = read_tsv(out / "sweep_hypotheses.tsv")
    assert verdicts["parameter_value"].tolist() == [0.2, 0.5, 0.2, 0.5]
    assert verdicts["holds_throughout"].tolist() == [True, True, False, False]
    effects = read_tsv(out / "sweep_rois.tsv").query("contrast == 'main.rpe' and roi == 'striatum'")
    assert effects["mean"].tolist() == pytest.approx(verdicts["mean"][:2].tolist())
    assert effects["mean"].nunique() == 2
    assert read_tsv(out / "sweep_clusters.tsv")["holds_throughout"].any()
    assert "Parameter sweeps" in (out / "report.html").read_text()


def test_fitted_parameters_serve_as_covariates(out):
    fitted = read_tsv(out / "parameters.tsv").pivot(index="participant_id", columns="parameter")
    alpha, beta = fitted["value"]["alpha"], fitted["value"]["beta"]
    matrix = read_tsv(next(out.glob("group/*test-rate_matrix.tsv")))
    assert matrix["rl.alpha"].to_numpy() == pytest.approx((alpha - alpha.mean()).to_numpy())
    r = read_tsv(out / "covariate_correlations.tsv").set_index("with")["r"]
    assert r["rl.beta"] == pytest.approx(stats.pearsonr(alpha, beta).statistic)
    assert "modulator_sd" in r


def test_comparing_groups_needs_a_prior_for_each(study, tmp_path):
    bids, plan = study
    file = bids / "code/arms.toml"
    plan += '[group.arms]\ncovariates = "arm"\neffect = "arm"\n'
    file.write_text(plan)
    done = latentbold(bids, tmp_path, "group", "--plan", file, status=2)
    assert 'prior_by = "arm"' in done.stderr
    assert not list(tmp_path.rglob("*statmap*"))
    file.write_text(plan.replace("[behavior.rl]", '[behavior.rl]\nprior_by = "none"'))
    latentbold("check", bids, tmp_path, "--plan", file)
