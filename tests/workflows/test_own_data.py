"""A lab's own dataset: starting plans, Stats Models, flags, and awkward labels."""

import gzip
import json
import shutil
import tomllib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from running import edit, latentbold, read_tsv, visible

from latentbold.authoring.starting_plan import from_dataset, from_template
from latentbold.authoring.stats_model import translate
from latentbold.bids_templates.catalog import Template
from latentbold.core.errors import InputError
from latentbold.dataset.survey import Survey
from latentbold.plan import make_plan
from latentbold.tables.expressions import evaluate

HOSTILE = ["<script>alert(1)</script>", "../x", "=1+1", "$(x) $y$"]
REFUSED = {
    "model-001": "GroupBy without 'contrast'",
    "model-ds2799_desc-compcop": "LowPassFilterCutoffHz",
    "model-ds2799_desc-scrubbing": "LowPassFilterCutoffHz",
    "model-ds2799_desc-simple": "LowPassFilterCutoffHz",
}


def with_images(shared, name, folder, volumes):
    """Copy a real layout, putting small simulated images in place of its empty files."""
    root = shutil.copytree(
        shared / "data/bids_layouts" / name, folder, copy_function=shutil.copyfile
    )
    for path in [root, *root.glob("**/")]:
        path.chmod(0o755)
    rng = np.random.default_rng(0)
    for path in root.glob("derivatives/**/*.nii.gz"):
        shape = (4, 4, 4) if "mask" in path.name else (4, 4, 4, volumes)
        data = np.ones(shape) if len(shape) == 3 else rng.normal(100, 1, shape)
        path.write_bytes(gzip.compress(nib.Nifti1Image(data, np.eye(4)).to_bytes()))
    return root


@pytest.mark.parametrize(("name", "volumes"), [("ds001", 310), ("ds005", 240), ("ds001734", 453)])
def test_the_starting_plan_of_a_real_layout_passes_check(shared, tmp_path, name, volumes):
    root = with_images(shared, name, tmp_path / name, volumes)
    text = latentbold("init", root).stdout
    (tmp_path / "plan.toml").write_text(text)
    data = tomllib.loads(text)["data"]
    assert data["space"] == "MNI152NLin2009cAsym" and data["exclude"]
    latentbold("check", root, tmp_path / "out", "--plan", tmp_path / "plan.toml")
    assert read_tsv(tmp_path / "out/vif.tsv")["participant_id"].nunique() == 2


def test_a_plan_is_drafted_before_the_images_are_fetched(shared):
    text = from_dataset(Survey(shared / "data/bids_layouts/ds001734", None, {}))
    assert make_plan(tomllib.loads(text)).first_level.confounds == ["trans_?", "rot_?"]


def test_a_dataset_without_derivatives_gets_a_plan_that_says_so(shared):
    text = from_dataset(Survey(shared / "data/bids_layouts/ds004455", None, {}))
    assert "No preprocessed images" in text
    assert "feedback" in make_plan(tomllib.loads(text)).glm["main"].events


def test_a_template_is_fitted_to_the_dataset(bids):
    text = from_template(Survey(bids, None, {}), Template("dunne2016"))
    assert make_plan(tomllib.loads(text)).data.task == "bandit"
    assert "lack the column 'offered'" in text and "lack the column 'reward'" not in text


def test_each_published_stats_model_is_translated_or_refused_by_name(shared):
    paths = sorted(shared.glob("data/bids_layouts/stats_models/*/*.json"))
    people = {"group": ["equalIndifference", "equalRange"]}
    assert len(paths) == 19
    for path in paths:
        model, reason = json.loads(path.read_text()), REFUSED.get(path.stem.removesuffix("_smdl"))
        if reason:
            with pytest.raises(InputError, match=reason):
                translate(model, {}, people)
        else:
            assert make_plan(translate(model, {}, people).keys).contrasts, path.name


def test_a_stats_model_gives_the_maps_of_the_same_plan_written_by_hand(bids, tmp_path):
    steps = [
        {"Name": "Factor", "Input": "trial_type"},
        {"Name": "Product", "Input": ["trial_type.outcome", "reward"], "Output": "paid"},
        {"Name": "Demean", "Input": "paid"},
        {"Name": "Convolve", "Input": ["trial_type.*", "paid"], "Model": "spm"},
    ]
    design = {"X": ["trial_type.*", "paid", "trans_?", 1], "Type": "glm"}
    run = {
        "Transformations": {"Transformer": "pybids-transforms-v1", "Instructions": steps},
        "Model": design | {"Options": {"HighPassFilterCutoffHz": 1 / 128}},
        "Contrasts": [{"Name": "paid", "ConditionList": ["paid"], "Weights": ["1/2"], "Test": "t"}],
    }
    top = {"Model": {"X": [1], "Type": "glm"}, "DummyContrasts": {"Test": "t"}}
    nodes = [
        {"Level": "Run", "Name": "run", "GroupBy": ["run", "subject"], **run},
        {"Level": "Dataset", "Name": "mean", "GroupBy": ["contrast"], **top},
    ]
    (tmp_path / "m_smdl.json").write_text(json.dumps({"Name": "m", "Nodes": nodes}))
    (tmp_path / "own.toml").write_text(
        '[first_level]\nconfounds = "trans_?"\nsmoothing_fwhm = 6\n[glm.main]\nevents.cue = {}\n'
        'events.outcome.modulators = "reward"\ncontrasts.paid = "outcome_x_reward / 2"\n'
        "[group.mean]\nmixed_effects = false"
    )
    as_fitlins = ["dataset", "--model", tmp_path / "m_smdl.json", "-s", "6:run:iso", "--n-cpus", 2]
    latentbold(bids, tmp_path / "a", *as_fitlins, "--no-report")
    latentbold(bids, tmp_path / "b", "group", "--plan", tmp_path / "own.toml", "--no-report")
    first, second = (
        nib.load(next(tmp_path.glob(f"{name}/group/*_stat-effect_statmap.nii.gz"))).get_fdata()
        for name in "ab"
    )
    assert first.max() > 0.5
    np.testing.assert_allclose(first, second, atol=1e-5)
    printed = latentbold("init", bids, "--from", tmp_path / "m_smdl.json").stdout
    assert make_plan(tomllib.loads(printed)).contrasts == ["main.paid"]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"Name": "Scale", "Input": "x"}, [-1, 0, 1, np.nan]),
        ({"Name": "Threshold", "Input": "x", "Threshold": 2}, [0, 2, 3, np.nan]),
        ({"Name": "Threshold", "Input": "x", "Threshold": 2, "Above": False}, [1, 2, 0, np.nan]),
        ({"Name": "Filter", "Input": "x", "Query": "k == 'a' & x > 1"}, [0, 2, 0, np.nan]),
        ({"Name": "Sum", "Input": ["x", "k.b"], "Weights": [2, -1]}, [2, 4, 5, -1]),
        ({"Name": "And", "Input": ["x", "k.b"]}, [0, 0, 1, 0]),
        ({"Name": "Not", "Input": "k.b"}, [1, 1, 0, 0]),
    ],
)
def test_transformations_give_the_specified_amplitudes(step, expected):
    steps = [step | {"Output": "y"}, {"Name": "Convolve", "Input": "y"}]
    node = {"Level": "Run", "Name": "r", "Model": {"X": ["y"]}, "DummyContrasts": {}}
    node["Transformations"] = {"Instructions": steps}
    (expression,) = translate({"Nodes": [node]}, {"x": [], "k": []}, {}).keys["columns"].values()
    table = pd.DataFrame({"x": [1, 2, 3, np.nan], "k": ["a", "a", "b", "b"]})
    np.testing.assert_allclose(evaluate(expression, table), expected)


def test_a_filter_file_selects_the_images(bids, tmp_path):
    for path in list(bids.glob("derivatives/simulated/*/func/*space-*")):
        shutil.copy(path, path.with_name(path.name.replace("_desc", "_res-2_desc")))
    assert "res: 2, none" in latentbold("check", bids, tmp_path / "out", status=2).stderr
    (tmp_path / "filter.json").write_text('{"bold": {"resolution": 2, "session": null}}')
    latentbold("check", bids, tmp_path / "out", "--bids-filter-file", tmp_path / "filter.json")
    assert '"2"' in (tmp_path / "out/dataset_description.json").read_text()


def test_hostile_labels_stay_text(bids, tmp_path):
    for path in bids.glob("sub-*/func/*_events.tsv"):
        events = read_tsv(path)
        events["trial_type"] = np.resize(HOSTILE, len(events))
        events.to_csv(path, sep="\t", index=False)
    plan = bids / "code/latentbold.toml"
    plan.write_text(latentbold("init", bids).stdout)
    edit(plan, "smoothing_fwhm = 6", "smoothing_fwhm = 0")
    out = tmp_path / "deep" / "out"
    latentbold(bids, out, "group")
    assert list(out.parent.iterdir()) == [out]
    files = visible(out)
    assert b"&lt;script&gt;alert(1)" in files["report.html"]
    for name, content in files.items():
        assert not set(name) & set("<$=( ") and ".." not in name
        assert name.endswith((".json", ".tsv")) or b"<script>alert" not in content
        assert not name.endswith(".tsv") or not (b"\t=" in content or content.startswith(b"="))


def test_a_constant_modulator_stops_the_run_unless_its_contrast_is_optional(bids, tmp_path):
    path = next(bids.glob("sub-03/func/*_events.tsv"))
    read_tsv(path).assign(reward=1).to_csv(path, sep="\t", index=False)
    plan, out = bids / "code/latentbold.toml", tmp_path / "out"
    edit(plan, '["rpe"]', '{ rpe = "reward" }')
    assert "optional_contrasts" in latentbold(bids, out, "group", status=2).stderr
    edit(plan, "[glm.main]", '[glm.main]\noptional_contrasts = "rpe"')
    assert "sub-03 has no map for main.rpe" in latentbold(bids, out, "group").stderr
    assert set(read_tsv(out / "hypotheses.tsv")["n"]) == {5}
    assert list(read_tsv(out / "group_tests.tsv")["n"]) == [5, 6]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("[first_level]", "[first_level]\nmax_vif = 1.01", "max_vif"), ("rot_?", "rots_?", "rots_")],
)
def test_the_participant_level_checks_before_it_fits(bids, tmp_path, old, new, message):
    edit(bids / "code/latentbold.toml", old, new)
    done = latentbold(bids, tmp_path / "out", "participant", "--participant-label", "01", status=2)
    assert message in done.stderr and not list(tmp_path.glob("out/**/*.nii.gz"))


@pytest.mark.parametrize(
    ("name", "section"), [("spm_face_repetition", "Maps"), ("seghier2011_roi", "Group maps")]
)
def test_init_leads_to_a_report_on_real_data(shared, tmp_path, name, section):
    root, plan = shared / "data" / name, tmp_path / "plan.toml"
    plan.write_text(latentbold("init", root).stdout)
    latentbold(root, tmp_path / "out", "group", "--plan", plan)
    assert f"<h2>{section}</h2>" in (tmp_path / "out/report.html").read_text()


def test_data_that_cannot_be_meant_are_caught_by_check(bids, tmp_path):
    plan, command = bids / "code/latentbold.toml", ("check", bids, tmp_path / "out")
    shutil.copy(*sorted(bids.glob("sub-0[12]/func/*_events.tsv")))
    assert "sub-02_task-bandit_run-1_events.tsv is a copy of sub-01" in latentbold(*command).stderr
    edit(plan, "[glm.main.events.cue]", '[glm.main.events.cue]\nonset = "response_time"')
    assert "count from the start of its trial" in latentbold(*command, status=2).stderr
    edit(plan, 'onset = "response_time"', "")
    people = read_tsv(bids / "participants.tsv").assign(arm=[*"aaabb", "bb"])
    people.to_csv(bids / "participants.tsv", sep="\t", index=False)
    edit(
        plan,
        "[roi]",
        '[group.arms]\ncontrasts = "main.cue"\ncovariates = "arm"\neffect = "arm"\n[roi]',
    )
    assert "sub-06 alone has arm = 'bb'" in latentbold(*command, status=2).stderr
