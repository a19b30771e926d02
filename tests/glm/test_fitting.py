"""Fits of simulated data against plain least squares and planted effects."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from nilearn.image import smooth_img
from scipy import stats
from scipy.linalg import null_space

from latentbold import glm, regressors
from latentbold.core.errors import InputError
from latentbold.glm import Model, cross_validated_evidence, fit_glms
from latentbold.regressors import concatenated, cosine_drift, design_matrix
from latentbold.stats.decomposition import svd

EFFECTS = {"a": 1.0, "b": 3.0, "c": -2.0}
DIFFERENCE = {"d": [{"a": 1, "b": -1}]}
PLAIN = {"noise_model": "ols", "scaling": "none"}


def study(*runs, shape=(5, 4, 3), seed=0):
    """Make a design and an image for each run, given as a string of its regressors' names."""
    rng = np.random.default_rng(seed)
    designs, images = [], []
    for index, names in enumerate(runs):
        n = 60 + 10 * index
        task = pd.DataFrame(
            rng.normal(size=(n, len(names))) + rng.normal(size=(n, 1)), columns=list(names)
        )
        signal = task.to_numpy() @ [EFFECTS[name] for name in names]
        data = 100 + signal + (1 + index) * rng.normal(size=(*shape, n))
        designs.append(design_matrix(task, cosine_drift(n, 2.0)))
        images.append(nib.Nifti1Image(data.astype("f4"), np.diag([2.0, 3, 4, 1])))
    return designs, images


def fit(designs, images, contrasts=DIFFERENCE, mask=None, threads=1, **options):
    mask = np.ones(images[0].shape[:3], bool) if mask is None else mask
    model = Model(designs, contrasts, list(EFFECTS), **options)
    return fit_glms(images, mask, {"m": model}, threads=threads).contrasts["m"]


def least_squares(designs, images):
    return [sm.OLS(i.get_fdata()[1, 2, 0], d).fit() for d, i in zip(designs, images, strict=True)]


def at_voxel(estimate, *names):
    return [estimate.volume(name)[1, 2, 0] for name in names]


@pytest.mark.parametrize("combine", ["precision", "equal"])
def test_runs_that_lack_a_regressor_add_nothing(combine):
    designs, images = study("ab", "a", "cba")
    fits = least_squares(designs, images)
    tests = [run.t_test("a - b") for run in (fits[0], fits[2])]
    effects, variances = np.array([[t.effect.item(), t.sd.item() ** 2] for t in tests]).T
    weights = 1 / variances if combine == "precision" else np.ones(2)
    weights /= weights.sum()
    found = fit(designs, images, combine=combine, **PLAIN)["d"]
    effect, variance, t, z = at_voxel(found, "effect", "variance", "t", "z")
    assert [effect, variance] == pytest.approx([weights @ effects, weights**2 @ variances], 1e-4)
    assert found.dof == fits[0].df_resid + fits[2].df_resid
    assert z == pytest.approx(stats.norm.ppf(stats.t.cdf(t, found.dof)))


@pytest.mark.parametrize("combine", ["precision", "equal"])
def test_regressors_that_share_no_run_keep_their_covariance(combine):
    designs, images = study("ac", "b")
    first, second = least_squares(designs, images)
    contrast = {"d": [{"a": 1, "c": 1, "b": -1}]}
    found = fit(designs, images, contrast, combine=combine, **PLAIN)["d"]
    both = first.t_test("a + c")
    expected = [both.effect.item() - second.params["b"], both.sd.item() ** 2 + second.bse["b"] ** 2]
    assert at_voxel(found, "effect", "variance") == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("combine", ["precision", "equal"])
def test_concatenation_equals_one_fit_to_the_stacked_runs(combine):
    designs, images = study("ab", "ac", "cba")
    stacked = concatenated(designs, list(EFFECTS), ["1", "2", "3"])
    scales = np.repeat([run.scale for run in least_squares(designs, images)], [60, 70, 80])
    y = np.concatenate([image.get_fdata()[1, 2, 0] for image in images])
    if combine == "equal":
        whole = sm.OLS(y, stacked).fit()
    else:
        whole = sm.WLS(y, stacked, 1 / scales).fit(cov_type="fixed scale")
    contrasts = DIFFERENCE | {"f": [{"a": 1}, {"c": 1}, {"a": 1, "c": 1}]}
    found = fit(designs, images, contrasts, runs="concatenate", combine=combine, **PLAIN)
    test = whole.t_test("a - b")
    expected = [test.effect.item(), test.tvalue.item()]
    assert at_voxel(found["d"], "effect", "t") == pytest.approx(expected, 1e-4)
    assert at_voxel(found["f"], "F") == pytest.approx([whole.f_test("a, c").fvalue], 1e-4)


@pytest.mark.parametrize("runs", ["separate", "concatenate"])
def test_a_condition_absent_from_a_run_keeps_its_full_effect(runs):
    found = fit(*study("ab", "a"), {"b": [{"b": 1}]}, runs=runs)["b"]
    assert found.maps["effect"].mean() == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("runs", ["separate", "concatenate"])
def test_only_a_contrast_that_cannot_be_estimated_is_an_error(runs):
    designs, images = study("ac", "ac")
    designs = [design.assign(b=1e6 * design["a"]) for design in designs]
    with pytest.raises(InputError, match="cannot be told apart: a, b"):
        fit(designs, images, {"a": [{"a": 1}]}, runs=runs)
    found = fit(designs, images, {"c": [{"c": 1}]}, runs=runs)["c"]
    assert found.maps["effect"].mean() == pytest.approx(-2, rel=0.05)


def test_a_censored_volume_has_no_say_in_the_effect_or_the_baseline():
    (design,), (image,) = study("ab")
    design["censored"] = np.eye(60)[7]
    spiked = nib.Nifti1Image(image.get_fdata() + 500 * np.eye(60)[7], image.affine)
    clean, found = (fit([design], [data])["d"].maps["effect"] for data in (image, spiked))
    np.testing.assert_allclose(found, clean, rtol=1e-3)


def test_smoothing_equals_nilearns_away_from_the_edge():
    designs, images = study("ab", shape=(15, 17, 19))
    ours = fit(designs, images, smoothing_fwhm=5, **PLAIN)["d"].volume("t")
    theirs = fit(designs, [smooth_img(images[0], 5)], **PLAIN)["d"].volume("t")
    np.testing.assert_allclose(ours[4:-4, 3:-3, 2:-2], theirs[4:-4, 3:-3, 2:-2], rtol=1e-3)


@pytest.mark.parametrize("fault", ["nan", "inf", "constant", "zero"])
def test_a_bad_voxel_is_missing_and_spares_its_neighbours(fault):
    designs, images = study("ab")
    mask = np.ones((5, 4, 3), bool)
    mask[2, 2, 1] = False
    expected = fit(designs, images, mask=mask, smoothing_fwhm=6)["d"]
    voxel = np.asarray(images[0].dataobj)[2, 2, 1]
    if fault in ("nan", "inf"):
        voxel[30] = float(fault)
    else:
        voxel[:] = 777.7 * (fault == "constant")
    found = fit(designs, images, smoothing_fwhm=6)["d"]
    np.testing.assert_array_equal(found.mask, mask)
    np.testing.assert_allclose(found.maps["t"], expected.maps["t"], rtol=1e-3)


def test_demeaned_data_cannot_be_scaled_to_percent():
    designs, (image,) = study("ab")
    data = image.get_fdata()
    with pytest.raises(InputError, match='not positive.*scaling = "none"'):
        fit(designs, [nib.Nifti1Image(data - data.mean(axis=3, keepdims=True), image.affine)])


def test_results_depend_neither_on_threads_nor_on_other_glms():
    designs, images = study("ab", "ab", "abc", shape=(12, 11, 10))
    alone = fit(designs, images, smoothing_fwhm=4)["d"]
    models = {fwhm: Model(designs, DIFFERENCE, smoothing_fwhm=fwhm) for fwhm in (8, 4, 0)}
    together = fit_glms(images, alone.mask, models, threads=3).contrasts[4]["d"]
    np.testing.assert_array_equal(together.maps["t"], alone.maps["t"])


def compare(designs, images, **options):
    models = {
        "full": Model(designs, task=["a", "b"], **options),
        "less": Model([design.drop(columns="b") for design in designs], task=["a"], **options),
    }
    found = fit_glms(images, np.ones(images[0].shape[:3], bool), {}, {"which": models}, threads=2)
    return found.evidence["which"]


def test_evidence_is_that_of_the_data_with_the_nuisance_projected_out():
    designs, images = study("ab", "ab", "ab")
    products, sizes = [], []
    for design, image in zip(designs, images, strict=True):
        rest = null_space(design.drop(columns=["a", "b"]).to_numpy().T)
        columns = rest.T @ np.column_stack([design[["a", "b"]], image.get_fdata()[1, 2, 0]])
        products.append((columns.T @ columns)[None])
        sizes.append(len(columns))
    found = compare(designs, images, **PLAIN)["full"]
    assert at_voxel(found, "cvlme") == pytest.approx(
        cross_validated_evidence(products, sizes), 1e-5
    )


@pytest.mark.parametrize("n_runs", [1, 3])
def test_evidence_prefers_the_true_model(n_runs):
    designs, images = study(*["ab"] * n_runs)
    found = compare(designs, images)
    assert (found["full"].maps["cvlme"] > found["less"].maps["cvlme"]).all()
    designs, images = study(*["a"] * n_runs)
    noise = np.random.default_rng(1).normal
    found = compare([design.assign(b=noise(size=len(design))) for design in designs], images)
    assert (found["full"].maps["cvlme"] < found["less"].maps["cvlme"]).mean() > 0.6


@pytest.mark.parametrize("fill", [0, 0.004, np.nan])
def test_blank_volumes_give_the_fit_of_censored_ones(fill):
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"a": rng.normal(size=80), "constant": 1.0})
    values = 100 + design["a"].to_numpy() + rng.normal(size=(4, 3, 2, 80))
    gone = [0, *range(60, 80)]
    censored = design.assign(**{f"out{n}": 1.0 * (design.index == n) for n in gone})

    def fit(values, design):
        model = Model([design], {"a": [{"a": 1}]}, smoothing_fwhm=2)
        return fit_glms([nib.Nifti1Image(values, np.eye(4))], np.ones((4, 3, 2), bool), {0: model})

    expected = fit(values.copy(), censored).contrasts[0]["a"]
    values[..., gone] = fill
    found = fit(values, design)
    assert found.blank == [gone] and found.contrasts[0]["a"].dof == expected.dof == 57
    np.testing.assert_allclose(found.contrasts[0]["a"].maps["t"], expected.maps["t"], rtol=1e-3)
    values[..., 0], values[..., 6:] = 0, 0
    with pytest.raises(InputError, match=r"blank volumes of an image \(1, 7 to 80\).*too few"):
        fit(values, design)


def test_four_hundred_single_trials():
    """With this seed, LAPACK's quick SVD did not converge on the whitened design."""
    rng, names = np.random.default_rng(30), [f"t{n}" for n in range(400)]
    onsets = np.arange(400) * 2370 / 400 + rng.uniform(0, 0, 400)
    events = pd.DataFrame({"onset": onsets, "duration": 0.0, "trial_type": names, "run": 1})
    spec = {"events": {name: {} for name in names}, "contrasts": {"a": "t0"}}
    design = regressors.build_design(events, [regressors.RunTiming(1, 1200, 2.0)], spec)
    data = (1000 + 5 * rng.normal(size=(6, 6, 6, 1200))).astype("f4")
    model = glm.Model(design.matrices, design.contrasts, design.task)
    fit = glm.fit_glms(
        [nib.Nifti1Image(data, np.diag([3.0, 3, 3, 1]))], np.ones((6, 6, 6), bool), {"m": model}
    )
    percent = 100 * data.reshape(-1, 1200).T / data.reshape(-1, 1200).mean(axis=1)
    least_squares = np.linalg.lstsq(design.matrices[0].to_numpy(), percent)[0][0]
    assert np.corrcoef(fit.contrasts["m"]["a"].maps["effect"], least_squares)[0, 1] > 0.999


def test_the_decomposition_has_a_second_method(monkeypatch):
    def fail(*_, **__):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(np.linalg, "svd", fail)
    matrix = np.random.default_rng(0).normal(size=(9, 4))
    left, lengths, right = svd(matrix)
    np.testing.assert_allclose(left * lengths @ right, matrix)
