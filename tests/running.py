"""Run the real command line from tests."""

import subprocess
import sys

import pandas as pd

COMMAND = [sys.executable, "-m", "latentbold"]


def latentbold(*arguments, status=0, **options):
    """Run a command, require its exit status, and return the finished process."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def read_tsv(path):
    return pd.read_csv(path, sep="\t")
