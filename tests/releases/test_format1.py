"""What version 0.1.0 stored still opens. `freeze.py` made the archive with that release."""

import shutil
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from releases.freeze import write_dataset
from running import edit, latentbold, read_tsv, visible

from latentbold import open_results
from latentbold.plan import load_plan

ARCHIVE = Path(__file__).with_name("format1.tar.xz")


@pytest.fixture
def frozen(tmp_path):
    with tarfile.open(ARCHIVE) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path


def assert_same_results(old, new):
    assert visible(old).keys() <= visible(new).keys()
    for name in visible(old):
        if name.endswith(".nii.gz"):
            first, second = (nib.load(folder / name).get_fdata() for folder in (old, new))
            np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-4, err_msg=name)
        elif name == "population.tsv":  # format 1 had the EM prior here
            first, second = (read_tsv(folder / name) for folder in (old, new))
            assert set(first) <= set(second)
            assert first["median"].between(second["ci_low"], second["ci_high"]).all()
        elif name.endswith(".tsv"):
            first, second = (
                read_tsv(folder / name).drop(columns="fingerprints", errors="ignore")
                for folder in (old, new)
            )
            second = second[first.columns]
            pd.testing.assert_frame_equal(first, second, rtol=1e-4, atol=1e-6, obj=name)


def test_a_rerun_takes_over_the_folder_and_keeps_its_numbers_and_its_lock(frozen):
    again = shutil.copytree(frozen / "out", frozen / "again")
    latentbold(frozen / "bids", again, "group", "--no-report")
    assert_same_results(frozen / "out", again)
    assert list(read_tsv(again / "hypotheses.tsv")["status"]) == ["confirmatory"] * 2


def test_its_locked_replication_runs_on_a_second_study(frozen):
    write_dataset(frozen / "second", seed=1)
    plan, out = frozen / "next/latentbold.toml", frozen / "replicated"
    latentbold(frozen / "second", out, "group", "--plan", plan, "--no-report")
    verdicts = read_tsv(out / "hypotheses.tsv")
    assert set(verdicts["status"]) == {"confirmatory"}
    assert list(verdicts.query("contrast == 'main.rpe'")["verdict"]) == ["supported"] * 2
    assert read_tsv(out / "conjunctions.tsv")["n_voxels"][0] >= 20


@pytest.mark.parametrize("dot_folders", [True, False])
def test_its_results_open_in_python(frozen, dot_folders):
    for folder in [] if dot_folders else (frozen / "out").glob(".*"):
        shutil.rmtree(folder)
    results = open_results(frozen / "out")
    assert results.finished and results.plan.glm["joined"].runs == "concatenate"
    assert all(list(results.table(name).columns) for name in results.tables)
    assert list(results.table("hypotheses")["verdict"]) == ["supported", "not supported"]
    t = results.map("main.rpe").get_fdata()
    assert t.max() == pytest.approx(results.clusters("main.rpe")["peak_t"][0])
    assert results.map("main.rpe", "effect", participant="sub-01").shape == t.shape
    assert results.design("main", "sub-01", run=1)["feedback_x_rpe"].size == 60
    assert {"hypotheses", "design main", "vif main", "parameters rl"} <= set(results.figures)
    assert all(results.plot(name).axes for name in results.figures)


def test_its_results_draft_the_same_hypotheses_under_todays_defaults(frozen):
    latentbold("replicate", frozen / "out", frozen / "drafted")
    old, new = (load_plan(frozen / name / "latentbold.toml") for name in ("next", "drafted"))
    assert (old.glm, list(old.roi)) == (new.glm, list(new.roi))
    assert [each.title for each in old.hypothesis] == [each.title for each in new.hypothesis]
    assert new.roi_tests.mixed_effects and not old.roi_tests.mixed_effects


def test_the_changelogs_keys_state_its_analysis_with_or_without_the_lock(frozen):
    plan = frozen / "bids/code/latentbold.toml"
    edit(plan, "[behavior.rl]", "[behavior.rl]\nset.initial_value = 0")
    keys = '[group.mean]\nmixed_effects = false\nvariance_by = "none"\nmin_coverage = 1\n'
    plan.write_text(f"{plan.read_text()}\n{keys}[roi_tests]\nmixed_effects = false\n")
    digest = latentbold("lock", plan).stdout.strip()
    assert digest in plan.with_suffix(".preregistration.md").read_text()
    plan.with_suffix(".lock").unlink()
    latentbold(frozen / "bids", frozen / "new", "group", "--no-report")
    old, new = (read_tsv(frozen / name / "hypotheses.tsv") for name in ("out", "new"))
    np.testing.assert_allclose(old[["t", "p_permutation"]], new[["t", "p_permutation"]], rtol=1e-4)


def test_a_new_lock_does_not_make_its_results_confirmatory(frozen):
    plan = frozen / "bids/code/latentbold.toml"
    for ending in (".lock", ".preregistration.md"):
        plan.with_suffix(ending).unlink()
    latentbold("lock", plan)
    latentbold(frozen / "bids", frozen / "out", "group", "--no-report")
    assert set(read_tsv(frozen / "out/hypotheses.tsv")["status"]) == {"exploratory"}
