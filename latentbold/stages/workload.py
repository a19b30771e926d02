"""What a cluster's jobs need, and which participants are still to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from latentbold.core.errors import for_each
from latentbold.dataset.results import OutOfDate
from latentbold.geometry.images import open_image
from latentbold.stages import behavior, design, first_level
from latentbold.stages.analysis import Analysis
from latentbold.stages.design.variants import variants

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


def estimate(analysis: Analysis, participants: list[str], threads: int) -> Needs:
    """Size the jobs from the images' headers."""
    plan, dataset, count = analysis.plan, analysis.dataset, len(analysis.dataset.participants)
    shapes = for_each(lambda p: [open_image(r.bold).shape for r in dataset.runs(p)], participants)
    values = max(sum(map(math.prod, runs)) for runs in shapes) / 1e6
    voxels = math.prod(shapes[0][0][:3]) / 1e6
    fitting = values * (PER_MILLION_VALUES + PER_MILLION_VALUES_AND_GLM * len(variants(plan)))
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


def unfinished(analysis: Analysis, participants: list[str]) -> list[str]:
    """List the participants whose own results are missing or stale, without computing any.

    While a behavioural fit is due, that may be anyone; a task that finds nothing to do just ends.
    """
    trial = replace(analysis)
    trial.results.dry = True

    def is_done(stage: Callable[..., None], *arguments: object) -> bool:
        try:
            stage(trial, *arguments)
        except OutOfDate:
            return False
        return True

    if not is_done(behavior.fit, participants, 1):
        return participants
    stages = (design.build, first_level.fit)
    return [name for name in participants if not all(is_done(stage, name) for stage in stages)]
