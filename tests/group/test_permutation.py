"""The permutation engine against plain, slow calculations."""

import tracemalloc
from dataclasses import replace
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, optimize, stats

from latentbold import group
from latentbold.geometry.base import unmask
from latentbold.group import fitting
from latentbold.group.clusters import Neighbourhood
from latentbold.group.fitting import VoxelFit
from latentbold.group.permutation import NullModel
from latentbold.group.settings import CORRECTIONS
from latentbold.stats import linear_model
from latentbold.stats.permutation import Rearrangements

EDGES = ndimage.generate_binary_structure(3, 2)


def textbook(y, design):
    """t or F by the normal equations."""
    x, c = design.matrix.to_numpy(), design.contrast
    beta, sse = np.linalg.lstsq(x, y)[:2]
    effect, covariance = c @ beta, c @ np.linalg.inv(x.T @ x) @ c.T
    if design.is_f:
        return (effect * np.linalg.solve(covariance, effect)).sum(0) / len(c) / (sse / design.dof)
    return effect[0] / np.sqrt(covariance[0, 0] * sse / design.dof)


def cluster_measures(t, mask, threshold, by_mass):
    measures = [0.0]
    for side in (t, -t):
        labels = ndimage.label(unmask(side > threshold, mask), EDGES)[0][mask]
        measures += np.bincount(labels, side - threshold if by_mass else None)[1:].tolist()
    return measures


@pytest.mark.parametrize("correction", ["cluster_permutation", "cluster_mass"])
def test_exact_cluster_p_values(noise, correction):
    maps = noise(7)
    maps.values[:, 300:420] += 1.5
    result = group.infer(maps, settings=group.Settings(correction, cluster_p=0.02))
    arguments = maps.mask, stats.t.isf(0.01, 6), correction == "cluster_mass"
    found = [
        cluster_measures(
            textbook(maps.values * np.c_[list(signs)], group.one_sample(7)), *arguments
        )
        for signs in product([1, -1], repeat=7)
    ]
    null = np.array([max(measures) for measures in found])
    expected = [(null >= observed - 1e-9).mean() for observed in found[0][1:]]
    assert result.details["permutations"] == 128
    assert sorted(result.clusters["p_corrected"]) == pytest.approx(sorted(expected))


@pytest.mark.parametrize(
    ("effect", "tail", "blocks"),
    [
        ("intercept", "negative", None),
        ("x", "two", None),
        ("x", "positive", "aaabbb"),
        ("kind", "two", None),
    ],
)
def test_freedman_lane_by_brute_force(noise, effect, tail, blocks):
    maps = noise(6, shape=(5, 5, 4))
    kind = list(blocks or "aabbcc")
    table = pd.DataFrame({"x": [0.3, 1.9, -1, 0.2, 4, 1], "kind": kind})
    design = group.group_design(table, effect, blocks=blocks and kind)
    maps.values[:] += 5 * design.matrix.to_numpy()[:, design.contrast.sum(0) == 0].sum(1)[:, None]
    nuisance = design.matrix.to_numpy()[:, design.contrast.sum(0) == 0]
    residuals = maps.values - nuisance @ np.linalg.lstsq(nuisance, maps.values)[0]
    if effect == "intercept":
        shuffled = [residuals * np.c_[list(signs)] for signs in product([1, -1], repeat=6)]
    else:
        orders = [o for o in permutations(range(6)) if not blocks or max(o[:3]) == 2]
        shuffled = [residuals[list(order)] for order in orders]
    turn = {"two": np.abs, "positive": np.positive, "negative": np.negative}[tail]
    null = np.array([turn(textbook(y, design)).max() for y in shuffled])
    observed = textbook(maps.values, design)

    result = group.infer(
        maps, design, group.Settings("peak_permutation", tail), equal_variances=True
    )
    assert result.values["F" if design.is_f else "t"] == pytest.approx(observed)
    expected = (null[:, None] >= turn(observed) - 1e-9).mean(axis=0)
    assert result.values["pcorr"] == pytest.approx(expected, abs=1.01 / 720)


def test_two_groups_are_enumerated_once_each():
    design = group.group_design(pd.DataFrame({"g": list("abaabbabb")}), "g")
    ways = Rearrangements(design, 1000, 0)
    assert (ways.exact, ways.count) == (True, 126)
    assert (
        len(np.unique(ways.weights(linear_model.plain_basis(design), 0, 126)[0] > 0, axis=0)) == 126
    )


def test_tfce_matches_an_independent_implementation(noise):
    reference = pytest.importorskip("tfce")
    maps = noise(3)
    for values in (*maps.values[:2], maps.values[2].round(1)):  # rounding makes ties
        expected = reference.tfce(unmask(values, maps.mask), connectivity=18)[maps.mask]
        found = Neighbourhood(maps.geometry, maps.mask).enhance(values, two_tailed=True)
        assert found == pytest.approx(np.abs(expected), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_a_planted_effect_is_found_whatever_the_threads(noise, correction):
    maps = noise(16)
    site = np.linalg.norm(np.argwhere(maps.mask) - [5, 7, 6], axis=1) < 2.5
    maps.values[:, site] -= 2
    settings = group.Settings(correction, permutations=230, min_voxels=8)
    one, two = (group.infer(maps, settings=settings, threads=n) for n in (1, 2))
    assert one.clusters.equals(two.clusters)
    assert all((one.values[name] == two.values[name]).all() for name in one.values)
    surviving = one.values["thresholded"] < 0
    assert surviving[site].mean() > 0.8
    assert surviving[~site].sum() < 12
    positive = group.infer(maps, settings=replace(settings, tail="positive"))
    assert not positive.values["clusters"].any()


def test_mixed_effects_maximise_the_restricted_likelihood_under_the_null(noise):
    maps, random = noise(14, shape=(3, 3, 3)), np.random.default_rng(3)
    within = random.lognormal(-1, 1, maps.values.shape)
    values = 0.7 * maps.values + np.sqrt(within) * random.normal(size=within.shape)
    design = group.group_design(pd.DataFrame({"x": random.normal(size=14)}), "x")
    mixed = replace(maps, values=values, variances=within, min_coverage=1)
    result = group.infer(mixed, design, group.Settings("peak_permutation", permutations=50))
    x = design.matrix.to_numpy()

    def weighted(between, voxel):
        w = 1 / (within[:, voxel] + between)
        information = x.T * w @ x
        beta = np.linalg.solve(information, x.T * w @ values[:, voxel])
        sse = w @ (values[:, voxel] - x @ beta) ** 2
        t = beta[1] / np.sqrt(np.linalg.inv(information)[1, 1] * sse / 12)
        around_mean = values[:, voxel] - np.average(values[:, voxel], weights=w)
        return w @ around_mean**2 + np.log(w.sum()) - np.log(w).sum(), t

    for voxel in range(values.shape[1]):
        best = optimize.minimize_scalar(lambda b, v=voxel: weighted(b, v)[0], bounds=(0, 9)).x
        assert result.values["t"][voxel] == pytest.approx(weighted(best, voxel)[1], abs=1e-3)


def test_a_small_noisy_group_is_not_permuted(noise):
    maps = noise(20)
    design = group.group_design(pd.DataFrame({"g": ["a"] * 6 + ["b"] * 14}), "g")
    assert VoxelFit(maps, design, None, 1).understatement < 1.15
    maps.values[:6] *= 2
    result = group.infer(maps, design, group.Settings(permutations=50), equal_variances=True)
    assert result.details["rearranged"] == "sign flips"


def test_constant_voxels_leave_the_mask_and_an_empty_region_is_not_tested(noise):
    maps = noise(8)
    maps.values[:, :5] = 3.3
    result = group.infer(maps, region=~maps.mask)
    assert result.details["n_constant"] == 5 == maps.mask.sum() - result.mask.sum()
    assert result.details["n_searched"] == 0
    assert result.clusters.empty
    assert (result.image("pcorr").get_fdata() == 1).all()


@pytest.mark.parametrize("mixed", [False, True])
def test_the_family_wise_error_rate_is_nominal(noise, mixed):
    p = []
    for seed in range(200):
        maps = noise(14, seed, shape=(7, 7, 7))
        within = np.random.default_rng(seed).lognormal(0, 1, (14, 1)) * np.ones(maps.mask.sum())
        maps.values[:] *= np.sqrt(0.5 + within)
        maps = replace(maps, variances=within if mixed else None)
        settings = group.Settings("peak_permutation", permutations=50, seed=seed)
        p.append(group.infer(maps, settings=settings).values["pcorr"].min())
    assert stats.binomtest(int((np.array(p) <= 0.1).sum()), len(p), 0.1).pvalue > 0.01
    assert np.mean(p) == pytest.approx(0.51, abs=0.06)


@pytest.mark.parametrize("correction", ["peak_permutation", "cluster_mass", "tfce"])
def test_an_enormous_effect_ties_with_its_mirror_image(noise, correction):
    for seed in range(5):
        maps = noise(7, seed, shape=(6, 6, 6))
        maps.values[:] += 300
        result = group.infer(maps, settings=group.Settings(correction))
        assert result.values["pcorr"].min() == 2 / 128


def test_random_field_p_values_stay_valid_in_a_sieve_of_a_region(noise):
    maps = noise(12)
    sieve = (np.indices(maps.mask.shape) % 2).sum(axis=0) < 2
    for correction in ("peak_rft", "cluster_rft"):
        settings = group.Settings(correction, cluster_p=0.05)
        values = group.infer(maps, settings=settings, region=sieve).values
        assert 0 < values["pcorr"].min() <= values["pcorr"].max() <= 1


@pytest.mark.parametrize("case", ["mean", "weights and covariates", "paired", "cluster_rft"])
def test_a_test_takes_under_three_times_its_maps(monkeypatch, case):
    monkeypatch.setattr(
        fitting, "_NUMBERS_A_BLOCK", 2**14
    )  # as small beside these as beside a brain
    random, inside = np.random.default_rng(0), np.pad(np.ones((20, 20, 20), bool), 4)

    def images(draw):
        return [
            nib.Nifti1Image((draw(inside.shape) * inside).astype("f4"), np.eye(4))
            for _ in range(300)
        ]

    maps, design = images(random.standard_normal), None
    others = images(lambda shape: 1 + random.random(shape)) if case[0] in "wp" else []
    if case == "weights and covariates":
        design = group.group_design(
            pd.DataFrame(random.normal(size=(300, 4)), columns=list("abcd"))
        )
    settings = group.Settings(case if case == "cluster_rft" else "cluster_mass", permutations=50)

    def run(count):
        data = group.load_maps(maps[:count], variances=others[:count] if design else None)
        data = data.minus(group.load_maps(others[:count])) if case == "paired" else data
        return group.infer(data, design if count == 300 else None, settings)

    run(10)  # so that imports and compiling are not counted
    tracemalloc.start()
    try:
        assert run(300).details["n_searched"] == inside.sum()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * 4 * inside.sum() * len(maps + others)


def test_weighted_sign_flips_equal_a_refit_of_each(noise):
    maps, random = noise(9, shape=(4, 4, 4)), np.random.default_rng(1)
    within = random.lognormal(0, 1.5, maps.values.shape)
    design = group.group_design(pd.DataFrame(random.normal(size=(9, 2)), columns=["x", "y"]), "x")
    fit = VoxelFit(replace(maps, variances=within, min_coverage=1), design, None, 1)
    (whole,) = fit.each(lambda block: block)
    ways = Rearrangements(design, 512, 0, flips=True)
    null = NullModel(fit, np.ones(len(fit.columns), bool), True).distribution(
        ways, lambda t: t[:, 7], 1
    )
    matrix = design.matrix.to_numpy() * whole.scale[:, [7]]
    signs = ways.weights(np.ones((1, 9)), 0, 512)[0]
    beta, squares, *_ = np.linalg.lstsq(matrix, (signs * whole.null_residuals[:, 7]).T)
    expected = beta[1] / np.sqrt(np.linalg.inv(matrix.T @ matrix)[1, 1] * squares / 6)
    assert null == pytest.approx(expected, rel=1e-3, abs=1e-4)
