"""Talk to Slurm: ask for its limits, and queue jobs so that each waits for those before it."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from latentbold.core.errors import InputError

DEFAULT_ARRAY_SIZE = 1001


class JobScript(NamedTuple):
    """A script and its sbatch options. It starts when all scripts of the stage before have ended.

    With `in_series`, it also waits for the script before it in its own stage.
    """

    path: Path
    options: list[str]
    stage: int
    in_series: bool = False


def array_size(options: Sequence[str]) -> int:
    """Return the most tasks that one array may have on the cluster that these options choose."""
    chosen = re.findall(r"(?:^| )(?:--clusters?[= ]|-M ?)(\S+)", " ".join(options))
    names = chosen[-1] if chosen else os.environ.get("SBATCH_CLUSTERS")
    commands = [["-M", name] for name in names.split(",")] if names else [[]]
    sizes: list[int] = []
    for cluster in commands:
        with suppress(OSError, subprocess.TimeoutExpired):  # a dry run may be far from the cluster
            words = ["scontrol", *cluster, "show", "config"]
            said = subprocess.run(words, capture_output=True, text=True, timeout=5).stdout
            sizes += map(int, re.findall(r"(?:MaxArraySize *= |max_array_tasks=)(\d+)", said))
    if 0 in sizes:
        raise InputError(
            "This cluster allows no job arrays (MaxArraySize = 0). Run `latentbold BIDS OUT group` "
            "as one job, with several processors."
        )
    return min(sizes, default=DEFAULT_ARRAY_SIZE)


def submit(scripts: list[JobScript]) -> list[str]:
    """Queue the scripts, and return their job ids. If one is refused, the others are cancelled.

    Options go on the command line too, because SBATCH_* variables win over a script's own.
    """
    if not shutil.which("sbatch"):
        raise InputError("sbatch was not found. Run this on the cluster, or use --dry-run.")
    ids: list[str] = []
    cluster: list[str] = []  # a job can wait only for jobs on its own cluster
    for script in scripts:
        earlier = [
            (s.stage, job) for s, job in zip(scripts, ids, strict=False) if s.stage < script.stage
        ]
        needed = [job for stage, job in earlier if stage == earlier[-1][0]]
        waits = [f"afterok:{':'.join(needed)}"] if needed else []
        if script.in_series:
            waits.append(f"afterany:{ids[-1]}")
        after = [f"--dependency={','.join(waits)}", "--kill-on-invalid-dep=yes"] if waits else []
        command = ["sbatch", "--parsable", *script.options, *cluster, *after, str(script.path)]
        done = _run(command, script.path.parent)
        if done.returncode:
            raise InputError(
                f"Slurm refused {script.path}: {done.stderr.strip()}\n{_cancel(ids, cluster)} "
                "Check --account, --partition, --mem-gb and --sbatch."
            )
        job, _, name = done.stdout.split()[-1].partition(";")
        ids.append(job)
        cluster = [f"--clusters={name}"] if name else cluster
    return ids


def _cancel(ids: list[str], cluster: list[str]) -> str:
    """Cancel jobs, and say whether that worked."""
    command = ["scancel", *cluster, *ids]
    if ids and (not shutil.which("scancel") or _run(command).returncode):
        return f"The jobs before it could not be cancelled. Run: {' '.join(command)}\n"
    return "Nothing is left in the queue."


def _run(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
