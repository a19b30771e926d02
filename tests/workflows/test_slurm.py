import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from running import differing, edit, latentbold, visible

from latentbold.authoring.plans import as_plan
from latentbold.dataset import Dataset
from latentbold.plan import load_plan
from latentbold.stages.analysis import Command
from latentbold.stages.inputs import on_dataset
from latentbold.workflows import workload

NODE = Path(__file__).with_name("slurm_node.sh")


@pytest.fixture
def slurm(monkeypatch):
    if os.geteuid() or not all(map(shutil.which, ("slurmd", "slurmctld", "munged"))):
        pytest.skip("needs root, and Debian's slurm-wlm and munge")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        try:
            if subprocess.run(
                ["bash", NODE, "start", folder], stdout=subprocess.DEVNULL
            ).returncode:
                pytest.skip("a Slurm node could not be started here")
            yield
        finally:
            subprocess.run(["bash", NODE, "stop", folder], check=True)


def final_states():
    """Wait until the queue is empty, and list how each job ended, by name."""
    for _ in range(600):
        if not subprocess.check_output(["squeue", "--noheader"]).strip():
            words = ["squeue", "--noheader", "--states=all", "--array", "--format=%j %T"]
            return sorted(subprocess.check_output(words, text=True).splitlines())
        time.sleep(0.5)
    raise AssertionError("jobs are still in the queue")


def test_a_failed_task_cancels_the_group_and_only_it_runs_again(
    slurm, bids, study, tmp_path, monkeypatch
):
    out = tmp_path / "my results; $(touch x)"
    edit(bids / "code/latentbold.toml", "smoothing_fwhm = 6", "smoothing_fwhm = 4")
    latentbold(bids, out, "group", "--no-report", "--nprocs", 2)
    finished = visible(out)
    edit(bids / "code/latentbold.toml", "smoothing_fwhm = 4", "smoothing_fwhm = 6")
    image = next(bids.glob("derivatives/simulated/sub-05/func/*_bold.nii.gz"))
    whole = image.read_bytes()
    image.write_bytes(whole[:-100_000])
    options = "--partition", "main", "--array-limit", 2, "--sbatch=--mem-per-cpu=2G"
    with monkeypatch.context() as patch:
        patch.setenv("SBATCH_PARTITION", "none")
        patch.setenv("SBATCH_ACCOUNT", "theirs")
        latentbold("submit", bids, out, "--no-report", "--account", "ours", *options)
    asked = subprocess.check_output(["squeue", "--noheader", "--format=%a %P %m"], text=True)
    assert set(asked.splitlines()) == {"ours main 2G"}
    assert len(list(out.glob("slurm/001/2-participants-*.sh"))) == 2  # the node allows arrays of 4
    states = final_states()
    assert states.count("latentbold-participants COMPLETED") == 5
    assert {"latentbold-participants FAILED", "latentbold-group CANCELLED"} < set(states)
    assert visible(out) == finished
    image.write_bytes(whole)
    latentbold("submit", bids, out, "--no-report")
    assert "participants=(sub-05)" in (out / "slurm/002/2-participants.sh").read_text()
    assert "latentbold-group COMPLETED" in final_states()
    assert not differing(out, study / "out")
    done = latentbold("submit", bids, out, "--partition", "none", status=2)
    assert "Slurm refused" in done.stderr


def test_a_dry_run_writes_scripts_with_every_path_quoted(bids, tmp_path):
    out, image = tmp_path / "a b'$(x)", tmp_path / "my image.sif"
    options = ["--account", "lab", "--sbatch=--qos=long", "--container", image, "--array-limit", 4]
    latentbold("submit", bids, out, "--dry-run", *options)
    scripts = [path.read_text() for path in sorted(out.glob("slurm/001/*.sh"))]
    assert len(scripts) == 3 and "#SBATCH --array=0-5%4" in scripts[1]
    for script in scripts:
        assert "#SBATCH --account=lab\n#SBATCH --qos=long" in script
        words = shlex.split(script.splitlines()[-1])
        assert str(image) in words and words.count(str(out)) == 2 and "--cleanenv" in words


def test_a_mistake_in_the_plan_is_found_before_anything_is_submitted(bids, tmp_path):
    edit(bids / "code/latentbold.toml", "rot_?", "rots_?")
    assert "rots_" in latentbold("submit", bids, tmp_path / "out", "--dry-run", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_the_boutiques_descriptor_uses_real_flags():
    descriptor = json.loads((Path(__file__).parents[2] / "docker/boutiques.json").read_text())
    shown = latentbold("a", "b", "group", "--help").stdout
    flags = [each["command-line-flag"] for each in descriptor["inputs"] if each.get("optional")]
    assert flags and all(flag in shown for flag in flags)
    assert descriptor["tool-version"] in latentbold("--version").stdout


@pytest.fixture
def mock_slurm(tmp_path, monkeypatch):
    """Programs that note their arguments. Jobs go to the cluster `other`, unless it refuses."""
    programs = {
        "sbatch": 'case "$*" in *3-group*) [ -z "$REFUSE" ] || exit 1;; esac\n'
        'echo "$((4710 + $(grep -c ^sbatch "$CALLS")));other"',
        "scancel": '[ "$REFUSE" != all ]',
        "scontrol": "echo 'MaxArraySize            = 4'",
    }
    (tmp_path / "bin").mkdir()
    for name, body in programs.items():
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\necho {name} "$@" >> "$CALLS"\n{body}\n')
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return lambda name: [
        line.split()[1:]
        for line in (tmp_path / "calls").read_text().splitlines()
        if line.startswith(name)
    ]


def test_arrays_are_split_and_jobs_keep_their_cluster(mock_slurm, bids, tmp_path, monkeypatch):
    latentbold("submit", bids, tmp_path / "out", "--array-limit", 3)
    _, first, second, group = mock_slurm("sbatch")
    assert {"--array=0-3%3", "--dependency=afterok:4711", "--clusters=other"} < set(first)
    assert {"--array=0-1%3", "--dependency=afterok:4711,afterany:4712"} < set(second)
    assert {"--dependency=afterok:4712:4713", "--clusters=other"} < set(group)
    assert "participants=(sub-05 sub-06)" in Path(second[-1]).read_text()
    monkeypatch.setenv("REFUSE", "group")
    assert "Nothing is left" in latentbold("submit", bids, tmp_path / "out", status=2).stderr
    assert mock_slurm("scancel") == [["--clusters=other", "4715", "4716", "4717"]]
    monkeypatch.setenv("REFUSE", "all")
    said = latentbold("submit", bids, tmp_path / "out", status=2).stderr
    assert "Run: scancel --clusters=other 4719 4720 4721" in said and "Nothing is left" not in said


def test_a_container_sees_every_path_that_its_job_is_given(bids, tmp_path):
    (tmp_path / "here").mkdir()
    words = "../bids", "../out", "--plan", "../bids/code/latentbold.toml", "--container", "../x.sif"
    latentbold("submit", *words, "--dry-run", cwd=tmp_path / "here")
    for script in tmp_path.glob("out/slurm/001/*.sh"):
        call = shlex.split(script.read_text().splitlines()[-1])
        bound = [call[n + 1] for n, word in enumerate(call) if word == "--bind"]
        paths = [
            word.rpartition("=")[2] for word in call[call.index(str(tmp_path / "x.sif")) + 1 :]
        ]
        paths = [Path(path) for path in paths if path.startswith("/")]
        assert len(paths) == 3 and sorted(bound) == [str(bids), str(tmp_path / "out")]
        assert all(".." not in p.parts and any(map(p.is_relative_to, bound)) for p in paths)


def test_the_image_puts_the_command_on_a_login_shells_path():
    dockerfile = (Path(__file__).parents[2] / "docker/Dockerfile").read_text()
    (link,) = re.findall(r"ln -s /opt/latentbold/bin/latentbold (\S+)", dockerfile)
    path = subprocess.check_output(["env", "-i", "sh", "-lc", "echo $PATH"], text=True)
    assert str(Path(link).parent) in path.strip().split(":") and Path(link).name == "latentbold"


def test_needs_follow_regressors_and_maps(bids, tmp_path):
    def needs(**keys):
        plan = load_plan(bids / "code/latentbold.toml").model_dump(exclude_defaults=True) | keys
        dataset = Dataset(bids, as_plan(plan | {"hypothesis": []}))
        return workload.estimate(
            on_dataset(Command.CHECK, dataset, tmp_path / "o", (), False)[0], 1
        )

    def trials(count):
        events = {f"t{n}": {} for n in range(count)}
        return {"m": {"events": events, "contrasts": {"c": "t0"}, "runs": "concatenate"}}

    few, many = needs(glm=trials(4)), needs(glm=trials(1000))
    assert many.participant.mem_gb > few.participant.mem_gb + 4  # 128 covariances, four times over
    assert many.participant.minutes > few.participant.minutes + 10
    assert many.behavior.minutes > few.behavior.minutes
    (tmp_path / "large").mkdir()
    rows = "".join(f"sub-{n}\t{n}\n" for n in range(20_000))
    (tmp_path / "large/sample.tsv").write_text(f"participant_id\tfingerprints\n{rows}")
    pooled = needs(studies={"large": tmp_path / "large"}, group={"g": {"studies": "large"}})
    assert pooled.group.mem_gb > needs().group.mem_gb + 1
    assert pooled.group.minutes > needs().group.minutes + 10
