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
from latentbold.stages.voxelwise import Tested, tests_of
from latentbold.store.folder import OutOfDate, Store
from latentbold.store.names import split_contrast
from latentbold.store.publish import needs_draft
from latentbold.workflows import memory
from latentbold.workflows.tasks import Files, Task, perform, tasks_of

# Seconds on one processor, about ten times what benchmarks/full_study.py measures, since clusters
# have slower processors and shared disks.
START_MINUTES = 10
PER_MILLION_VALUES = 0.15
PER_MILLION_VALUES_AND_GLM = 0.05
PER_BILLION_VALUES_AND_REGRESSOR = 3
PER_BILLION_VOLUMES_AND_REGRESSOR_SQUARED = 60  # a third of it to build the design
PER_BILLION_VOXELS_AND_ESTIMATE_CUBED = 1
PER_FIT = 10
PER_PAGE = 10
PER_MILLION_VOXELS_AND_MAP = 0.25  # and regressor: to read the maps, and weight them
PER_MILLION_VOXELS_AND_PERMUTATION = 0.02
TFCE_FACTOR = 30
BASE_GB = 0.7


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
    """Size the jobs from the images' headers and the plan."""
    plan, participants = analysis.plan, analysis.participants
    count = len(analysis.source.participants)
    volumes = max(for_each(lambda who: sum(memory.volumes_of(analysis, who)), participants))
    grid = math.prod(open_image(analysis.source.runs(participants[0])[0].bold).shape[:3])
    brain, designing = memory.voxels_of(analysis), 0.0
    fitting = PER_MILLION_VALUES * grid * volumes / 1e6
    for glm in (plan.glm[variant.glm] for variant in plan.variants):
        width, pooled = len(glm.regressors()), memory.pooled_estimates(glm)
        solving = PER_BILLION_VOLUMES_AND_REGRESSOR_SQUARED * volumes * width**2 / 1e9
        designing += solving / 3
        fitting += solving + PER_MILLION_VALUES_AND_GLM * grid * volumes / 1e6
        fitting += PER_BILLION_VALUES_AND_REGRESSOR * brain * volumes * width / 1e9
        fitting += PER_BILLION_VOXELS_AND_ESTIMATE_CUBED * brain * pooled**3 / 1e9
    behaviour = count * (PER_FIT * (1 + len(plan.behavior)) + designing)
    testing = sum(_test_seconds(analysis, tested, grid / 1e6) for tested in tests_of(analysis))
    designs = max(memory.designs(analysis, who, 1) for who in participants)
    maps = max(memory.first_level(analysis, who, threads) for who in participants)
    tests = memory.largest_test(analysis, None, 1) * threads
    if plan.model_selection:
        tests = max(tests, memory.model_selection(analysis, None, threads))
    return Needs(
        Need((BASE_GB + designs) * threads + count / 200, START_MINUTES + behaviour / 60),
        Need(BASE_GB + maps, START_MINUTES + fitting / 60),
        Need(BASE_GB * threads + tests, START_MINUTES + (testing + PER_PAGE * count) / 60),
    )


def _test_seconds(analysis: Analysis[Dataset], tested: Tested, million_voxels: float) -> float:
    """A test is repeated at each value of a sweep."""
    plan = analysis.plan
    test = plan.group_tests[tested.name]
    size, regressors = (
        memory.sample_size(analysis, test.studies),
        len(test.covariates or test.design),
    )
    permutations = test.permutations * (TFCE_FACTOR if test.correction == "tfce" else 1)
    seconds = PER_MILLION_VOXELS_AND_PERMUTATION * permutations * max(1, size / 30)
    seconds += PER_MILLION_VOXELS_AND_MAP * size * (2 if test.paired else 1)
    glms = {split_contrast(plan, each)[0] for each in test.paired or [tested.contrast]}
    repeats = 1 + sum(bool(each.parameter) and each.glm in glms for each in plan.variants)
    return seconds * million_voxels * (1 + regressors) * repeats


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
