"""Run the real command line from tests."""

import os
import subprocess
import sys

import pandas as pd

COMMAND = [sys.executable, "-m", "latentbold"]
# Tests run side by side, so a command takes one processor unless it is given --nprocs.
ONE_PROCESSOR = {"SLURM_CPUS_PER_TASK": "1"}


def latentbold(*arguments, status=0, **options):
    """Run a command, require its exit status, and return the finished process."""
    options.setdefault("env", os.environ | ONE_PROCESSOR)
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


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
