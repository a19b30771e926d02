import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import psutil
import pytest
from running import COMMAND, differing, edit, latentbold, visible

from latentbold.workflows import resources


@contextmanager
def running(*arguments):
    """Start a run in a process group of its own, and leave none of it behind."""
    words = [*COMMAND, *map(str, arguments), "--no-report"]
    process = psutil.Popen(
        words,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def wait_for(process, phrase):
    assert any(phrase in line for line in process.stderr), f"the run ended before '{phrase}'"


def test_runs_stopped_at_any_stage_end_with_the_clean_numbers(study, tmp_path):
    clean, out = visible(study / "out"), tmp_path / "out"
    stops = [
        ("Fitting rl", signal.SIGKILL),
        ("] Designs", signal.SIGKILL),
        ("[1/6] First level", signal.SIGINT),
        ("[3/6] First level", signal.SIGTERM),
        ("[5/6] First level", signal.SIGKILL),
        ("Index of maps", signal.SIGKILL),
    ]
    for phrase, number in stops:
        with running(study / "bids", out, "group", "--nprocs", 2) as process:
            wait_for(process, phrase)
            workers = process.children(recursive=True)
            if number == signal.SIGINT:
                os.killpg(process.pid, number)  # as Ctrl-C does
            else:
                process.send_signal(number)
            message = process.stderr.read()  # ends only when the workers have gone too
            assert workers and process.wait() != 0 and "Traceback" not in message
            assert number == signal.SIGKILL or "Run the same command again" in message
        found = visible(out)
        found.pop("dataset_description.json")
        assert all(content == clean[name] for name, content in found.items())
    latentbold(study / "bids", out, "group", "--no-report")
    assert not differing(out, study / "out")


@pytest.mark.parametrize("renames", range(1, 6))
def test_a_kill_between_any_two_renames_is_recovered(tmp_path, renames):
    script = """
import os, pathlib, sys
from latentbold.store.folder import Store
from latentbold.store.products import Tables
left, replace = int(sys.argv[3]), pathlib.Path.replace
def counted(self, target):
    global left
    left -= 1
    return os.kill(os.getpid(), 9) if left == 0 else replace(self, target)
pathlib.Path.replace = counted
def write(work, value):
    return Tables(files={name: work.file(name, value) for name in ["a", "b", value]})
Store(pathlib.Path(sys.argv[1])).make(Tables.key("step"), write, sys.argv[2])
"""
    for value, count in (("old", 0), ("killed", renames), ("new", 0)):
        done = subprocess.run([sys.executable, "-c", script, tmp_path, value, str(count)])
        assert done.returncode == (-9 if count else 0)
    assert visible(tmp_path) == {"a": b"new", "b": b"new", "new": b"new"}


def test_a_killed_worker_ends_the_run_with_a_message(study, tmp_path):
    with running(study / "bids", tmp_path, "group", "--nprocs", 1) as process:
        wait_for(process, "[1/6] First level")
        for worker in process.children():
            worker.kill()
        message = process.communicate(timeout=30)[1]
    assert process.returncode == 1
    assert "'First level (sub-0" in message and "out of memory" in message
    assert (
        "(sub-01): up to date"
        in latentbold(study / "bids", tmp_path, "group", "--no-report").stderr
    )
    assert not differing(tmp_path, study / "out")


def test_a_full_disk(study, tmp_path):
    def mount(options):
        words = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path]
        return subprocess.run(words, capture_output=True).returncode == 0

    if not mount("size=1500k"):
        pytest.skip("needs the right to mount a small file system")
    try:
        done = latentbold(study / "bids", tmp_path, "group", "--no-report", status=1)
        assert "The disk is full" in done.stderr
        assert mount("remount,size=200m")
        latentbold(study / "bids", tmp_path, "group", "--no-report")
        assert not differing(tmp_path, study / "out")
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_participant_jobs_at_once_give_the_numbers_of_one_run(study, tmp_path):
    start = [*COMMAND, study / "bids", tmp_path, "participant", "--no-report", "--nprocs", "1"]
    jobs = [subprocess.Popen([*start, "--participant-label", f"0{n}"]) for n in range(1, 7)]
    assert [job.wait() for job in jobs] == [0] * 6
    done = latentbold(study / "bids", tmp_path, "group", "--no-report")
    assert done.stderr.count("): up to date") == 6
    assert not differing(tmp_path, study / "out")


@pytest.mark.parametrize("end", [-100_000, 20], ids=["in its data", "in its header"])
def test_one_truncated_image_stops_no_one_else(bids, out, study, tmp_path, end):
    image = next(bids.glob("derivatives/simulated/sub-02/func/*_bold.nii.gz"))
    image.write_bytes(image.read_bytes()[:end])
    edit(bids / "code/latentbold.toml", "smoothing_fwhm = 6", "smoothing_fwhm = 8")
    for folder, written in ((tmp_path / "fresh", "."), (out, ".draft")):
        assert image.name in latentbold(bids, folder, "group", status=2).stderr
        names = visible(folder / written)
        fitted = {name[:6] for name in names if name.endswith("stat-effect_statmap.nii.gz")}
        assert fitted == {"sub-01", "sub-03", "sub-04", "sub-05", "sub-06"}
        assert "hypotheses.tsv" not in names and "report.html" not in names
    assert not differing(out, study / "out")


def test_a_header_that_claims_too_much_is_refused_under_a_cap(bids, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    image = next(bids.glob("derivatives/simulated/sub-02/func/*_bold.nii.gz"))
    header = nib.load(image).header
    header.set_data_shape((30000, 30000, 30000, 152))
    image.write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    done = latentbold(bids, tmp_path / "new", "group", status=2, preexec_fn=cap)
    assert image.name in done.stderr and "The limit is" in done.stderr


def test_read_only_dataset_install_and_home_without_a_network(study, tmp_path):
    import latentbold as package

    isolated = ["unshare", "--mount", "--net", "bash", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs the right to make mount and network namespaces")
    (tmp_path / "home").mkdir()
    frozen = [study / "bids", Path(package.__file__).parent, tmp_path / "home"]
    script = 'for _ in 1 2 3; do mount --bind -o ro "$1" "$1"; shift; done; exec "$@"'
    words = [*COMMAND, study / "bids", tmp_path / "out", "group"]
    unset = ("XDG_", "NUMBA_", "MPL")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(unset)}
    environment["HOME"] = str(tmp_path / "home")
    done = subprocess.run(
        [*isolated, script, "bash", *frozen, *words],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    assert (tmp_path / "out/report.html").exists()
    assert visible(study / "out").items() <= visible(tmp_path / "out").items()


@pytest.mark.parametrize("flags", [["--nprocs", 1], ["--nprocs", 2, "--mem-gb", 0.3]])
def test_limits_keep_steps_from_running_at_once(study, tmp_path, flags):
    counts = []
    with running(study / "bids", tmp_path, "participant", *flags) as process:
        while process.poll() is None:
            counts.append(len(process.children()))
            time.sleep(0.05)
    assert process.returncode == 0 and max(counts) == 1


def test_resources_default_to_the_allocation(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(resources, "_cgroup_folders", lambda: [tmp_path])
    (tmp_path / "cpu.max").write_text("800000 100000\n")
    (tmp_path / "memory.max").write_text(f"{2**30}\n")
    assert (resources.allotted_processors(), resources.allotted_memory_gb()) == (8, 1)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    assert (resources.allotted_processors(), resources.allotted_memory_gb()) == (3, 0.75)


def test_another_nipype_plugin_gives_the_same_numbers(study, tmp_path):
    latentbold(study / "bids", tmp_path, "group", "--no-report", "--plugin", "Linear")
    assert not differing(tmp_path, study / "out")
