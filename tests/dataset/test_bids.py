import json
import os

import pandas as pd
import pytest

from latentbold.core.errors import InputError
from latentbold.dataset import Dataset, TrialsTable
from latentbold.geometry.images import open_image
from latentbold.plan import make_plan

EVENTS = "onset\tduration\ttrial_type\n1\t0\tcue\n"
LEARNING = {"rl": {"model": "rescorla_wagner"}}


def put(root, name, content="x"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


def add_run(root, run, derived=None, space="space-MNI", events=EVENTS):
    folder = "/".join([*(part for part in run.split("_") if part[:4] in ("sub-", "ses-")), "func"])
    put(root, "task-a_bold.json", {"RepetitionTime": 2.0})
    if events:
        put(root, f"{folder}/{run}_events.tsv", events)
    start = f"derivatives/fmriprep-23.1/{folder}/{derived or run}"
    put(root, f"{start}_{space}_desc-preproc_bold.nii.gz")
    put(root, f"{start}_{space}_desc-brain_mask.nii.gz")
    return start


def dataset(root, behavior=None, **data):
    return Dataset(root, make_plan({"data": data, "behavior": behavior or {}}))


def test_runs_pair_and_sort_by_number(tmp_path):
    for number in (10, 2, 1):
        add_run(tmp_path, f"sub-01_task-a_run-{number:02d}", f"sub-01_task-a_run-{number}")
    runs = dataset(tmp_path).runs("sub-01")
    assert [run.number for run in runs] == [1, 2, 10]
    assert runs[1].events.name == "sub-01_task-a_run-02_events.tsv"
    assert runs[1].bold.name.startswith("sub-01_task-a_run-2_")


@pytest.mark.parametrize("entity", ["dir", "acq", "novel"])
def test_extra_entities_make_runs_whose_order_must_be_given(tmp_path, entity):
    for value in ("AP", "PA"):
        start = add_run(tmp_path, f"sub-01_task-a_{entity}-{value}_run-1", space="space-MNI_res-2")
        put(tmp_path, f"{start}_desc-confounds_timeseries.tsv")
    for run, value in zip(dataset(tmp_path).runs("sub-01"), ("AP", "PA"), strict=True):
        assert all(value in path.name for path in (run.events, run.bold, run.mask, run.confounds))
    with pytest.raises(InputError, match="do not say which came first"):
        dataset(tmp_path, LEARNING).runs("sub-01")
    ordered = dataset(tmp_path, LEARNING, order=[f"{entity}-PA", f"{entity}-AP"])
    assert [run.entities[entity] for run in ordered.runs("sub-01")] == ["PA", "AP"]
    rows = [
        f"func/sub-01_task-a_{entity}-{value}_run-1_bold.nii.gz\t2020-01-01T{hour}:00:00\n"
        for value, hour in (("AP", 11), ("PA", 10))
    ]
    put(tmp_path, "sub-01/sub-01_scans.tsv", "filename\tacq_time\n" + "".join(rows))
    assert dataset(tmp_path, LEARNING).runs("sub-01")[0].entities[entity] == "PA"


def test_sessions_are_chosen_or_ordered_by_the_plan(tmp_path):
    for session in ("pre", "post"):
        add_run(tmp_path, f"sub-01_ses-{session}_task-a_run-1")
    with pytest.raises(InputError, match="several sessions: post, pre"):
        dataset(tmp_path).runs("sub-01")
    with pytest.raises(InputError, match="which came first"):
        dataset(tmp_path, LEARNING, session="all").runs("sub-01")
    assert len(dataset(tmp_path, session="post").runs("sub-01")) == 1
    events = dataset(tmp_path, LEARNING, session=["pre", "post"]).events("sub-01")
    assert list(zip(events["session"], events["run"], strict=True)) == [("pre", 1), ("post", 2)]


def test_space_and_resolution_are_never_chosen_silently(tmp_path):
    for space in ("space-T1w", "space-MNI_res-1", "space-MNI_res-2"):
        add_run(tmp_path, "sub-01_task-a", space=space)
    with pytest.raises(InputError, match="space: MNI, T1w"):
        dataset(tmp_path).runs("sub-01")
    with pytest.raises(InputError, match="res: 1, 2"):
        dataset(tmp_path, space="MNI").runs("sub-01")
    (run,) = dataset(tmp_path, space="MNI", filter={"res": 2}).runs("sub-01")
    assert "res-2" in run.bold.name and "res-2" in run.mask.name
    add_run(tmp_path, "sub-02_task-a", space="space-MNI_res-1")
    with pytest.raises(InputError, match="sub-02 matches .*res = 2"):
        dataset(tmp_path, space="MNI", filter={"res": 2}).runs("sub-02")


def test_events_and_sidecars_are_inherited(tmp_path):
    start = add_run(tmp_path, "sub-01_task-a_run-1", events=None)
    add_run(tmp_path, "sub-01_task-a_run-2", events=EVENTS.replace("cue", "own"))
    put(tmp_path, "task-a_events.tsv", EVENTS)
    put(tmp_path, f"{start}_space-MNI_desc-preproc_bold.json", {"StartTime": 0.96})
    put(tmp_path, "sub-01/sub-01_task-a_run-2_bold.json", {"RepetitionTime": 1.5})
    found = dataset(tmp_path)
    assert [(run.t_r, run.start_time) for run in found.runs("sub-01")] == [(2, 0.96), (1.5, None)]
    assert list(found.events("sub-01")["trial_type"]) == ["cue", "own"]


@pytest.mark.parametrize(
    ("sidecar", "message"),
    [
        ({"RepetitionTime": 2000}, "not ms"),
        ({"RepetitionTime": "2 s"}, "Give it in seconds"),
        ({}, "No sidecar gives the RepetitionTime"),
        ('{"RepetitionTime": 2,}', "not valid JSON"),
    ],
)
def test_a_bad_sidecar_is_named(tmp_path, sidecar, message):
    add_run(tmp_path, "sub-01_task-a")
    put(tmp_path, "task-a_bold.json", sidecar)
    with pytest.raises(InputError, match=message):
        dataset(tmp_path).runs("sub-01")


def test_confounds_are_found_under_each_name(tmp_path):
    endings = ["desc-confounds_timeseries", "desc-confounds_regressors", "bold_confounds"]
    for number, ending in enumerate(endings, start=1):
        start = add_run(tmp_path, f"sub-01_task-a_run-{number}")
        header = "RotX\taCompCor00" if number == 3 else "rot_x\ta_comp_cor_00"
        put(tmp_path, f"{start}_{ending}.tsv", f"{header}\n{number}\t0\n")
    add_run(tmp_path, "sub-01_task-a_run-4")
    *runs, last = dataset(tmp_path).runs("sub-01")
    for run in runs:
        assert run.read_confounds().iloc[0].to_dict() == {"rot_x": run.number, "a_comp_cor_00": 0}
    with pytest.raises(InputError, match="run-4 has no confounds.*timeseries.*regressors"):
        last.read_confounds()


def test_derivatives_are_found_from_above_or_the_search_is_described(tmp_path):
    add_run(tmp_path, "sub-01_task-a")
    found = Dataset(tmp_path, make_plan({}), tmp_path / "derivatives")
    assert found.preprocessed.name == "fmriprep-23.1"
    with pytest.raises(InputError, match="No preprocessed images match .* in .*elsewhere"):
        Dataset(tmp_path, make_plan({}), tmp_path / "elsewhere").runs("sub-01")
    put(tmp_path, "derivatives/other/sub-01/func/sub-01_task-a_desc-preproc_bold.nii")
    with pytest.raises(InputError, match="Several folders"):
        dataset(tmp_path).runs("sub-01")


def test_a_run_without_its_image_is_never_dropped_unseen(tmp_path):
    add_run(tmp_path, "sub-01_task-a_run-1")
    put(tmp_path, "sub-01/func/sub-01_task-a_run-2_events.tsv", EVENTS)
    with pytest.raises(InputError, match="run-2 has no preprocessed BOLD"):
        dataset(tmp_path).runs("sub-01")
    found = dataset(tmp_path, exclude=["sub-01_run-02"])
    assert len(found.runs("sub-01")) == 1 and list(found.events("sub-01")["run"]) == [1, 2]
    with pytest.raises(InputError, match="no participant 'sub-1'"):
        dataset(tmp_path, exclude=["sub-1"]).runs("sub-01")


def test_surface_data_and_unfetched_links(tmp_path):
    start = add_run(tmp_path, "sub-01_task-a")
    put(tmp_path, f"{start}_space-fsLR_den-91k_bold.dtseries.nii")
    with pytest.raises(InputError, match="surface or CIFTI files, which are not supported"):
        dataset(tmp_path, space="fsLR").runs("sub-01")
    bold = dataset(tmp_path).runs("sub-01")[0].bold
    bold.unlink()
    bold.symlink_to("../../.git/annex/objects/Xy/MD5E-s1--0.nii.gz")
    with pytest.raises(InputError, match=f"datalad get .*{bold.name}"):
        open_image(dataset(tmp_path).runs("sub-01")[0].bold)


def test_only_the_participant_in_hand_is_listed(tmp_path, monkeypatch):
    for number in range(1, 6):
        add_run(tmp_path, f"sub-0{number}_task-a")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(str(path)) or listdir(path))
    dataset(tmp_path).runs("sub-04")
    assert any("sub-04" in p for p in listed) and not any("sub-03" in p for p in listed)


def test_events_are_put_in_time_order_and_tied_into_trials(tmp_path):
    rows = "onset\tduration\tn\n9\t0\t2\n1\t0\t1\n3\t0\t1\n20\t0\tn/a\n"
    for number in (1, 2):
        add_run(tmp_path, f"sub-01_task-a_run-{number}", events=rows)
    events = dataset(tmp_path, trial="n").events("sub-01")
    assert list(events["onset"]) == [1, 3, 9, 20] * 2
    assert list(events["_trial"]) == [0, 0, 1, -1, 2, 2, 3, -1]


def test_a_used_column_that_one_run_lacks_is_not_taken_for_missing_values(tmp_path):
    add_run(tmp_path, "sub-01_task-a_run-1", events="onset\tduration\trt\n1\t0\t2\n")
    add_run(tmp_path, "sub-01_task-a_run-2", events="onset\tduration\n1\t0\n")
    with pytest.raises(InputError, match="run-2_events.tsv: there is no column 'rt'"):
        Dataset(tmp_path, make_plan({"columns": {"x": "onset + rt"}})).events("sub-01")


def test_behaviour_without_imaging_may_lie_in_beh(tmp_path):
    put(tmp_path, "sub-01/beh/sub-01_task-a_events.tsv", EVENTS)
    assert list(dataset(tmp_path).events("sub-01")["trial_type"]) == ["cue"]


def test_a_trials_table_is_ordered_by_run_and_trial(tmp_path):
    put(tmp_path, "t.csv", "participant_id,run,trial,x\n07,10,1,c\n07,2,2,b\n07,2,1,a\n8,1,1,z\n")
    table = TrialsTable(tmp_path / "t.csv", make_plan({}))
    assert table.participants == ["07", "8"]
    assert list(table.events("07")["x"]) == ["a", "b", "c"]


def test_every_fmriprep_version_pairs_its_files(shared, tmp_path):
    table = pd.read_csv(shared / "data/bids_layouts/fmriprep_output_names.tsv", sep="\t")
    # A version's names come from several datasets, which pad their run numbers differently.
    padded = table["path"].str.contains("run-0")
    paired = set()
    for (version, padding), paths in table.groupby(["fmriprep_version", padded])["path"]:
        root = tmp_path / f"{version}-{padding}"
        for path in paths:
            put(root, f"derivatives/fmriprep/{path}", "{}")
        wanted = {path for path in paths if "preproc" in path and path.endswith(".nii.gz")}
        wanted = {p for p in wanted if "space-MNI152NLin2009cAsym" in p and "AROMA" not in p}
        for path in wanted:
            entities = dict(
                part.split("-") for part in path.split("/")[-1].split("_") if "-" in part
            )
            put(root, f"task-{entities['task']}_bold.json", {"RepetitionTime": 2})
            put(root, f"task-{entities['task']}_events.tsv", EVENTS)
            put(root, f"sub-{entities['sub']}/README")
            filters = {
                key: entities.get(key, "none") for key in ("res", "run", "acq", "ses", "echo")
            }
            found = dataset(root, task=entities["task"], space=entities["space"], filter=filters)
            (run,) = found.runs(f"sub-{entities['sub']}")
            assert run.bold.name == path.split("/")[-1] and run.confounds
            assert entities["space"] in run.mask.name
            paired.add(version)
    assert len(paired) == 10


@pytest.mark.parametrize("name", ["ds001", "ds005", "ds001734", "ds004455"])
def test_events_files_agree_with_pybids(shared, name):
    from bids import BIDSLayout

    root = shared / "data/bids_layouts" / name
    layout, ours = BIDSLayout(root, validate=False), dataset(root)
    assert ours.participants == [f"sub-{label}" for label in sorted(layout.get_subjects())]
    for who in ours.participants:
        theirs = layout.get(subject=who[4:], suffix="events", extension=".tsv")
        assert [path.name for path in ours.event_files(who)] == [file.filename for file in theirs]
        assert len(ours.events(who)) == sum(len(file.get_df()) for file in theirs)


@pytest.mark.parametrize("name", ["ds001", "ds005"])
def test_images_are_paired_with_their_files_as_pybids_pairs_them(shared, tmp_path, name):
    from bids import BIDSLayout

    real, root, space = shared / "data/bids_layouts" / name, tmp_path, "MNI152NLin2009cAsym"
    for path in (path for path in real.rglob("*") if path.is_file()):  # many of them are empty
        put(root, path.relative_to(real), path.read_text() or "{}")
    ours = dataset(root, space=space)
    raw = BIDSLayout(root, validate=False)
    derived = BIDSLayout(ours.preprocessed, validate=False, is_derivative=True)
    images = derived.get(space=space, desc="preproc", suffix="bold", extension=".nii.gz")
    assert len(images) == 6
    for image in images:
        keys = {key: image.entities[key] for key in ("subject", "task", "run")}
        (run,) = [r for r in ours.runs(f"sub-{keys['subject']}") if r.bold.name == image.filename]
        (mask,) = derived.get(**keys, space=space, suffix="mask", extension=".nii.gz")
        (confounds,) = derived.get(**keys, desc="confounds", extension=".tsv")
        (events,) = raw.get(**keys, suffix="events", extension=".tsv")
        found = [path.name for path in (run.mask, run.confounds, run.events)]
        assert found == [file.filename for file in (mask, confounds, events)]
        assert run.number == keys["run"]
