"""Write and submit the Slurm jobs of one analysis."""

import math
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from latentbold.core.errors import InputError
from latentbold.core.files import write_atomic
from latentbold.dataset import Dataset
from latentbold.plan import Plan
from latentbold.stages.analysis import Analysis
from latentbold.store.description import DESCRIPTION
from latentbold.store.folder import Store
from latentbold.workflows import workload
from latentbold.workflows.resources import Resources
from latentbold.workflows.run import execute


@dataclass(frozen=True)
class Cluster:
    """Where and how to run the jobs.

    Attributes
    ----------
    options
        Extra sbatch options, which win over ours.
    binds
        Folders that the container must see.
    """

    account: str | None = None
    partition: str | None = None
    array_limit: int | None = None
    options: tuple[str, ...] = ()
    container: Path | None = None
    nprocs: int = 1
    mem_gb: float | None = None
    binds: tuple[Path, ...] = ()


def write_jobs(
    analysis: Analysis[Dataset],
    damaged: Mapping[str, InputError],
    flags: list[str],
    cluster: Cluster,
) -> list[Path]:
    """Check the inputs, and write the jobs' scripts, in order, into a new folder in OUT/slurm.

    Parameters
    ----------
    flags
        The options that each job passes on, such as `--plan`.
    """
    participants, dataset, out = analysis.participants, analysis.source, analysis.store.root
    _check(analysis, damaged)
    if not participants:
        return []
    needs = workload.estimate(analysis, cluster.nprocs)
    for option in (cluster.account, cluster.partition, *cluster.options):
        if option and not option.isprintable():
            raise InputError(f"The sbatch option {option!r} must be one line.")
    if not (out / DESCRIPTION).exists():
        analysis.describe(finished=False)
    folder = _new_folder(out / "slurm")
    places = [str(dataset.root), str(out)]

    def job(name: str, need: workload.Need, words: list[str], array: list[str]) -> Path:
        return _script(folder / name, need, [*_program(cluster), *words, *flags], array, cluster)

    everyone = participants == dataset.participants
    chosen = [] if everyone else [f"--participant-label={name}" for name in participants]
    jobs = [job("1-behaviour.sh", needs.behavior, ["check", *places, *chosen], [])]
    if missing := workload.unfinished(analysis):
        jobs.append(job("2-participants.sh", needs.participant, [*places, "participant"], missing))
    if everyone:
        jobs.append(job("3-group.sh", needs.group, [*places, "group"], []))
    return jobs


def _check(analysis: Analysis[Dataset], damaged: Mapping[str, InputError]) -> None:
    """Run `check` in a scratch folder, less its simulations: the jobs may use other software."""
    plan = analysis.plan.model_copy(update={"behavior_checks": Plan().behavior_checks})
    with tempfile.TemporaryDirectory() as scratch:
        trial = replace(analysis, plan=plan, store=Store(Path(scratch, "out")))
        execute(trial, Resources(1, math.inf, Path(scratch)), damaged)


def submit(scripts: list[Path]) -> list[str]:
    """Submit scripts so that each waits for the one before, and return their job ids."""
    if not shutil.which("sbatch"):
        raise InputError("sbatch was not found. Run this on the cluster, or use --dry-run.")
    ids: list[str] = []
    for script in scripts:
        wait = [f"--dependency=afterok:{ids[-1]}", "--kill-on-invalid-dep=yes"] if ids else []
        command = ["sbatch", "--parsable", *wait, str(script)]
        done = subprocess.run(command, cwd=script.parent, capture_output=True, text=True)
        if done.returncode:
            if ids:
                subprocess.run(["scancel", *ids], check=False)
            raise InputError(
                f"Slurm refused {script}: {done.stderr.strip()}\nNothing is left in the queue. "
                "Check --account, --partition, --mem-gb and --sbatch."
            )
        ids.append(done.stdout.split()[-1].partition(";")[0])
    return ids


def _new_folder(parent: Path) -> Path:
    """Number each submission, so that no script or log of an earlier one is overwritten."""
    folder = next(path for n in count(1) if not (path := parent / f"{n:03d}").exists())
    folder.mkdir(parents=True)
    return folder


def _program(cluster: Cluster) -> list[str]:
    if cluster.container is None:
        return [sys.executable, "-m", "latentbold"]
    runner = (
        "singularity" if shutil.which("singularity") and not shutil.which("apptainer") else None
    )
    binds = [word for folder in cluster.binds for word in ("--bind", str(folder))]
    return [runner or "apptainer", "run", "--cleanenv", *binds, str(cluster.container)]


def _script(
    path: Path, need: workload.Need, command: list[str], array: list[str], cluster: Cluster
) -> Path:
    title = path.stem.partition("-")[2]
    mem_gb = cluster.mem_gb or need.mem_gb
    limit = f"%{cluster.array_limit}" if cluster.array_limit else ""
    directives = {
        "job-name": f"latentbold-{title}",
        "cpus-per-task": cluster.nprocs,
        "mem": f"{math.ceil(mem_gb * 1024)}M",
        "time": math.ceil(need.minutes),
        "output": f"{title}-%A_%a.log" if array else f"{title}-%j.log",
        "array": array and f"0-{len(array) - 1}{limit}",
        "account": cluster.account,
        "partition": cluster.partition,
    }
    options = [f"--{key}={shlex.quote(str(value))}" for key, value in directives.items() if value]
    lines = ["#!/bin/bash", *(f"#SBATCH {option}" for option in [*options, *cluster.options])]
    lines += ["set -euo pipefail", ""]
    call = f"exec {shlex.join(command)} --nprocs {cluster.nprocs} --mem-gb {mem_gb:.2f}"
    if array:
        lines.append(f"participants=({shlex.join(array)})")
        call += ' --participant-label "${participants[$SLURM_ARRAY_TASK_ID]}"'
    return write_atomic(path, "\n".join([*lines, call, ""]))
