"""What a cluster's jobs need, and which participants are still to do."""

import math
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from latentbold.core.errors import for_each
from latentbold.dataset import Dataset
from latentbold.geometry.images import open_image
from latentbold.stages import first_level
from latentbold.stages.analysis import Analysis, Command
from latentbold.store.folder import OutOfDate, Store
from latentbold.workflows.tasks import Task, perform, tasks_of

# Seconds on one processor, about ten times what benchmarks/full_study.py measures, since clusters
# have slower processors and shared disks.
START_MINUTES = 10
PER_MILLION_VALUES = 0.15
PER_MILLION_VALUES_AND_GLM = 0.05
PER_FIT = 10
PER_PAGE = 10
PER_MILLION_VOXELS_AND_PERMUTATION = 0.02
TFCE_FACTOR = 30
BASE_GB = 1.0


@dataclass(frozen=True)
class Need:
    """Memory and time to ask for."""

    mem_gb: float
    minutes: float


@dataclass(frozen=True)
class Needs:
    """The needs of the three jobs."""

    behavior: Need
    participant: Need
    group: Need


def estimate(analysis: Analysis[Dataset], threads: int) -> Needs:
    """Size the jobs from the images' headers."""
    plan, dataset, count = analysis.plan, analysis.source, len(analysis.source.participants)
    participants = analysis.participants
    shapes = for_each(lambda p: [open_image(r.bold).shape for r in dataset.runs(p)], participants)
    values = max(sum(map(math.prod, runs)) for runs in shapes) / 1e6
    voxels = math.prod(shapes[0][0][:3]) / 1e6
    fitting = values * (PER_MILLION_VALUES + PER_MILLION_VALUES_AND_GLM * len(plan.variants))
    behaviour = count * PER_FIT * (1 + len(plan.behavior))
    permutations = sum(
        len(test.tested(plan.t_contrasts))
        * test.permutations
        * (TFCE_FACTOR if test.correction == "tfce" else 1)
        for test in plan.group_tests.values()
    )
    testing = PER_MILLION_VOXELS_AND_PERMUTATION * voxels * permutations * max(1, count / 30)
    memory = max(first_level.memory_gb(analysis, name, threads) for name in participants)
    maps_gb = 10 * 8 * voxels * 1e6 * count / 2**30 / 4  # ten copies of the quarter that is brain
    return Needs(
        Need(BASE_GB * threads + count / 200, START_MINUTES + behaviour / 60),
        Need(BASE_GB / 2 + memory, START_MINUTES + fitting / 60),
        Need((BASE_GB + maps_gb) * threads, START_MINUTES + (testing + PER_PAGE * count) / 60),
    )


def unfinished(analysis: Analysis[Dataset]) -> list[str]:
    """List the participants whose own products are missing or stale, without making any.

    While a behavioural fit is due, that may be anyone; a task that finds nothing to do just ends.
    """
    trial = replace(
        analysis, command=Command.PARTICIPANT, store=Store(analysis.store.root, dry=True)
    )
    tasks, saved = tasks_of(trial), dict[Task, str | None]()

    def is_current(task: Task) -> bool:
        if task not in saved:
            needs = {name: given for name, given in tasks[task].items() if name in task.step.needs}
            saved[task] = None
            if all(isinstance(given, Task) and is_current(given) for given in needs.values()):
                inputs = {name: saved[cast(Task, given)] for name, given in needs.items()}
                with suppress(OutOfDate):
                    outputs = perform(
                        trial, task, inputs, 1, Path(tempfile.mkdtemp(dir=scratch))
                    ).outputs
                    saved[task] = cast(str | None, outputs.get(task.product))
        return saved[task] is not None

    with tempfile.TemporaryDirectory() as scratch:
        due = {task.item for task in tasks if task.step.essential and not is_current(task)}
    return [name for name in analysis.participants if name in due]
