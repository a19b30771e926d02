"""What a cluster's jobs need, and which participants are still to do."""

import math
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import cast

from latentbold.core.errors import for_each
from latentbold.dataset import Dataset
from latentbold.geometry.images import open_image
from latentbold.stages import first_level
from latentbold.stages.analysis import Analysis, Command
from latentbold.store.folder import OutOfDate, Store
from latentbold.store.publish import needs_draft
from latentbold.workflows.tasks import Files, Task, perform, tasks_of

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
    out = analysis.store.out
    store = Store(out, draft=analysis.is_group and needs_draft(out), dry=True)
    trial = replace(analysis, command=Command.PARTICIPANT, store=store)
    tasks = tasks_of(trial)

    @cache
    def product(task: Task) -> Files | None:
        """Return the file of a task's product, or None unless it and all it needs are current."""
        needs = {name: tasks[task][name] for name in task.step.needs if name in tasks[task]}
        inputs = {name: product(cast(Task, given)) for name, given in needs.items()}
        if None in inputs.values():
            return None
        folder = Path(tempfile.mkdtemp(dir=scratch))
        try:
            return perform(trial, task, inputs, 1, folder).outputs.get(task.product)
        except OutOfDate:
            return None

    with tempfile.TemporaryDirectory() as scratch:
        return [
            task.item
            for task in tasks
            if task.step.function is first_level.fit and product(task) is None
        ]
