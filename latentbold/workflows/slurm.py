"""Write the Slurm jobs of one analysis."""

import math
import os
import re
import shlex
import shutil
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
from latentbold.workflows.sbatch import JobScript, array_size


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

    @property
    def words(self) -> list[str]:
        """The extra options, split as a script's directives are."""
        return [word for option in self.options for word in shlex.split(option)]

    @property
    def sets_memory(self) -> bool:
        """Whether the extra options ask for memory. Slurm allows only one way of asking."""
        return any(re.match(r"--mem($|=|-p)", word) for word in self.words)

    def require_usable(self) -> None:
        """Refuse what a script or a container's command line cannot hold."""
        for option in filter(None, (self.account, self.partition, *self.options)):
            if not option.isprintable():
                raise InputError(f"The sbatch option {option!r} must be one line.")
        try:
            self.words  # noqa: B018
        except ValueError:
            raise InputError("An option given to --sbatch has an unclosed quote.") from None
        for folder in self.binds if self.container else ():
            if re.search("[:,]", str(folder)):
                raise InputError(
                    f"{folder} cannot be bound into the container, because its name has a comma or "
                    "a colon. Rename it, or reach it through a link with a plainer name."
                )


def write_jobs(
    analysis: Analysis[Dataset],
    damaged: Mapping[str, InputError],
    flags: list[str],
    cluster: Cluster,
) -> list[JobScript]:
    """Check the inputs, and write the jobs' scripts, in order, into a new folder in OUT/slurm.

    Parameters
    ----------
    flags
        The options that each job passes on, such as `--plan`.
    """
    participants, dataset, out = analysis.participants, analysis.source, analysis.store.out
    cluster.require_usable()
    _check(analysis, damaged)
    if not participants:
        return []
    needs = workload.estimate(analysis, cluster.nprocs)
    missing = workload.unfinished(analysis)
    size = array_size(cluster.words) if len(missing) > 1 else 1
    arrays = [missing[start : start + size] for start in range(0, len(missing), size)]
    if not (out / DESCRIPTION).exists():
        analysis.describe(finished=False)
    folder = _new_folder(out / "slurm")
    places = [str(dataset.root), str(out)]

    def job(
        stage: int, name: str, need: workload.Need, words: list[str], array: list[str]
    ) -> JobScript:
        command = [*_program(cluster), *words, *flags]
        return _script(folder / f"{stage}-{name}.sh", stage, need, command, array, cluster)

    everyone = participants == dataset.participants
    chosen = [] if everyone else [f"--participant-label={name}" for name in participants]
    jobs = [job(1, "behaviour", needs.behavior, ["check", *places, *chosen], [])]
    # Where a group job follows, finished results stay as they are until it has succeeded.
    words = [*places, "participant", *(["--draft"] if everyone else [])]
    for number, array in enumerate(arrays, start=1):
        name = f"participants-{number}" if len(arrays) > 1 else "participants"
        in_series = number > 1 and bool(cluster.array_limit)  # so that the limit holds over all
        jobs.append(job(2, name, needs.participant, words, array)._replace(in_series=in_series))
    if everyone:
        jobs.append(job(3, "group", needs.group, [*places, "group"], []))
    return jobs


def _check(analysis: Analysis[Dataset], damaged: Mapping[str, InputError]) -> None:
    """Run `check` in a scratch folder, less its simulations: the jobs may use other software."""
    plan = analysis.plan.model_copy(update={"behavior_checks": Plan().behavior_checks})
    with tempfile.TemporaryDirectory() as scratch:
        trial = replace(analysis, plan=plan, store=Store(Path(scratch, "out")))
        execute(trial, Resources(1, math.inf, Path(scratch)), damaged)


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
    path: Path,
    stage: int,
    need: workload.Need,
    command: list[str],
    array: list[str],
    cluster: Cluster,
) -> JobScript:
    title = path.stem.split("-")[1]
    mem_gb = cluster.mem_gb or need.mem_gb
    limit = f"%{cluster.array_limit}" if cluster.array_limit else ""
    directives = {
        "job-name": f"latentbold-{title}",
        "cpus-per-task": cluster.nprocs,
        "mem": None if cluster.sets_memory else f"{math.ceil(mem_gb * 1024)}M",
        "time": math.ceil(need.minutes),
        "output": f"{title}-%A_%a.log" if array else f"{title}-%j.log",
        "array": array and f"0-{len(array) - 1}{limit}",
        "account": cluster.account,
        "partition": cluster.partition,
    }
    given = {key: str(value) for key, value in directives.items() if value}
    quoted = [f"--{key}={shlex.quote(value)}" for key, value in given.items()]
    lines = ["#!/bin/bash", *(f"#SBATCH {option}" for option in [*quoted, *cluster.options])]
    lines += ["set -euo pipefail", ""]
    call = f"exec {shlex.join(command)} --nprocs {cluster.nprocs}"
    if cluster.mem_gb or not cluster.sets_memory:  # otherwise the job finds what it was given
        call += f" --mem-gb {mem_gb:.2f}"
    if array:
        lines.append(f"participants=({shlex.join(array)})")
        call += ' --participant-label "${participants[$SLURM_ARRAY_TASK_ID]}"'
    write_atomic(path, os.fsencode("\n".join([*lines, call, ""])))
    options = [*(f"--{key}={value}" for key, value in given.items()), *cluster.words]
    return JobScript(path, options, stage)
