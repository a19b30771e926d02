import numpy as np
import pytest
from first_level.building import planted, response, trials
from scipy.io import loadmat

from latentbold.geometry import volumes
from latentbold.stages.designs import export

PLAN = '[glm.m]\nevents = { win.modulators = ["value"], loss = {} }\ncontrasts.win = "win"\n'
RIVAL = '[glm.n]\nevents.loss = {}\ncontrasts.loss = "loss"\n'
SELECTION = '[model_selection.s]\nglms = ["m", "n"]\n'


@pytest.fixture
def reads(monkeypatch):
    """The images read so far."""
    names, stream = [], volumes.stream_voxels

    def counting(image, index):
        names.append(image.get_filename())
        return stream(image, index)

    monkeypatch.setattr(volumes, "stream_voxels", counting)
    return names


def stamps(study):
    return {path: path.stat().st_mtime_ns for path in study.out.rglob("*_model-m_contrast*")}


def test_only_what_is_stale_is_fitted_and_from_one_read(study, reads):
    for seed in range(2):
        study.add(trials(seed=seed), planted(trials(seed=seed), win=2.0))
    study.fit(PLAN)
    before = stamps(study)
    study.fit(PLAN + "max_vif = 50")
    assert len(reads) == 2
    third = RIVAL.replace("glm.n", "glm.o") + "smoothing_fwhm = 5\n"
    study.fit(PLAN + RIVAL + third + SELECTION)
    assert len(reads) == 4 and stamps(study) == before
    assert study.map("loss", glm="o").std() < study.map("loss", glm="n").std() / 1.2
    assert list(study.table("evidence_maps.tsv")["glm"]) == ["m", "n", "baseline"]


def test_one_edited_value_gives_the_results_of_a_fresh_run(study, tmp_path):
    study.add(trials(), planted(trials(), win=2.0))
    study.fit(PLAN)
    old = study.map("win", "t")
    (path,) = study.bids.rglob("*events.tsv")
    path.write_text(path.read_text().replace(str(trials()["value"][0]), "9.5"))
    study.fit(PLAN)
    again, study.out = study.map("win", "t"), tmp_path / "fresh"
    study.fit(PLAN)
    np.testing.assert_array_equal(again, study.map("win", "t"))
    assert (again != old).any()


def test_exported_files_rebuild_the_design(study):
    study.add(trials(), confounds={"csf": np.sin(np.arange(100.0))})
    study.add(trials(["win"]), confounds={"csf": np.cos(np.arange(100.0))})
    study.check(PLAN + 'confounds = ["csf"]')
    export(study.analysis, "sub-01", study.designs[0], study.fits)
    start = study.out / "export/sub-01/sub-01_task-t"
    rows = np.loadtxt(f"{start}_run-1_model-m_regressor-winXValue_fsl.txt")
    np.testing.assert_allclose(
        response(rows[:, 0], rows[:, 2]), study.design()["win_x_value"], atol=1e-3
    )
    assert not np.loadtxt(f"{start}_run-2_model-m_regressor-loss_fsl.txt").any()
    np.testing.assert_allclose(
        np.loadtxt(f"{start}_run-1_model-m_confounds.txt"), study.design()["csf"]
    )
    spm = loadmat(f"{start}_run-1_model-m_spm.mat", simplify_cells=True)
    assert list(spm["names"]) == ["win", "loss"] and list(spm["orth"]) == [0, 0]
    assert (spm["pmod"][0]["name"], spm["pmod"][0]["poly"]) == ("value", 1)
    np.testing.assert_allclose(
        np.c_[spm["onsets"][0], spm["durations"][0], spm["pmod"][0]["param"]], rows
    )
