"""The Python API, on a small simulated study."""

import shutil

import matplotlib.figure
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from releases.freeze import PLAN, write_dataset
from running import differing
from running import latentbold as command

import latentbold
from latentbold import InputError, behavior, glm, group, regressors, roi

MORE = """
[group.mean]
[group.raw]
contrasts = "main.rpe"
correction = "none"
mixed_effects = false
[conjunction.both]
of = ["main.rpe", "joined.feedback"]
group = "mean"
p = 0.2
"""
HERE = {"plugin": "Linear", "nprocs": 1}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    write_dataset(folder / "bids")
    (folder / "plan.toml").write_text(PLAN + MORE)
    return latentbold.run(folder / "bids", str(folder / "out"), plan=folder / "plan.toml")


def test_a_call_writes_what_the_command_does(results, tmp_path):
    folder = results.root.parent
    copy = shutil.copytree(results.root, folder / "copy")
    done = command(folder / "bids", copy, "group", "--plan", folder / "plan.toml")
    assert ": done" not in done.stderr
    assert not differing(results.root, copy)
    assert results.answer() in done.stdout and results.finished


def test_tables_keep_their_types_and_maps_are_the_files(results):
    verdicts = results.table("hypotheses")
    assert list(verdicts["verdict"]) == ["supported", "not supported"]
    assert verdicts["n"].dtype.kind == "i" and results.table("fits")["converged"].dtype == bool
    effects = [results.map("main.rpe", "effect", participant=who) for who in results.participants]
    mean = np.mean([image.get_fdata() for image in effects], axis=0)
    np.testing.assert_allclose(
        results.map("main.rpe", "effect", test="raw").get_fdata(), mean, atol=1e-5
    )
    peak = results.clusters("main.rpe", test="mean").iloc[0]
    assert peak["significant"] and peak["n_voxels"] >= 27
    t = results.map("main.rpe", test="mean").get_fdata()
    assert t[tuple(int(peak[axis] / 3) for axis in "xyz")] == pytest.approx(peak["peak_t"])
    weakest = np.minimum(t, results.map("joined.feedback").get_fdata())
    np.testing.assert_allclose(results.map("both").get_fdata(), weakest)
    assert results.map("main.any", "F", participant="01").get_fdata().min() >= 0


def test_a_design_is_one_runs_even_where_runs_are_concatenated(results):
    separate, joined = (results.design(name, "sub-02", run=2) for name in ("main", "joined"))
    pd.testing.assert_frame_equal(joined, separate.drop(columns="feedback_x_rpe"))
    assert len(results.design("joined", "sub-02")) == 2 * len(joined)


def test_every_figure_of_the_report_can_be_drawn_without_the_dot_folders(results, tmp_path):
    copy = shutil.copytree(results.root, tmp_path / "out", ignore=shutil.ignore_patterns(".*"))
    before, opened = sorted(copy.rglob("*")), latentbold.open_results(copy)
    assert len(opened.figures) == len(list(copy.glob("figures/*.png"))) > 5
    for name in [*opened.figures, "both", "joined.feedback"]:
        assert isinstance(figure := opened.plot(name), matplotlib.figure.Figure) and figure.axes
    assert opened.plot("design main").axes[0].get_xlabel() == "Volume"
    assert results.plot("design main").axes[0].get_xlabel() == "Time (s)"
    assert sorted(copy.rglob("*")) == before


def test_results_show_as_a_summary_in_which_names_stay_text(results, tmp_path):
    assert "6 participant(s), finished" in repr(results) and "not supported" in repr(results)
    maps = results.root / "contrast_maps.tsv"
    hypothesis = {"name": "=<b>", "contrast": "main.rpe", "roi": "007", "sign": "positive"}
    plan = {"roi": {"007": {"spheres": [[3, 3, 3]], "radius": 4}}, "hypothesis": hypothesis}
    inferred = latentbold.infer(maps, tmp_path, plan, report=False, **HERE)
    assert "<td>=&lt;b&gt;</td>" in inferred._repr_html_()
    row, first = inferred.table("hypotheses").iloc[0], results.table("hypotheses").iloc[0]
    assert (row["roi"], row["n"]) == ("007", first["n"])
    assert row["t"] == pytest.approx(first["t"], rel=1e-3)  # it has only the voxels' variances
    own = (each.map("main.rpe", "variance", participant="03") for each in (inferred, results))
    np.testing.assert_array_equal(*(image.get_fdata() for image in own))


def test_check_and_fit(results, tmp_path):
    bids = results.root.parent / "bids"
    checked = latentbold.check(bids, tmp_path / "check", **HERE)
    assert not checked.finished and not list(checked.root.rglob("*statmap*"))
    pd.testing.assert_frame_equal(checked.table("vif"), results.table("vif"))
    options = {"columns": {"outcome": "points"}, "set": {"beta": 0.4}, "report": False}
    fitted = latentbold.fit(bids, tmp_path / "fit", models="rescorla_wagner", **options, **HERE)
    assert set(fitted.table("parameters").query("parameter == 'beta'")["value"]) == {0.4}
    assert "ibic" in repr(fitted)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.table("hypothesis"), "Did you mean 'hypotheses'"),
        (lambda r: r.map("main.rpe"), "Choose with test=: mean, raw"),
        (lambda r: r.map("main.rpe", "pcorr", test="raw"), "no statistic 'pcorr'"),
        (lambda r: r.map("main.rep"), "Did you mean 'main.rpe'"),
        (lambda r: r.map("main.rpe", participant="sub-09"), "no participant 'sub-09'"),
        (lambda r: r.design("main", "sub-01"), "2 designs of sub-01 match"),
        (lambda r: r.design("joined", "sub-01", run=3), "0 designs of sub-01 match"),
        (lambda r: r.plot("hypothesis"), "Did you mean 'hypotheses'"),
        (lambda r: latentbold.open_results(r.root.parent), "has no dataset_description.json"),
    ],
)
def test_a_wrong_name_gets_the_right_ones(results, call, message):
    with pytest.raises(InputError, match=message):
        call(results)


MAPS = group.Maps(np.ones((2, 8)), np.ones((2, 2, 2), bool), np.eye(4))
GRID = roi.Grid((2, 2, 2), np.eye(4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: group.Settings("fdr", "two-sided"), "tail is 'two-sided', but should be 'two'"),
        (lambda: group.Settings("FDR"), "correction is 'FDR'"),
        (lambda: group.Settings(level=5), "level is '5'"),
        (lambda: glm.Model([], noise_model="OLS"), "noise_model is 'OLS'"),
        (lambda: glm.Model([], smoothing_fwhm=-6), "smoothing_fwhm is '-6'"),
        (lambda: glm.fit_glms([], np.ones(1), {}, threads=0), "threads is '0'"),
        (lambda: group.conjunction(MAPS, [9, 9], p=5), "p is '5'"),
        (lambda: group.infer(MAPS, radius=-1), "radius is '-1'"),
        (lambda: group.random_effects([[0, 1]], prior=0), "prior is '0'"),
        (lambda: roi.region_test([1, 2, 4], tail="greater"), "tail is 'greater'"),
        (lambda: roi.region_test([1, 2, 4], equivalence=-1), "equivalence is '-1'"),
        (lambda: roi.spheres([[0, 0, 0]], -5, GRID), "radius is '-5'"),
        (
            lambda: roi.from_image(
                nib.Nifti1Image(np.ones(GRID.shape), GRID.affine), GRID, [1], 0.5
            ),
            "only one",
        ),
        (lambda: regressors.cosine_drift(100, 2.0, 1 / 128), "not a rate in Hz"),
        (lambda: regressors.task_regressors([], [np.arange(9.0)], "fir"), "go together"),
        (lambda: regressors.task_regressors([], [np.arange(9.0)], "SPM"), "hrf is 'SPM'"),
        (lambda: regressors.nuisance_regressors(pd.DataFrame(), 2.0, censor_fd=-1), "censor_fd"),
        (lambda: regressors.Event("cue", [1], center="no"), "center is 'no'"),
        (lambda: behavior.fit(pd.DataFrame(), "rescorla_wagner", "MLE"), "method is 'MLE'"),
        (lambda: behavior.fit(pd.DataFrame(), "rescorla_wagner", colums={}), "mean 'columns'"),
        (lambda: behavior.average(pd.DataFrame(), "x", {"x": {"over": 1}}), "no key 'over'"),
        (lambda: behavior.recover(None, studies=0), "studies is '0'"),
        (lambda: latentbold.run("bids", "out", level="subject"), "level is 'subject'"),
        (lambda: latentbold.infer("maps.tsv", "out", nprocs=0), "nprocs is '0'"),
        (lambda: latentbold.infer("maps.tsv", "out", {"sed": 1}), "Did you mean 'seed'"),
        (lambda: latentbold.fit(pd.DataFrame(), "out", models="pearce_hall"), "is a DataFrame"),
    ],
)
def test_options_are_checked_as_a_plans_are(call, message):
    with pytest.raises(InputError, match=message):
        call()
