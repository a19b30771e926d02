"""How many processors and how much memory this job has been given."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from latentbold.core.validation import checked

CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Resources:
    """What a run may use, and where it keeps its scratch files.

    Attributes
    ----------
    plugin
        A Nipype plugin to run the steps in place of local processes.
    """

    nprocs: int
    mem_gb: float
    work: Path
    plugin: str | None = None


@checked
def allot(
    out: Path,
    nprocs: PositiveInt | None = None,
    mem_gb: PositiveFloat | None = None,
    work_dir: Path | str | None = None,
    plugin: str | None = None,
) -> Resources:
    """Fill in what was not asked for from what the job has been given."""
    work = Path(work_dir or out / ".work").absolute()
    return Resources(nprocs or allotted_processors(), mem_gb or allotted_memory_gb(), work, plugin)


def allotted_processors() -> int:
    """Return the smallest of the machine's, Slurm's and the cgroup's processor counts."""
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    counts: list[float] = [len(usable) if usable else os.cpu_count() or 1]
    counts += _from_slurm("SLURM_CPUS_PER_TASK") or _from_slurm("SLURM_CPUS_ON_NODE")
    for folder in _cgroup_folders():
        quota = _read(folder, "cpu.max") or _read(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            counts.append(quota[0] / quota[1])
    return max(1, int(min(counts)))


def allotted_memory_gb() -> float:
    """Return the smallest of the machine's, Slurm's and the cgroup's memory."""
    import psutil

    sizes = [0.9 * psutil.virtual_memory().total]
    sizes += [mb * 2**20 for mb in _from_slurm("SLURM_MEM_PER_NODE")]
    sizes += [mb * 2**20 * allotted_processors() for mb in _from_slurm("SLURM_MEM_PER_CPU")]
    for folder in _cgroup_folders():
        sizes += _read(folder, "memory.max", "memory.limit_in_bytes")
    return min(sizes) / 2**30


def _from_slurm(name: str) -> list[int]:
    value = os.environ.get(name, "")
    return [int(value)] if value.isdecimal() and int(value) else []


def _read(folder: Path, *names: str) -> list[int]:
    """Read the limits in these files; "max" and -1, which mean none, are passed over."""
    paths = [folder / name for name in names if os.access(folder / name, os.R_OK)]
    return [int(word) for path in paths for word in path.read_text().split() if word.isdecimal()]


def _cgroup_folders() -> Iterator[Path]:
    """Yield this process's cgroups and their parents, any of which may set a limit."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, place = line.split(":", 2)
        own = Path(place.lstrip("/"))
        yield from (CGROUPS / controllers / folder for folder in (own, *own.parents))
