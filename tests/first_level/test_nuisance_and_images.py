"""Confounds, exclusion rules, masks and damaged images."""

import nibabel as nib
import numpy as np
import pytest
from first_level.building import AFFINE, planted, trials

from latentbold.core.errors import InputError

PLAN = '[glm.m]\nevents = { win = {}, loss = {} }\ncontrasts.win = "win"\n'
WAVE = np.sin(np.arange(100.0))


def with_gap(row, values=WAVE):
    return np.where(np.arange(100) == row, np.nan, values)


def test_only_the_first_row_of_a_selected_confound_may_be_missing(study):
    study.add(trials(), confounds={"trans_x_derivative1": with_gap(0), "csf": with_gap(39)})
    study.check(PLAN + 'confounds = ["trans_x_derivative1"]')
    np.testing.assert_allclose(study.design()["trans_x_derivative1"], np.r_[0, WAVE[1:]])
    with pytest.raises(InputError, match="timeseries.tsv, line 41: the confound 'csf' is n/a"):
        study.check(PLAN + 'confounds = ["csf"]')


def test_a_run_with_fewer_components(study):
    for count in (5, 3):
        columns = {f"a_comp_cor_0{k}": np.sin((k + 1) * np.arange(100.0)) for k in range(count)}
        study.add(trials(), confounds=columns)
    study.check(PLAN + 'confounds = ["a_comp_cor_0[0-4]"]')
    assert [study.design(run).filter(like="comp").shape[1] for run in (1, 2)] == [5, 3]
    assert (
        "run-2 (GLM m): 'a_comp_cor_0[0-4]' matched a_comp_cor_00, a_comp_cor_01, a_comp_cor_02."
        in study.notes()
    )
    with pytest.raises(InputError, match="run-2_desc-confounds.*no confound 'a_comp_cor_04'"):
        study.check(PLAN + 'confounds = ["a_comp_cor_04"]')


def test_a_pattern_must_match_somewhere_in_the_dataset(study):
    plan = PLAN + 'confounds = ["motion_outlier*"]'
    study.add(trials(), confounds={"csf": WAVE})
    with pytest.raises(InputError, match=r"'motion_outlier\*' matches no column.*csf"):
        study.check(plan)
    study.add(trials(), confounds={"motion_outlier00": np.eye(100)[4]}, sub="02")
    assert study.check(plan, ["sub-01"]) == ["sub-01"]


def test_confounds_of_another_length_are_refused(study):
    study.add(trials(), confounds={"csf": WAVE[:96]})
    with pytest.raises(InputError, match="has 96 rows, but .* has 100 volumes"):
        study.check(PLAN)


def test_early_and_censored_volumes_leave_the_effect_alone(study):
    events, spikes = trials(), np.eye(100)[[0, 50]]
    confounds = {
        "non_steady_state_outlier00": spikes[0],
        "framewise_displacement": with_gap(0, spikes[1]),
    }
    study.add(events, planted(events, win=2.0) + 30 * spikes[0] - 30 * spikes[1], confounds)
    study.fit(PLAN + "censor_fd = 0.5")
    assert study.effect("win") == pytest.approx(2, rel=0.02)


def test_rules_leave_out_runs_and_participants_and_list_them(study):
    for sub, levels in {"01": [0.1, 0.9, 0.1], "02": [0.9, 0.9, 0.1], "03": [0.1] * 3}.items():
        for level in levels:
            events = trials(choice=[np.nan] * 8 + [1] * 12 if sub == "03" else 1)
            motion = {"framewise_displacement": with_gap(0, level)}
            study.add(events, planted(events, win=2.0 if level < 0.5 else 50.0), motion, sub)
    study.fit(
        'columns.missed = "missing(choice)"\n'
        + PLAN
        + "[exclusions]\nrun.mean_fd = 0.5\nparticipant.missed = 0.3\nmin_runs = 2"
    )
    assert study.effect("win") == pytest.approx(2, rel=0.02)
    assert list(study.table("contrast_maps.tsv")["participant_id"]) == ["sub-01"]
    listed = study.table("exclusions.tsv").fillna(0).round(6)
    assert listed[["participant_id", "run", "rule", "value"]].to_numpy().tolist() == [
        ["sub-01", 2, "mean_fd", 0.9],
        ["sub-02", 1, "mean_fd", 0.9],
        ["sub-02", 2, "mean_fd", 0.9],
        ["sub-02", 0, "min_runs", 1],
        ["sub-03", 0, "missed", 0.4],
    ]


def test_voxels_that_a_run_lacks_are_missing_and_counted(study):
    events, mask = trials(), np.ones((3, 3, 2))
    mask[0, 0, 0] = 0
    study.add(events, planted(events, win=2.0), mask=mask)
    path = study.add(events, planted(events, win=2.0))
    data = nib.load(path).get_fdata()
    data[2, 2, 1, 17] = np.nan
    nib.Nifti1Image(data, AFFINE).to_filename(path)
    study.fit(PLAN + "smoothing_fwhm = 6")
    mask[2, 2, 1] = 0
    np.testing.assert_allclose(study.map("win"), 2 * mask, rtol=0.02)
    written = study.out / study.table("contrast_maps.tsv")["mask"].item()
    np.testing.assert_array_equal(nib.load(written).get_fdata(), mask)
    assert "1 lie outside some run's mask, and 1 are constant, not finite" in study.notes()


def test_runs_on_different_grids_are_refused(study):
    study.add(trials())
    path = study.add(trials(), affine=np.diag([-3.0, 3, 3, 1]))
    with pytest.raises(InputError, match=f"{path.name} has .*LAS"):
        study.check(PLAN)


def test_a_bad_checksum_is_found_by_the_fit_and_leaves_no_map(study):
    path = study.add(trials())
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(InputError, match=f"{path.name} is truncated or corrupt"):
        study.fit(PLAN)
    assert not list(study.out.rglob("*statmap*"))


def test_too_few_volumes_for_the_design_are_refused(study):
    study.add(trials(), confounds={"framewise_displacement": with_gap(0, np.arange(100) > 5)})
    with pytest.raises(InputError, match="100 volumes for 100 regressors"):
        study.check(PLAN + "censor_fd = 0.5")


def test_compcor_takes_the_combined_masks_components_from_older_files(study):
    endings = ("", "_derivative1", "_power2", "_derivative1_power2")
    names = [
        f"{kind}_{axis}{end}" for kind in ("trans", "rot") for axis in "xyz" for end in endings
    ]
    names += ["a_comp_cor_00", "a_comp_cor_01"]
    study.add(trials(), confounds={name: study.rng.normal(size=100) for name in names})
    (path,) = study.bids.rglob("*timeseries.tsv")
    masks = '{"a_comp_cor_00": {"Mask": "CSF"}, "a_comp_cor_01": {"Mask": "combined"}}'
    path.with_suffix(".json").write_text(masks)
    study.check(PLAN + 'confounds = "compcor"')
    assert list(study.design().filter(like="comp")) == ["a_comp_cor_01"]
