"""The demo and both templates, from simulation to verdicts."""

import json
import os
import re
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest
from running import edit, latentbold, read_tsv


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert str(folder / "results/report.html") in latentbold("demo", folder).stdout
    return folder


def volume(folder, pattern):
    (path,) = folder.glob(pattern)
    return nib.load(path).get_fdata()


def test_the_planted_effect_comes_back_at_its_size_and_only_there(demo):
    planted = volume(demo, "bids/derivatives/truth/*desc-rpe_effect.nii.gz")
    verdicts = read_tsv(demo / "results/hypotheses.tsv").set_index("roi")
    assert verdicts.loc["striatum", "mean"] == pytest.approx(planted.max(), rel=0.1)
    assert list(verdicts["verdict"]) == ["supported", "not supported"]
    found = volume(demo, "results/group/*contrast-rpe*stat-pcorr_statmap.nii.gz") < 0.05
    assert found[planted == planted.max()].all()
    near = np.linalg.norm(np.argwhere(found)[:, None] - np.argwhere(planted), axis=2).min(axis=1)
    assert near.max() < 2, "no further than smoothing spreads it"


def test_the_report_works_offline_in_a_browser(demo, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium")
    alone = shutil.copy(demo / "results/report.html", tmp_path)
    flags = (
        "headless disable-gpu disable-background-networking disable-component-update no-first-run"
    )
    words = [f"--{flag}" for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0)]
    words += [f"--user-data-dir={tmp_path}/profile", "--virtual-time-budget=20000", "--dump-dom"]
    done = subprocess.run([browser, *words, f"file://{alone}"], capture_output=True, timeout=120)
    page = done.stdout.decode()
    assert re.findall("<h2>(.*?)</h2>", page)[0] == "Hypotheses"
    assert not re.search(r'(src|href)="(https?:|//)', page)
    peak = re.search(r"<output>\((-?\d+), (-?\d+), (-?\d+)\) mm: about", page)
    assert peak, "the viewer's script did not draw"
    assert np.linalg.norm(np.array(peak.groups(), float) - [0, 9, -8]) < 25


def test_a_replication_is_drafted_locked_moved_and_confirmed(demo, tmp_path):
    latentbold("replicate", demo / "results", tmp_path / "draft")
    power = read_tsv(tmp_path / "draft/power.tsv")
    is_cluster = power["roi"].str.contains("cluster")
    assert is_cluster.any() and list(power["n_80"].isna()) == list(is_cluster)
    assert (power["n_90"] >= power["n_80"])[~is_cluster].all()
    done = latentbold(
        "check",
        demo / "bids",
        tmp_path / "same",
        "--plan",
        tmp_path / "draft/latentbold.toml",
        status=2,
    )
    assert "circular" in done.stderr
    latentbold("lock", tmp_path / "draft/latentbold.toml")
    plan = (tmp_path / "draft").rename(tmp_path / "moved") / "latentbold.toml"
    edit(plan, "radius = 8.0", "radius = 9.0")
    latentbold("simulate", "bandit", tmp_path / "bids", "--seed", 2, "--participants", 8)
    latentbold(tmp_path / "bids", tmp_path / "out", "group", "--plan", plan)
    verdicts = read_tsv(tmp_path / "out/hypotheses.tsv")
    assert set(verdicts["verdict"]) == {"supported"} and verdicts["earlier_mean"].notna().all()
    assert list(verdicts["status"] == "exploratory") == list(verdicts["roi"] == "visual")
    assert "roi.visual.radius" in (tmp_path / "out/report.html").read_text()
    assert volume(tmp_path, "out/group/*conjunction-bothMainRpe*stat-t_statmap.nii.gz").max() > 5


def test_the_simulated_dataset_has_valid_bids_names(demo):
    from bids import BIDSLayout, BIDSValidator

    root = demo / "bids"
    raw = [p for p in root.rglob("*.*") if not {"derivatives", "code"} & set(p.parts)]
    assert all(BIDSValidator().is_bids(f"/{path.relative_to(root)}") for path in raw)
    layout = BIDSLayout(root, derivatives=root / "derivatives/simulated")
    images = layout.get(desc="preproc", extension=".nii.gz")
    assert len(images) == 24 and images[0].get_metadata()["RepetitionTime"] == 2
    assert json.loads((demo / "results/dataset_description.json").read_text())["Finished"]


def test_real_choices_can_stand_in_for_agents(shared, tmp_path):
    trials = shared / "data/charpentier2020_study1/trials.tsv"
    small = ["--participants", 2, "--runs", 1]
    latentbold("simulate", "charpentier2020", tmp_path / "bids", "--choices", trials, *small)
    events = read_tsv(next(tmp_path.glob("bids/sub-02/func/*_events.tsv")))
    real = read_tsv(trials).query("participant_id == 'sub-02' and run == 1")
    assert list(events.query("trial_type == 'cue'")["choice"].fillna("")) == list(
        real["choice"].fillna("")
    )
