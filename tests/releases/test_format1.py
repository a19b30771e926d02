"""What version 0.1.0 stored still opens. `freeze.py` made the archive with that release."""

import shutil
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from releases.freeze import write_dataset
from running import latentbold, read_tsv, visible

from latentbold import open_results

ARCHIVE = Path(__file__).with_name("format1.tar.xz")


@pytest.fixture
def frozen(tmp_path):
    with tarfile.open(ARCHIVE) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path


def assert_same_results(old, new):
    assert visible(old).keys() == visible(new).keys()
    for name in visible(old):
        if name.endswith(".nii.gz"):
            first, second = (nib.load(folder / name).get_fdata() for folder in (old, new))
            np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-4, err_msg=name)
        elif name.endswith(".tsv"):
            first, second = (
                read_tsv(folder / name).drop(columns="fingerprints", errors="ignore")
                for folder in (old, new)
            )
            pd.testing.assert_frame_equal(first, second, rtol=1e-4, atol=1e-6, obj=name)


def test_a_rerun_takes_over_the_folder_and_keeps_its_numbers_and_its_lock(frozen):
    again = shutil.copytree(frozen / "out", frozen / "again")
    latentbold(frozen / "bids", again, "group", "--no-report")
    assert_same_results(frozen / "out", again)
    assert list(read_tsv(again / "hypotheses.tsv")["status"]) == ["confirmatory"] * 2


def test_its_results_draft_the_same_replication(frozen):
    latentbold("replicate", frozen / "out", frozen / "drafted")
    locked = latentbold("lock", frozen / "drafted/latentbold.toml").stdout.strip()
    assert locked in (frozen / "next/latentbold.preregistration.md").read_text()
    for name in ("power.tsv", "first/group_tests.tsv"):
        tables = (read_tsv(frozen / folder / name) for folder in ("next", "drafted"))
        pd.testing.assert_frame_equal(*tables)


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
