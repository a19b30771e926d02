"""OUT goes from one whole state to the next, whatever commands fail, look or meet there."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from running import differing, latentbold, read_tsv, visible
from store import faults
from store.tiny import PLAN, plan_with, write_plan, write_study

from latentbold import InputError, check, export, infer, open_results, run
from latentbold.stages import fits, voxelwise
from latentbold.store import turns
from latentbold.store.folder import Store
from latentbold.store.products import Tables
from latentbold.store.records import Work

SMOOTHED = {"first_level.smoothing_fwhm": 6}


def finished(out):
    return json.loads((out / "dataset_description.json").read_text())["Finished"]


def stamps(out):
    return {name: (out / name).stat().st_ctime_ns for name in visible(out)}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"group.g.covariates": "agee"}, "no covariate 'agee'. Did you mean 'age'"),
        ({"group.g.covariates": "rl.alpa"}, "Did you mean 'rl.alpha'"),
        ({"group.g.covariates": "rl.initial_value"}, "no covariate 'rl.initial_value'"),
        ({"group.g.where": {"arm": "c"}}, "group.g"),
        ({"glm.m.sweep": {"alpa": [0.1]}}, "glm.m.sweep.*no parameter 'alpa'"),
        ({"glm.m.sweep": {"alpha": [2]}}, "alpha must be from 0 to 1"),
        ({"glm.m.events.e.modulators": {"rpe": "rep"}}, "no column 'rep'.*'rpe'"),
        ({"glm.m.events.e.where": {"trial_type": "f"}}, "no row has trial_type"),
        ({"glm.m.confounds": "cfs"}, "no confound 'cfs'"),
        ({"glm.m.confounds": "rot_*"}, "matches no column"),
        ({"summary.s.value": "2 * rl.rep"}, "summary.s.*'rl.rep'"),
        ({"summary.s": {"value": "rpe", "where": {"half": 7}}}, "summary.s: no row has half = 7"),
        ({"glm.m.events.e.duration": "trial_type"}, "glm.m.*line 2.*'e'"),
        ({"hypothesis.rivals": "trial_type"}, "rivals.*line 2.*'e'"),
        ({"group.g": {"design": {"a": "1", "b": "rl.alpha"}, "effect": "c"}}, "effect.*'c'"),
        ({"hypothesis.rivals": "steak"}, "rivals.*'stake'"),
        ({"roi.r": {"image": "a.nii", "labels": [9]}}, "roi.r.*9"),
    ],
)
def test_a_mistake_is_found_before_any_step(bids, tmp_path, mistake, message):
    write_plan(bids, plan_with(mistake))
    with pytest.raises(InputError, match=message):
        run(bids, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_names_that_only_the_fit_can_give_are_no_mistake(bids, tmp_path, no_workers):
    edits = {"behavior.rl.split": {"alpha": "half"}, "behavior.rl.method": "individual"}
    edits |= {"glm.m.sweep": {"alpha_1": [0.2]}, "glm.m.events.e.where": {"rpe": {"min": -9}}}
    edits |= {"summary.s": {"value": "rpe", "by": "half"}, "group.g.covariates": "s_1"}
    write_plan(bids, plan_with(edits | {"group.h": {"covariates": "rl.beta"}}))
    assert len(check(bids, tmp_path / "new").participants) == 4


@pytest.mark.parametrize("level", ["participant", "group"])
@pytest.mark.parametrize("mistake", [{"glm.m.max_vif": 1}, {"glm.m.events.e.duration": "onset"}])
def test_a_failed_run_keeps_the_finished_results(bids, out, level, mistake):
    before = stamps(out)
    write_plan(bids, plan_with({"glm.m.confounds": "csf", "glm.m.max_vif": 1} | mistake))
    assert "still holds the results" in latentbold(bids, out, level, status=2).stderr
    assert stamps(out) == before


def test_a_failed_runs_work_is_kept_and_going_back_costs_none(bids, out, no_workers, monkeypatch):
    def fail(*_):
        raise OSError("no space")

    before = stamps(out)
    write_plan(bids, plan_with(SMOOTHED))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(voxelwise, "write_result", fail)
        run(bids, out)
    assert stamps(out) == before
    again = shutil.copytree(out, out.with_name("again"), symlinks=True)
    monkeypatch.setattr("latentbold.store.first_level.common_mask", pytest.fail)
    monkeypatch.setattr(fits, "_fit", pytest.fail)
    assert run(bids, again, report=False).plan.glm["m"].smoothing_fwhm == 6
    write_plan(bids, PLAN)
    assert run(bids, out).finished and stamps(out) == before
    assert not (out / ".draft").exists() and not (again / ".draft").exists()


def test_commands_that_only_look_change_nothing(bids, out):
    before = stamps(out)
    assert f"vif.tsv: {out}\n" in latentbold("check", bids, out).stdout
    assert not (out / ".draft").exists()
    said = latentbold("check", bids, out, "--participant-label", "01").stdout
    assert f"vif.tsv: {out / '.draft'}" in said
    assert set(read_tsv(out / ".draft/vif.tsv")["participant_id"]) == {"sub-01"}
    latentbold("export", bids, out)
    exported = stamps(out)
    assert before.items() < exported.items()
    assert all(name.startswith("export/") for name in exported.keys() - before.keys())
    write_plan(bids, plan_with({"glm.m.confounds": "csf"}))
    assert "csf" in check(bids, out).design("m", "sub-01")
    latentbold("export", bids, out)
    assert list(out.glob(".draft/export/*/*confounds.txt")) and stamps(out) == exported


def test_a_participants_refit_unfinishes_out_and_removes_nothing(bids, out, tiny, tmp_path):
    write_plan(bids, plan_with(SMOOTHED))
    words = bids, out, "participant", "--participant-label", "02"
    latentbold(*words, "--draft")
    assert not differing(out, tiny / "out")
    assert "(sub-02): up to date" in latentbold(*words).stderr
    changed = differing(out, tiny / "out")
    assert {name.partition("/")[0] for name in changed} == {"dataset_description.json", "sub-02"}
    assert visible(out).keys() == visible(tiny / "out").keys() and not finished(out)
    assert open_results(out).answer() == ""
    assert "is not finished" in latentbold("replicate", out, tmp_path / "next", status=2).stderr


def test_a_folder_between_two_states_is_refused_as_a_source(bids, out, tmp_path, no_workers):
    write_plan(bids, plan_with(SMOOTHED))
    stop = partial(faults.stop_at_change, 60, signal.SIGTERM, only_publishing=True)
    latentbold(bids, out, "group", "--no-report", before=stop, status=1)
    assert not finished(out)
    table = read_tsv(out / "contrast_maps.tsv")[["participant_id", "contrast", "path"]]
    table.assign(path="out/" + table["path"]).to_csv(tmp_path / "own.tsv", sep="\t", index=False)
    for maps in (out / "contrast_maps.tsv", tmp_path / "own.tsv"):
        with pytest.raises(InputError, match="is not finished"):
            infer(maps, tmp_path / "inferred")
    second = write_study(tmp_path / "second", seed=1)
    write_plan(second, plan_with({"studies.old": str(out), "group.g.studies": "old"}))
    with pytest.raises(InputError, match="is not finished"):
        run(second, tmp_path / "pooled")
    run(bids, out, report=False)
    assert run(second, tmp_path / "pooled", report=False).finished


def test_first_levels_alone_are_a_source_until_plans_mix(bids, tmp_path, no_workers):
    run(bids, tmp_path / "new", level="participant", report=False)
    paths = sorted(tmp_path.glob("new/sub-*/*stat-effect*"))
    rows = "".join(f"{path.parent.name}\tc\t{path}\n" for path in paths)
    (tmp_path / "maps.tsv").write_text(f"participant_id\tcontrast\tpath\n{rows}")
    assert infer(tmp_path / "maps.tsv", tmp_path / "inferred", report=False).finished
    write_plan(bids, plan_with(SMOOTHED))
    run(bids, tmp_path / "new", level="participant", participants="01", report=False)
    with pytest.raises(InputError, match="is not finished"):
        infer(tmp_path / "maps.tsv", tmp_path / "inferred")


def test_a_source_that_changes_meanwhile_stops_the_run(
    bids, out, tmp_path, no_workers, monkeypatch
):
    def write_result(*arguments, original=voxelwise.write_result):
        monkeypatch.setattr(voxelwise, "write_result", original)
        write_plan(bids, plan_with(SMOOTHED))
        run(bids, out, report=False)
        return original(*arguments)

    monkeypatch.setattr(voxelwise, "write_result", write_result)
    with pytest.raises(InputError, match="changed while they were being read"):
        infer(out / "contrast_maps.tsv", tmp_path / "inferred", report=False)
    assert not finished(tmp_path / "inferred")


def test_another_plan_is_refused_and_the_same_one_waits(bids, tiny, tmp_path):
    new = tmp_path / "new"
    words, pause = (bids, new, "group"), partial(faults.pause_in_first_level, tmp_path)
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(latentbold, *words, before=pause)
            faults.wait_for(tmp_path / "reached")
            for other in (words, ("check", bids, new), (bids, new, "participant")):
                assert "is in use" in latentbold(*other, "--smoothing", 6, status=2).stderr
            second = pool.submit(latentbold, *words)
            faults.wait_for(new / ".turns/door")
        finally:
            (tmp_path / "go").touch()
        assert first.result().stdout == second.result().stdout
    assert ": done" not in second.result().stderr and not differing(new, tiny / "out")


@pytest.mark.parametrize("folder", ["new", "out"])
def test_participant_jobs_run_side_by_side_without_flock(bids, out, tmp_path, folder):
    write_plan(bids, plan_with(SMOOTHED | {"columns.outcome": "points / 5"}))
    words = bids, tmp_path / folder, "participant", "--no-report", "--participant-label"
    with ThreadPoolExecutor() as pool:
        try:
            pause = partial(faults.pause_in_first_level, tmp_path)
            first = pool.submit(latentbold, *words, "01", before=pause)
            others = [
                pool.submit(latentbold, *words, f"0{n}", before=faults.without_flock)
                for n in (2, 3, 4)
            ]
            logs = [job.result().stderr for job in others]
        finally:
            (tmp_path / "go").touch()
        assert "".join([first.result().stderr, *logs]).count("Fitting rl") == 1
    done = latentbold(bids, tmp_path / folder, "group", "--no-report", before=faults.without_flock)
    assert done.stderr.count("): up to date") == 4
    latentbold(bids, tmp_path / "fresh", "group", "--no-report")
    assert not differing(tmp_path / folder, tmp_path / "fresh")


def test_a_turn_that_another_machine_left_behind_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "LEASE_SECONDS", 1.5)
    script = """
import os, pathlib, socket, sys
socket.gethostname = lambda: "elsewhere"
from latentbold.store import turns
turns.LEASE_SECONDS = 1.5
with turns.turn(pathlib.Path(sys.argv[1]), "theirs"):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    (left,) = tmp_path.glob(".turns/*.turn")
    assert "elsewhere" in left.read_text()
    with turns.turn(tmp_path, "ours"):
        assert not left.exists()
    with pytest.raises(InputError, match="another plan or input has written"):
        turns.turn(tmp_path, "theirs", resumed=True).__enter__()


def test_a_copy_without_its_hidden_folders_is_refused_once_with_the_reason(bids, out, tiny):
    for folder in out.glob(".*"):
        shutil.rmtree(folder)
    said = latentbold(bids, out, "group", status=2).stderr
    assert "copied without its hidden folder .records" in said and "not written by" not in said
    assert not differing(out, tiny / "out") and not list(out.glob(".*"))


@pytest.mark.parametrize("letter", ["x", "\u4fa1"], ids=["Latin", "Japanese"])
def test_the_longest_names_make_files(bids, tmp_path, no_workers, letter):
    glm, first, second, test, roi = (
        letter * 59 + (end if letter == "x" else chr(0x4E00 + n)) for n, end in enumerate("abcde")
    )
    model = PLAN["glm"]["m"] | {
        "contrasts": {first: "e_x_rpe", second: "e"},
        "sweep": {"alpha": 0.5},
    }
    pair = [f"{glm}.{first}", f"{glm}.{second}"]
    keys = {**PLAN, "glm": {glm: model}, "roi": {roi: PLAN["roi"]["r"]}, "hypothesis": []}
    keys["group"] = {test: {"correction": "fdr", "paired": pair}, "g": {"correction": "fdr"}}
    keys["conjunction"] = {test: {"of": pair}}
    results = run(bids, tmp_path / "new", keys, report=letter == "x")
    assert results.map(" - ".join(pair), "thresholded").shape == results.map(test).shape
    own = [results.map(name, "effect", participant="sub-01").get_fdata() for name in pair]
    assert (own[0] != own[1]).any() and "e_x_rpe" in results.design(glm, "sub-01")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only UTF-8 names")
def test_a_folder_whose_name_is_not_utf8(bids, out, tiny, tmp_path):
    odd = out.rename(tmp_path / os.fsdecode(b"r\xe9sultats"))
    assert f"Report: {odd}" in latentbold(bids, odd, "group").stdout
    assert not differing(odd, tiny / "out")
    done = latentbold("infer", odd / "contrast_maps.tsv", tmp_path / "new", status=2)
    assert "is not UTF-8" in done.stderr


def test_work_that_was_changed_under_a_run_is_not_published(bids, out, no_workers, monkeypatch):
    def write_result(*arguments, original=voxelwise.write_result):
        Store(out, draft=True).make(Tables.key("designs"), Work.tables, {})
        return original(*arguments)

    before = stamps(out)
    write_plan(bids, plan_with(SMOOTHED))
    monkeypatch.setattr(voxelwise, "write_result", write_result)
    with pytest.raises(InputError, match="since this analysis began"):
        run(bids, out, report=False)
    assert stamps(out) == before


def test_users_files_in_the_draft_and_edited_exports_are_kept(bids, out, no_workers):
    export(bids, out)
    write_plan(bids, plan_with({"glm.m.events.e.duration": 1}))
    draft = export(bids, out).root
    (draft / "export/sub-01/run.feat").mkdir()
    (draft / "export/sub-01/run.feat/design.fsf").write_text("mine")
    edited = next(draft.glob("export/sub-01/*fsl.txt"))
    edited.write_text("edited")
    exported = {name for name in visible(draft) if name.startswith("export/")}
    run(bids, out, report=False)
    assert exported == {name for name in visible(out) if name.startswith("export/")}
    check(bids, out, participants="01")
    (draft / "vif.tsv").write_text("annotated")
    (draft / "fits.tsv").unlink()
    (draft / "notes.txt").write_text("notes")
    for _ in range(2):
        run(bids, out, report=False)
    assert exported < visible(out).keys() and not draft.exists()
    assert (out / edited.relative_to(draft)).read_text() == "edited"
    assert (out / "notes.txt").read_text() == "notes"
    assert next(out.glob("vif.tsv.edited-*")).read_text() == "annotated"


def test_a_participant_run_that_changes_no_file_leaves_out_finished(bids, out, no_workers):
    before = stamps(out)
    write_plan(bids, plan_with({"roi.r.radius": 6}))
    run(bids, out, level="participant")
    assert stamps(out) == before


def test_a_result_that_is_edited_during_a_run_is_not_lost(bids, out, no_workers, monkeypatch):
    def write_result(*arguments, original=voxelwise.write_result):
        (out / "vif.tsv").write_text("mine")
        return original(*arguments)

    write_plan(bids, plan_with(SMOOTHED))
    with monkeypatch.context() as patch, pytest.raises(InputError, match="during the run"):
        patch.setattr(voxelwise, "write_result", write_result)
        run(bids, out, report=False)
    assert run(bids, out, report=False).finished
    assert next(out.glob("vif.tsv.edited-*")).read_text() == "mine"


def test_a_rerun_equals_a_fresh_run_in_its_report_and_folders(bids, out, tmp_path, no_workers):
    write_plan(bids, plan_with(SMOOTHED | {"data.exclude": "sub-04"}))
    for folder in (out, tmp_path / "fresh"):
        run(bids, folder)
    assert not differing(out, tmp_path / "fresh") and not (out / "sub-04").exists()
