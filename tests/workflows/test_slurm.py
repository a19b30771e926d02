import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from running import differing, edit, latentbold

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


def test_a_failed_task_cancels_the_group_and_only_it_runs_again(slurm, bids, study, tmp_path):
    out = tmp_path / "my results; $(touch x)"
    image = next(bids.glob("derivatives/simulated/sub-05/func/*_bold.nii.gz"))
    whole = image.read_bytes()
    image.write_bytes(whole[:-100_000])
    latentbold("submit", bids, out, "--no-report", "--partition", "main", "--array-limit", 2)
    states = final_states()
    assert states.count("latentbold-participants COMPLETED") == 5
    assert {"latentbold-participants FAILED", "latentbold-group CANCELLED"} < set(states)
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
