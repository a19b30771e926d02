"""Public datasets through the command line, against SPM's and nilearn's results."""

import nibabel as nib
import numpy as np
import pytest
from running import latentbold, read_tsv


def analyse(bids, folder, plan, level="participant"):
    (folder / "plan.toml").write_text(plan)
    derivatives = ["--derivatives", bids / "derivatives/preproc"]
    latentbold(
        bids, folder / "out", level, "--plan", folder / "plan.toml", "--no-report", *derivatives
    )
    return folder / "out"


def load(folder, pattern):
    (path,) = folder.rglob(pattern)
    return nib.load(path)


def test_auditory_blocks_agree_with_spm(shared, tmp_path):
    bids = shared / "data/spm_auditory"
    plan = '[glm.m]\nsmoothing_fwhm = 6\nevents.listening = {}\ncontrasts.on = "listening"'
    ours = load(analyse(bids, tmp_path, plan), "*stat-t_statmap.nii.gz").get_fdata()
    spm = load(bids / "derivatives/spm-stats", "*stat-t*.nii.gz").get_fdata()
    mask = load(bids / "derivatives/preproc", "*mask.nii.gz").get_fdata() > 0
    assert np.corrcoef(ours[mask], spm[mask])[0, 1] >= 0.97


def test_faces_drive_the_fusiform_with_lag_as_a_modulator(shared, tmp_path):
    plan = """
        [glm.m]
        smoothing_fwhm = 8
        confounds = ["trans_?", "rot_?"]
        events = { N1 = {}, F1 = {}, N2.modulators = ["lag"], F2.modulators = ["lag"] }
        contrasts = { faces = "N1 + N2 + F1 + F2", lag = "N2_x_lag + F2_x_lag" }
    """
    out = analyse(shared / "data/spm_face_repetition", tmp_path, plan)
    image = load(out, "*contrast-faces_stat-t_*")
    t = image.get_fdata()
    places = nib.affines.apply_affine(image.affine, np.moveaxis(np.indices(t.shape), 0, -1))
    for side, peak, expected in [(1, (39, -70, -11), 16.9), (-1, (-39, -55, -17), 15.9)]:
        half = np.where(side * places[..., 0] > 0, t, 0)
        assert np.linalg.norm(places.reshape(-1, 3)[half.argmax()] - peak) < 7
        assert half.max() == pytest.approx(expected, rel=0.1)
    assert 2 < np.abs(load(out, "*contrast-lag_stat-t_*").get_fdata()).max() < 5


def test_sixty_participants_from_events_to_regional_t_values(shared, tmp_path):
    bids = shared / "data/seghier2011_roi"
    atlas = bids / "derivatives/preproc/space-ROI_dseg.nii.gz"
    regions = {"lvF": 14.77, "ldF": 14.18, "rvF": 13.89, "rdF": 14.06}
    plan = '[glm.m]\nevents = { words = {}, pictures = {} }\ncontrasts.both = "words + pictures"\n'
    plan += '[group.mean]\ncorrection = "none"\n[roi]\n'
    for number, name in enumerate(regions, start=1):
        plan += f'{name} = {{ image = "{atlas}", labels = [{number}] }}\n'
    tests = read_tsv(analyse(bids, tmp_path, plan, "group") / "roi_tests.tsv").set_index("roi")
    assert (tests["n"] == 60).all()
    assert tests["t"].to_dict() == pytest.approx(regions, rel=0.1)
