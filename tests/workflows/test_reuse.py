import os

import pytest
from running import differing, edit, latentbold, read_tsv, visible

PLAN = "code/latentbold.toml"
GLM = '\n[glm.extra]\nevents.cue = {}\ncontrasts.cue = "cue"\n'
HYPOTHESIS = '\n[[hypothesis]]\ncontrast = "main.cue"\nroi = "visual"\nsign = "positive"\n'


def rewritten(out, *arguments):
    """Run a command, and name the result files that it wrote."""
    before = {name: (out / name).stat().st_ctime_ns for name in visible(out)}
    latentbold(*arguments)
    return {name for name in visible(out) if (out / name).stat().st_ctime_ns != before.get(name)}


def append(path, text):
    path.write_text(path.read_text() + text)


def test_each_change_redoes_only_what_it_touches(bids, out):
    command = (out, bids, out, "group", "--no-report")
    assert not rewritten(*command), "a copy has new timestamps and the same content"
    assert not rewritten(out, "check", bids, out)
    append(bids / PLAN, HYPOTHESIS)
    assert not [name for name in rewritten(*command) if name.endswith(".nii.gz")]
    assert len(read_tsv(out / "hypotheses.tsv")) == 3
    append(bids / PLAN, GLM)
    images = [name for name in rewritten(*command) if name.endswith(".nii.gz")]
    assert images and all("model-extra" in name for name in images)


@pytest.mark.parametrize("change", ["reward", "smoothing", "names"])
def test_a_rerun_equals_a_fresh_run(bids, out, study, tmp_path, change):
    if change == "reward":
        path = next(bids.glob("sub-03/func/*_events.tsv"))
        times, events = path.stat(), read_tsv(path)
        events.loc[events["trial"] == events.dropna()["trial"].iloc[3], "reward"] -= 1
        events.assign(reward=events["reward"].abs()).to_csv(path, sep="\t", index=False)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    elif change == "smoothing":
        edit(bids / PLAN, "smoothing_fwhm = 6", "smoothing_fwhm = 8")
    else:
        edit(bids / PLAN, 'cue = "cue"', 'onset = "cue"')
        edit(bids / PLAN, "[data]", '[data]\nexclude = ["sub-02"]')
    latentbold(bids, out, "group", "--no-report", "--nprocs", 2)
    latentbold(bids, tmp_path / "fresh", "group", "--no-report", "--nprocs", 1)
    assert not differing(out, tmp_path / "fresh")
    assert "hypotheses.tsv" in differing(out, study / "out")


def test_exports_last_as_long_as_their_designs(bids, out):
    latentbold("export", bids, out)
    latentbold(bids, out, "group", "--no-report")
    assert len(list(out.glob("export/*/*_spm.mat"))) == 6
    edit(bids / PLAN, "duration = 0", "duration = 1")
    latentbold(bids, out, "group", "--no-report")
    assert not list(out.glob("export/*/*"))


def test_a_mistake_loses_nothing_and_others_files_are_left_alone(bids, out, study):
    edit(bids / PLAN, '"reward"', '"rewrd"')
    assert "Did you mean 'reward'" in latentbold(bids, out, "group", status=2).stderr
    latentbold("fit", bids, out, "--model", "rescorla_wagner", status=2)
    assert not differing(out, study / "out")
    edit(bids / PLAN, '"rewrd"', '"reward"')
    edit(bids / PLAN, "[data]", '[data]\nexclude = ["sub-02"]')
    (out / "sub-02" / "notes.txt").write_text("mine")
    latentbold(bids, out, "group", "--no-report")
    assert [name for name in visible(out) if "sub-02" in name] == ["sub-02/notes.txt"]
    assert "another dataset" in latentbold(bids, bids, "group", status=2).stderr


def test_the_group_level_never_goes_on_without_someone(bids, tmp_path):
    out = tmp_path / "new"
    done = latentbold(bids, out, "group", "--participant-label", "01", "sub-02", status=2)
    assert "leaves out sub-03" in done.stderr
    next(bids.glob("derivatives/simulated/sub-04/func/*_bold.nii.gz")).unlink()
    assert "sub-04" in latentbold(bids, out, "group", status=2).stderr
    assert not out.exists()
