"""The group stage on maps made elsewhere."""

import shutil
from typing import get_args

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from group.maps_study import (
    AFFINE,
    MM,
    OTHER_SITE,
    SHAPE,
    SITE,
    at,
    blob,
    image,
    infer,
    save,
    stack,
    write_maps,
    write_table,
)
from running import latentbold, read_tsv
from scipy import ndimage, stats

from latentbold.core.errors import InputError
from latentbold.group.settings import Correction
from latentbold.plan import Plan, load_plan
from latentbold.report.sections import hypotheses, maps, regions
from latentbold.stages.inputs import on_maps
from latentbold.store.folder import Store
from latentbold.workflows.graph import build_workflow

QUICK = "permutations = 200\n"
REGIONS = f"""
[roi]
site = {{ spheres = [{list(SITE)}], radius = 4 }}
outside = {{ spheres = [[0, 0, 90]], radius = 4 }}
other = {{ spheres = [{list(OTHER_SITE)}], radius = 4 }}
"""


def hypothesis(contrast, roi, sign="positive", more=""):
    return f'[[hypothesis]]\ncontrast = "{contrast}"\nroi = "{roi}"\nsign = "{sign}"\n{more}\n'


@pytest.fixture
def table(tmp_path):
    return write_maps(tmp_path)


def test_the_command_tests_every_contrast_by_default(tmp_path, table):
    latentbold("infer", tmp_path / "maps.tsv", tmp_path / "out")
    out = tmp_path / "out"
    index = read_tsv(out / "group_tests.tsv").set_index("contrast")
    assert index["n_significant"].to_dict() == {"a": 1, "b": 2, "noise": 0}
    inside = image(out, "contrast-a_test-mean_mask") > 0
    expected = stats.ttest_1samp(stack(tmp_path, "a")[:, inside], 0).statistic
    assert image(out, "contrast-a_test-mean_stat-t_statmap")[inside] == pytest.approx(
        expected, abs=1e-4
    )
    assert not inside[..., -1].any()
    assert (image(out, "contrast-a_test-mean_stat-pcorr")[~inside] == 1).all()
    clusters = read_tsv(out / index.loc["b", "cluster_table"]).query("significant")
    labels = image(out, "contrast-b_test-mean_desc-clusters").astype(int)
    assert (
        np.bincount(labels.ravel())[clusters["cluster"]].tolist() == clusters["n_voxels"].tolist()
    )
    assert "taken to be in MNI" in (out / "report.html").read_text()


def test_maps_and_covariates_are_joined_by_label(tmp_path, table):
    plan = f'[group.slope]\ncontrasts = "a"\ncovariates = "score"\neffect = "score"\n{QUICK}'
    first = infer(tmp_path, plan)
    write_table(tmp_path, table.sample(frac=1, random_state=0))
    second = infer(tmp_path, plan, "shuffled")
    assert (image(first, "stat-pcorr") == image(second, "stat-pcorr")).all()
    line = stats.linregress(table["score"][::3], at(stack(tmp_path, "a"), SITE))
    assert at(image(second, "stat-effect"), SITE) == pytest.approx(line.slope, rel=1e-5)


def test_designs(tmp_path, table):
    write_table(tmp_path, table.assign(site=np.repeat(np.arange(14) % 3, 3)))
    tests = {
        "arms": 'contrasts = "a"\ncovariates = "arm"\neffect = "arm"',
        "given": """contrasts = "a"\neffect = "d - p"
            design = { d = "arm == 'drug'", p = "arm != 'drug'" }""",
        "subset": 'contrasts = "a"\nwhere = { arm = "drug" }',
        "sites": 'contrasts = "a"\ncovariates = "site"\ncategorical = "site"\neffect = "site"',
        "pair": 'paired = ["a", "b"]\ncovariates = "score"\nuncentered = "score"',
    }
    pooled = f'variance_by = "none"\n{QUICK}'
    out = infer(tmp_path, "".join(f"[group.{k}]\n{v}\n{pooled}" for k, v in tests.items()))
    a, b = (at(stack(tmp_path, name), SITE) for name in "ab")
    line = stats.linregress(table["score"][::3], a - b)
    for name, expected in {
        "arms_stat-t": stats.ttest_ind(a[::2], a[1::2]).statistic,
        "arms_stat-effect": a[::2].mean() - a[1::2].mean(),
        "given_stat-t": stats.ttest_ind(a[::2], a[1::2]).statistic,
        "subset_stat-t": stats.ttest_1samp(a[::2], 0).statistic,
        "sites_stat-F": stats.f_oneway(a[::3], a[1::3], a[2::3]).statistic,
        "pair_stat-t": line.intercept / line.intercept_stderr,
    }.items():
        assert at(image(out, f"test-{name}_statmap"), SITE) == pytest.approx(expected, rel=1e-5)
    assert read_tsv(out / "group_tests.tsv")["meaning"][0] == "arm drug minus arm placebo"


def test_mixed_effects_discount_a_noisy_participant(tmp_path, table):
    table = table[table["contrast"] == "b"]
    save(tmp_path / "sub-01_b.nii", np.full(SHAPE, -60))
    for name, value in (("small.nii", 0.3), ("large.nii", 3600)):
        save(tmp_path / name, np.full(SHAPE, value))
    write_table(tmp_path, table.assign(variance=["large.nii"] + ["small.nii"] * 13))
    out = infer(tmp_path, f"[group.plain]\nmixed_effects = false\n{QUICK}[group.mixed]\n{QUICK}")
    assert at(image(out, "plain_stat-effect"), SITE) < 0
    assert at(image(out, "mixed_stat-effect"), SITE) == pytest.approx(3, abs=0.5)


def test_an_empty_region_is_neither_zero_nor_a_failure(tmp_path, table):
    plan = f'{REGIONS}[roi_tests]\nholm = true\n[group.svc]\nmask = "outside"\n'
    plan += (
        hypothesis("a", "site") + hypothesis("a", "outside") + hypothesis("b", "other", "negative")
    )
    out = infer(tmp_path, plan)
    verdicts = read_tsv(out / "hypotheses.tsv")
    assert verdicts["verdict"].tolist() == ["supported", "not testable", "not supported"]
    values = read_tsv(out / "roi_values.tsv").set_index(["contrast", "roi"]).sort_index()
    assert values.loc["a", "outside"]["value"].isna().all()
    assert not values.loc["a", "outside"]["n_voxels"].any()
    expected = stack(tmp_path, "b")[:, blob(OTHER_SITE) > np.exp(-16 / 60)].mean(axis=1)
    assert values.loc["b", "other"]["value"].to_numpy() == pytest.approx(expected, rel=1e-6)
    row = read_tsv(out / "roi_tests.tsv").set_index(["contrast", "roi"]).loc["b", "other"]
    assert row["p"] == pytest.approx(stats.ttest_1samp(expected, 0).pvalue, rel=1e-4)
    assert verdicts["p"][2] == pytest.approx(1 - row["p"] / 2)
    assert set(read_tsv(out / "group_tests.tsv")["status"]) == {"not testable"}


def test_hypotheses_on_group_effects_and_in_families(tmp_path, table):
    plan = f'{REGIONS}[group.slope]\ncovariates = "score"\neffect = "score"\n{QUICK}'
    plan += f'[group.pair]\npaired = ["b", "a"]\n{QUICK}'
    plan += hypothesis("a", "site", more='group = "slope"\nfamily = "f"')
    plan += hypothesis("b - a", "other", more='group = "pair"\nfamily = "f"')
    out = infer(tmp_path, plan)
    found, values = read_tsv(out / "hypotheses.tsv"), read_tsv(out / "roi_values.tsv")
    wide = values.pivot(index="participant_id", columns=["contrast", "roi"], values="value")
    assert found["mean"][0] == pytest.approx(
        stats.linregress(table["score"][::3], wide["a", "site"]).slope
    )
    assert found["t"][1] == pytest.approx(
        stats.ttest_rel(wide["b", "other"], wide["a", "other"]).statistic
    )
    assert found["p_holm"].min() == pytest.approx(2 * found["p"].min())


@pytest.fixture
def two_studies(tmp_path):
    """Different people under the same labels; the first study is finished."""
    write_maps(tmp_path / "first")
    write_maps(tmp_path / "second", count=11, seed=1)
    infer(tmp_path / "first", f"[group.mean]\n{QUICK}")
    return tmp_path / "first", tmp_path / "second", '[studies]\nfirst = "../first/out"\n'


def test_conjunction_and_pooled_test_across_studies(two_studies):
    first, second, plan = two_studies
    save(second / "known.nii", blob(SITE) > 0.4)
    save(second / "atlas.nii", 7 * (blob(SITE) > 0.1))
    (second / "names.tsv").write_text("index\tname\n7\tthe site\n")
    plan += f"""
        [conjunction.both]
        of = ["a", "first:a"]
        null = "global"
        p = 0.0001
        min_voxels = 10
        overlap = {{ known = "known.nii" }}
        atlas = {{ image = "atlas.nii", names = "names.tsv" }}
        [group.pooled]
        contrasts = "a"
        studies = "first"
        covariates = "score"
        effect = "score"
        mask = "both"
        {QUICK}"""
    out = infer(second, plan)
    values = [at(stack(folder, "a"), SITE) for folder in (first, second)]
    tests = [stats.ttest_1samp(each, 0, alternative="greater") for each in values]
    assert at(image(out, "both_stat-t_statmap"), SITE) == pytest.approx(
        min(t.statistic for t in tests)
    )
    assert at(image(out, "both_stat-p"), SITE) == pytest.approx(
        max(t.pvalue for t in tests) ** 2, rel=1e-4, abs=0
    )
    joint, known = image(out, "both_desc-clusters") > 0, blob(SITE) > 0.4
    dice = 2 * (joint & known).sum() / (joint.sum() + known.sum())
    assert read_tsv(out / "overlap.tsv")["dice"][0] == pytest.approx(dice)
    clusters = read_tsv(next(out.glob("group/*both_clusters.tsv")))
    assert clusters["region"].tolist() == ["the site"]
    assert 0 < clusters["n_voxels_conjunction_null"][0] < clusters["n_voxels"][0]

    row = read_tsv(out / "group_tests.tsv").iloc[0]
    assert (row["n"], row["dof"], row["n_searched"], row["n_significant"]) == (
        25,
        22,
        joint.sum(),
        1,
    )
    scores = [read_tsv(folder / "maps.tsv")["score"][::3].to_numpy() for folder in (first, second)]
    x, y = (np.concatenate([each - each.mean() for each in pair]) for pair in (scores, values))
    assert at(image(out, "pooled_stat-effect"), SITE) == pytest.approx(x @ y / (x @ x), rel=1e-5)
    with pytest.raises(InputError, match="circular"):
        infer(second, plan.replace('effect = "score"', ""))
    reused = f'[roi.joint]\nimage = "{next(out.glob("group/*both_desc-clusters*"))}"\n'
    with pytest.raises(InputError, match="circular"):
        infer(second, reused + hypothesis("a", "joint"), "again")


def test_a_conjunction_needs_only_the_other_studys_group_maps(two_studies):
    first, second, plan = two_studies
    plan += f'[group.mean]\n{QUICK}[conjunction.b]\nof = ["b", "first:b"]\nnull = "global"\n'
    whole = image(infer(second, plan), "conjunction-b_stat-p")
    for path in first.glob("sub-*"):
        path.unlink()
    assert (image(infer(second, plan, "again"), "conjunction-b_stat-p") == whole).all()


def test_only_real_circularity_is_refused(two_studies):
    first, second, _ = two_studies
    saved = next(first.glob("out/group/*contrast-a_*dseg.nii.gz"))
    shutil.copy(saved, first / "copy.nii.gz")
    origin = 'selected_by = { contrast = "a", sample = "../first/out/sample.tsv" }'
    for region in (f'image = "{saved}"', f'image = "../first/copy.nii.gz", {origin}'):
        plan = f"[group.mean]\n{QUICK}[roi]\nfound = {{ {region} }}\n"
        out = infer(second, plan + hypothesis("a", "found"))
        assert read_tsv(out / "hypotheses.tsv")["verdict"][0] == "supported"
        with pytest.raises(InputError, match="circular.*sub-01"):
            infer(first, plan + hypothesis("a", "found"), "again")
        tests = read_tsv(infer(first, plan + hypothesis("b", "found"), "again") / "roi_tests.tsv")
        assert tests["p"].isna().tolist() == [True, False, False]
    with pytest.raises(InputError, match="counted twice"):
        infer(first, '[studies]\nfirst = "out"\n[group.all]\nstudies = "first"', "again")


def test_the_global_null_needs_independent_maps(tmp_path, table):
    plan = f'[group.mean]\n{QUICK}[conjunction.c]\nof = ["noise", "b"]\nnull = "global"\n'
    infer(tmp_path, plan)
    for number, values in enumerate(stack(tmp_path, "b") + stack(tmp_path, "noise"), 1):
        save(tmp_path / f"sub-{number:02d}_b.nii", values)
    with pytest.raises(InputError, match=r"independent maps.*r = 0\.[67]"):
        infer(tmp_path, plan)


def test_a_list_of_regions_forms_no_clusters(tmp_path, table):
    table = table[table["contrast"] == "a"].assign(space="ROI")
    for number, path in enumerate(table["path"]):
        values = np.random.default_rng(number).normal([3, 3, 0, -3])
        save(tmp_path / path, values[:, None, None], np.eye(4))
    write_table(tmp_path, table)
    latentbold("infer", tmp_path / "maps.tsv", tmp_path / "out")
    clusters = read_tsv(next(tmp_path.glob("out/group/*clusters.tsv")))
    assert sorted(clusters["x"]) == [0, 1, 3]
    with pytest.raises(InputError, match="MNI coordinates.*'ROI'"):
        infer(tmp_path, REGIONS)


def test_a_rerun_redoes_only_what_changed(tmp_path, table):
    def written(plan):
        return {
            p.name: p.stat().st_mtime_ns for p in infer(tmp_path, plan).glob("group/*stat-t_s*")
        }

    plan = f"{REGIONS}[group.mean]\n{QUICK}"
    before = written(plan)
    save(tmp_path / "sub-03_b.nii", stack(tmp_path, "b")[2] * 2)
    after = written(plan + hypothesis("a", "site"))
    assert [name for name in before if before[name] != after[name]] == [
        "space-MNI_contrast-b_test-mean_stat-t_statmap.nii.gz"
    ]


def one_cell(column, value):
    return lambda table: table.assign(
        **{column: table[column].astype(object).mask(table["participant_id"] == "sub-04", value)}
    )


@pytest.mark.parametrize(
    ("change", "plan", "message"),
    [
        (one_cell("score", np.nan), 'covariates = "score"', "'score' has no value for sub-04"),
        (one_cell("score", "high"), 'covariates = "score"', "'high' for sub-04"),
        (one_cell("arm", "Drug"), 'covariates = "arm"', "differ only in case"),
        (lambda t: t, 'covariates = "scores"', "no column 'scores'.*Did you mean 'score'"),
        (lambda t: t, 'contrasts = "c"', "no t contrast 'c'.*a, b, noise"),
        (lambda t: t, "mixed_effects = true", "need variance maps"),
        (
            lambda t: t.assign(twice=2 * t["score"]),
            'covariates = ["score", "twice"]',
            "score, twice",
        ),
        (
            lambda t: t.assign(x=range(len(t))),
            'covariates = "x"',
            "differs between the rows of sub-01",
        ),
        (lambda t: t[:9], 'covariates = ["score", "arm"]', "Too few.*sub-01, sub-02, sub-03"),
        (lambda t: t[:6], "", "Too few participants"),
        (lambda t: t[1:], 'paired = ["a", "b"]', "sub-01 lack one of the two maps"),
        (lambda t: t.iloc[[0, *range(len(t))]], "", "line 3: the contrast 'a' is listed twice"),
        (
            lambda t: one_cell("space", "T1w")(t.assign(space="MNI")),
            "",
            "different spaces.*T1w: sub-04",
        ),
        (lambda t: t.replace("sub-04_a.nii", "moved.nii"), "", "different grids. sub-04"),
        (lambda t: t.replace("sub-04_a.nii", "zeros.nii"), "", "zeros.nii has no data"),
        (lambda t: t.replace("sub-04_a.nii", "absent.nii"), "", "absent.nii does not exist"),
    ],
)
def test_bad_input_is_named(tmp_path, table, change, plan, message):
    save(tmp_path / "moved.nii", np.ones(SHAPE), AFFINE * [[-1], [1], [1], [1]])
    save(tmp_path / "zeros.nii", np.zeros(SHAPE))
    write_table(tmp_path, change(table))
    with pytest.raises(InputError, match=message):
        infer(tmp_path, f"[group.test]\n{plan}")


@pytest.mark.parametrize("seed", range(24))
def test_any_small_input_gives_a_report_unless_its_correction_cannot_be_made(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape, count = random.choice([1, 2, 5, 8], 3), random.choice([3, 4, 9])
    name = random.choice(["<b>$x$", "../up", "=1+1", "2", "a.b"]).item()
    rows = [(f"p{number}", name, f"{number}.nii") for number in range(count)]
    for _, _, path in rows:
        save(
            tmp_path / path,
            random.normal(2, 1, shape).round(seed % 3) * (random.random(shape) > 0.02),
        )
    write_table(tmp_path, pd.DataFrame(rows, columns=["participant_id", "contrast", "path"]))
    correction = get_args(Correction)[seed % len(get_args(Correction))]
    plan = f'[group.t]\ncorrection = "{correction}"\n{QUICK}'
    plan += '[roi]\n"1" = { image = "0.nii", threshold = 2 }\n' + hypothesis(name, "1")
    smooth = correction in ("cluster_rft", "peak_rft", "cluster_simulation")
    values = np.stack([nib.load(tmp_path / path).get_fdata() for _, _, path in rows])
    has_cube = ndimage.binary_erosion((values != 0).mean(axis=0) >= 0.8, np.ones((2, 2, 2))).any()
    thin = sum(shape > 1) > 1 and not has_cube  # a single row is a list of regions
    if (correction.endswith("_rft") and count < 5) or (smooth and thin):
        with pytest.raises(InputError, match="needs 4 degrees of freedom|too thin"):
            infer(tmp_path, plan)
        return
    out = infer(tmp_path, plan)
    p = image(out, "stat-p")
    assert ((p >= 0) & (p <= 1)).all()
    for section in (hypotheses, maps, regions):
        assert section.build(Store(out), load_plan(tmp_path / "plan.toml"))


def test_a_voxel_is_tested_on_those_who_have_it_and_what_is_lost_is_drawn(tmp_path, table):
    values = stack(tmp_path, "b")
    values[:2, MM[..., 0] > 0], values[:3, MM[..., 0] < -15] = np.nan, np.nan
    for number, own in enumerate(values, 1):
        save(tmp_path / f"sub-{number:02d}_b.nii", own)
    plan = f'[group.mean]\n{QUICK}[conjunction.c]\nof = ["a", "b"]\n'
    out = infer(tmp_path, plan + f'[group.pair]\npaired = ["b", "a"]\n{QUICK}')
    alone = stats.ttest_1samp(at(values, SITE)[2:], 0)
    assert at(image(out, "contrast-b_test-mean_stat-t_statmap"), SITE) == pytest.approx(
        alone.statistic
    )
    z = stats.norm.isf(alone.pvalue / 2)
    assert at(image(out, "contrast-b_test-mean_stat-z"), SITE) == pytest.approx(z, rel=1e-5)
    paired = stats.ttest_rel(at(values, SITE)[2:], at(stack(tmp_path, "a"), SITE)[2:]).statistic
    assert at(image(out, "pair_stat-t_statmap"), SITE) == pytest.approx(paired, rel=1e-5)
    both = max(alone.pvalue, stats.ttest_1samp(at(stack(tmp_path, "a"), SITE), 0).pvalue) / 2
    assert at(image(out, "conjunction-c_stat-p"), SITE) == pytest.approx(both, rel=1e-3, abs=0)
    lost = (image(out, "contrast-b_test-mean_stat-n") == 11) & (MM[..., 2] < 16)
    assert lost.sum() == 360 and not image(out, "contrast-b_test-mean_mask")[lost].any()
    captions = [
        getattr(block, "caption", "")
        for block in maps.build(Store(out), load_plan(tmp_path / "plan.toml"))
    ]
    assert sum("360 voxels were not tested" in caption for caption in captions) == 1


def test_a_region_known_beforehand_may_match_a_sharp_effect_exactly(tmp_path, table):
    cube = (np.abs(MM - SITE) < 4).all(axis=-1)
    for number, values in enumerate(stack(tmp_path, "noise"), 1):
        save(tmp_path / f"sub-{number:02d}_noise.nii", np.where(cube, values + 9, values))
    save(tmp_path / "cube.nii", cube)
    out = infer(
        tmp_path,
        f'[group.m]\n{QUICK}[roi.cube]\nimage = "cube.nii"\n' + hypothesis("noise", "cube"),
    )
    assert ((image(out, "contrast-noise_test-m_desc-clusters") > 0) == cube).all()
    assert read_tsv(out / "hypotheses.tsv")["verdict"][0] == "supported"


def test_a_tests_memory_is_reckoned_from_its_maps(tmp_path):
    save(tmp_path / "map.nii", np.ones((60, 60, 60)))
    rows = [(f"sub-{n}", "a", f"{n}.nii" if n else "map.nii") for n in range(1000)]
    write_table(tmp_path, pd.DataFrame(rows, columns=["participant_id", "contrast", "path"]))
    analysis = on_maps(tmp_path / "maps.tsv", Plan(), tmp_path / "out", False)
    (node,) = (n for n in build_workflow(analysis, 3)._graph if n.name.startswith("group_tests"))
    assert 3 < node.mem_gb / (1000 * 60**3 * 4 / 2**30) < 4
