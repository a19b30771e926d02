"""Agreement with SPM12 and AFNI on their own numbers."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from latentbold import group, roi
from latentbold.geometry.volumes import Grid
from latentbold.group import random_fields, simulation, smoothness
from latentbold.group.corrections.fdr import false_discovery_rate
from latentbold.group.distributions import Distribution
from latentbold.stats import linear_model

VOXEL = np.full(3, 3.0)


def rows(path):
    return list(pd.read_csv(path, sep="\t").itertuples())


def distribution(row):
    return Distribution(None if row.stat == "Z" else row.df2, row.df1 if row.stat == "F" else None)


def field(row):
    resels = np.array([row.R0, row.R1, row.R2, row.R3])
    return random_fields.RandomField(distribution(row), resels, row.n_voxels, maps=row.n)


def threshold(random_field, level):
    heights = np.geomspace(0.1, 500, 200)
    last = np.flatnonzero(random_field.peak_p(heights) > level).max()
    return optimize.brentq(lambda u: random_field.peak_p(u) - level, *heights[last : last + 2])


def test_euler_densities(reference):
    for row in rows(reference / "rft/ec_densities.tsv"):
        found = random_fields.euler_densities(distribution(row), row.u)
        assert found == pytest.approx([row.rho0, row.rho1, row.rho2, row.rho3], abs=1e-8)


def test_peak_and_cluster_p_values(reference):
    for row in rows(reference / "rft/peak_p.tsv"):
        assert field(row).expected_clusters(row.u) == pytest.approx(row.expected_ec, rel=1e-8)
        assert field(row).peak_p(row.u) == pytest.approx(row.p_fwe, abs=1e-8)
    for row in rows(reference / "rft/cluster_p.tsv"):
        assert field(row).cluster_p(row.u, row.k_resels) == pytest.approx(row.p_fwe, abs=1e-8)
    for row in rows(reference / "rft/peak_thresholds.tsv"):
        assert threshold(field(row), row.alpha) == pytest.approx(row.u_fwe, abs=1e-5)


def test_conjunction_thresholds(reference):
    for row in rows(reference / "rft/conjunction.tsv"):
        heights = np.tile([3, row.threshold], (row.n_maps, 1))
        maps = group.Maps(heights, np.ones((2, 1, 1), bool), np.eye(4))
        null = row.hypothesis.removesuffix("_null")
        p = group.conjunction(maps, [row.df] * row.n_maps, null).values["p"]
        assert p == pytest.approx([row.p_at_T3, row.p], rel=1e-5)
        resels = np.array([1, 30, 250, 600])
        joint = random_fields.RandomField(Distribution(row.df), resels, 50000, maps=row.n)
        assert threshold(joint, 0.05) == pytest.approx(row.u_fwe05, abs=1e-5)


def test_resel_counts(reference):
    masks = np.load(reference / "rft/masks.npz")
    for row in rows(reference / "rft/resels_masks.tsv"):
        found = random_fields.resel_counts(
            masks[row.mask] > 0, [row.fwhm_x, row.fwhm_y, row.fwhm_z]
        )
        assert found == pytest.approx([row.R0, row.R1, row.R2, row.R3], abs=1e-8)
    for row in rows(reference / "rft/resels_spheres.tsv"):
        fwhm = [row.fwhm_x_mm, row.fwhm_y_mm, row.fwhm_z_mm]
        found = random_fields.sphere_resels(row.radius_mm, fwhm)
        assert found == pytest.approx([row.R0, row.R1, row.R2, row.R3], abs=1e-8)


def test_false_discovery_rate(reference):
    table = pd.read_csv(reference / "rft/fdr_values.tsv", sep="\t")
    found = false_discovery_rate(Distribution(29).tail(table["t"]))
    assert found == pytest.approx(table["q"].to_numpy(), abs=1e-8)


@pytest.fixture
def second_level(reference):
    folder = reference / "rft/second_level"
    maps = group.load_maps(nib.four_to_three(nib.load(folder / "contrasts.nii.gz")), min_coverage=1)
    table = pd.read_csv(folder / "participants.tsv", sep="\t", dtype={"group": str})
    designs = {
        "one_sample": None,
        "covariate": group.group_design(table[["score"]], "score"),
        "two_sample": group.group_design(table[["group"]], "group"),
    }
    return folder, maps, designs, table["group"].to_numpy()


def assert_same_table(result, spm, p_column):
    first = spm.dropna(subset="k")
    assert result.clusters["n_voxels"].tolist() == first["k"].tolist()
    assert result.clusters["peak_t"].to_numpy() == pytest.approx(first["t"].to_numpy(), abs=1e-5)
    found = result.clusters["p_corrected"].to_numpy()
    assert found == pytest.approx(first[p_column].to_numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "name", "options"),
    [
        ("one_sample", "p001", {}),
        ("one_sample", "p005_k10", {"cluster_p": 0.005, "min_voxels": 10}),
        ("one_sample", "fwe05", {"correction": "peak_rft"}),
        ("covariate", "p001", {}),
        ("two_sample", "p001", {}),
    ],
)
def test_whole_brain_tables(second_level, model, name, options):
    folder, maps, designs, _ = second_level
    settings = group.Settings(**{"correction": "cluster_rft", "tail": "positive"} | options)
    result = group.infer(maps, designs[model], settings)
    spm = pd.read_csv(folder / f"table_{model}_{name}.tsv", sep="\t")
    assert (result.mask == (nib.load(folder / "mask.nii.gz").get_fdata() > 0)).all()
    expected = nib.load(folder / f"t_{model}.nii.gz").get_fdata()
    assert np.abs(result.image("t").get_fdata() - expected).max() < 1e-5
    assert_same_table(result, spm, "peak_p_fwe" if name == "fwe05" else "cluster_p_fwe")
    columns = ["cluster", "x", "y", "z"]
    assert result.peaks[columns].to_numpy().tolist() == spm[columns].to_numpy().tolist()


@pytest.mark.parametrize("name", ["sphere", "roi"])
def test_small_volume_tables(second_level, name):
    folder, maps, _, _ = second_level
    grid, radius = Grid(maps.mask.shape, maps.affine), 10 if name == "sphere" else None
    region = (
        roi.spheres([[3, -27, -15]], 10, grid)
        if radius
        else roi.from_image(folder / "roi.nii.gz", grid)
    )
    spm = pd.read_csv(folder / f"table_one_sample_svc_{name}.tsv", sep="\t")
    cluster, peak = (
        group.infer(maps, None, group.Settings(kind, "positive"), region=region.mask, radius=radius)
        for kind in ("cluster_rft", "peak_rft")
    )
    assert_same_table(cluster, spm, "cluster_p_fwe")
    assert peak.clusters["p_corrected"][0] == pytest.approx(spm["peak_p_fwe"][0], abs=1e-5)


def test_unequal_variances(second_level):
    folder, maps, designs, groups = second_level
    result = group.infer(
        maps, designs["two_sample"], group.Settings("none"), variance_groups=groups
    )
    expected = nib.load(folder / "t_two_sample_unequal.nii.gz").get_fdata()
    assert np.abs(result.image("t").get_fdata() - expected).max() < 1e-3


@pytest.mark.parametrize("null", ["conjunction", "global"])
def test_conjunction_tables(second_level, null):
    folder = second_level[0]
    maps = group.load_maps([folder / "t_group1.nii.gz", folder / "t_group2.nii.gz"])
    found = group.conjunction(maps, [22, 22], null).clusters
    name = "conjunction_null" if null == "conjunction" else "global_null"
    spm = pd.read_csv(folder / f"table_two_sample_{name}.tsv", sep="\t").dropna(subset="k")
    assert (
        found[["n_voxels", "x", "y", "z"]].to_numpy().tolist()
        == spm[["k", "x", "y", "z"]].to_numpy().tolist()
    )
    model = json.loads((folder / "summary.json").read_text())["two_sample"]
    count = 2 if null == "global" else 1
    joint = group.RandomField(Distribution(22), np.array(model["resels"]), 7896, maps=count)
    height = Distribution(22).threshold(0.001 ** (1 / count))
    p = joint.cluster_p(height, found["n_voxels"] / np.prod(model["fwhm_voxels"]))
    assert p == pytest.approx(spm["cluster_p_fwe"].to_numpy(), abs=1e-5)
    assert joint.peak_p(found["peak_t"]) == pytest.approx(spm["peak_p_fwe"].to_numpy(), abs=1e-5)


@pytest.mark.parametrize("case", ["iso6", "iso9", "aniso", "mixture"])
def test_smoothness(reference, case):
    folder = reference / "smoothness"
    mask = nib.load(folder / "mask.nii.gz").get_fdata() > 0
    residuals = nib.load(folder / f"residuals_{case}.nii.gz").get_fdata()[mask].T
    centred = linear_model.fit(residuals, group.one_sample(len(residuals))).residuals
    spm = json.loads((folder / "spm.json").read_text())[case]
    assert smoothness.spm_fwhm(centred, mask) == pytest.approx(spm["fwhm_voxels"], rel=1e-6)

    afni = pd.read_csv(folder / "afni_fwhmx.tsv", sep="\t", index_col="case").loc[case]
    classic = smoothness.classic_fwhm(residuals, mask) * VOXEL
    assert classic == pytest.approx(afni[["fwhm_x", "fwhm_y", "fwhm_z"]].to_numpy(), abs=1e-3)
    acf = smoothness.mixed_acf(residuals, mask, VOXEL)
    curve = pd.read_csv(folder / "afni_acf_curves.tsv", sep="\t", index_col="case").loc[case]
    assert acf(curve["radius_mm"].to_numpy()) == pytest.approx(curve["fitted"].to_numpy(), abs=0.01)
    assert 2 * acf.radius(0.5) == pytest.approx(afni["acf_fwhm"], abs=0.05)


@pytest.mark.parametrize(
    ("name", "noise", "p", "sidedness"),
    [
        ("iso6", np.full(3, 2.0), 0.005, "1sided"),
        ("aniso", np.array([2.5, 3, 4]), 0.001, "bisided"),
        ("acf", smoothness.MixedAcf(0.55, 5.6, 5.5), 0.001, "1sided"),
    ],
)
def test_simulated_cluster_sizes(reference, name, noise, p, sidedness):
    folder = reference / "smoothness"
    mask = nib.load(folder / "mask.nii.gz").get_fdata() > 0
    largest = simulation.largest_clusters(mask, VOXEL, noise, p, sidedness == "bisided")
    sizes = np.arange(largest.max(), 3, -1)
    share = (largest[:, None] >= sizes).mean(axis=0).clip(max=0.999)
    afni = pd.read_csv(folder / "afni_clustsim.tsv", sep="\t")
    afni = afni.set_index(["noise", "connectivity", "sidedness", "p", "alpha"])["cluster_size"]
    for alpha, tolerance in [(0.1, 0.08), (0.05, 0.08), (0.01, 0.12)]:
        size = np.interp(np.log(-np.log1p(-alpha)), np.log(-np.log1p(-share)), sizes)
        assert size == pytest.approx(afni[name, 18, sidedness, p, alpha], rel=tolerance)


def test_published_peaks_in_real_maps(shared):
    folder = shared / "data/wager2008_contrasts"
    maps = group.load_maps(sorted(folder.glob("sub-*/func/*_statmap.nii.gz")))
    table = pd.read_csv(folder / "participants.tsv", sep="\t")
    for covariates, peak in [
        ([], [6.9, 24.1, 54, 7.25]),
        (["reappraisal_success"], [-58.4, -34.4, -31.5, 5.22]),
        (["rvlpfc"], [-51.6, 24.1, 22.5, 32.97]),
    ]:
        design = group.group_design(table[covariates], *covariates)
        found = group.infer(maps, design, group.Settings("none", "positive")).clusters
        assert found.loc[0, ["x", "y", "z"]].tolist() == pytest.approx(peak[:3], abs=0.05)
        assert found["peak_t"][0] == pytest.approx(peak[3], abs=0.005)
        assert covariates or found["n_voxels"].sum() == 2312
