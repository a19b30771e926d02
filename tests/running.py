"""Run the real command line from tests."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

COMMAND = [sys.executable, "-m", "latentbold"]
# Tests run side by side, so a command takes one processor unless it is given --nprocs.
ONE_PROCESSOR = {"SLURM_CPUS_PER_TASK": "1"}

# Imports take longer than most of the tests' analyses, so commands are forked from a process that
# has made them. The manual's tests, and those that signal a command, start Python afresh.
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "latentbold.behavior.estimation.result",
        "latentbold.cli.main",
        "latentbold.glm.fitting",
        "latentbold.group.voxelwise",
        "latentbold.report.page",
        "latentbold.workflows.run",
        "matplotlib.figure",
        "nilearn.datasets",
    ]
)


def latentbold(*arguments, status=0, before=None, **options):
    """Run a command, require its exit status, and return the finished process.

    With `options` for `subprocess.run`, it starts Python afresh. Otherwise its process first calls
    any function `before`. A `status` of None allows any.
    """
    words, environment = list(map(str, arguments)), os.environ | ONE_PROCESSOR
    if options:
        options.setdefault("env", environment)
        done = subprocess.run(
            [*COMMAND, *words], capture_output=True, text=True, timeout=600, **options
        )
    else:
        done = _forked(words, environment, before)
    assert status in (None, done.returncode), done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _forked(words, environment, before):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _SERVER.Process(target=_main, args=(words, environment, streams, before))
        process.start()
        process.join(600)
        process.kill()
        said = [path.read_text(errors="surrogateescape") for path in streams]
    return subprocess.CompletedProcess(words, process.exitcode, *said)


def _main(words, environment, streams, before):
    from latentbold.cli.main import main

    for number, path in enumerate(streams, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["latentbold", *words]
    if before:
        before()
    main()


def read_tsv(path):
    return pd.read_csv(path, sep="\t")


def visible(folder):
    """The content of each result file, by its path within the folder."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    named = {str(path.relative_to(folder)): path for path in paths}
    return {n: path.read_bytes() for n, path in named.items() if not n.startswith((".", "slurm/"))}


def differing(first, second):
    """The names of the result files that two folders do not have in common, byte for byte."""
    first, second = visible(first), visible(second)
    return sorted(name for name in first | second if first.get(name) != second.get(name))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
