"""The Nipype node that calls one stage."""

import importlib
import logging
import pickle
import time
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from nipype import Node, Workflow
from nipype.interfaces.base import (
    DynamicTraitedSpec,
    SimpleInterface,
    TraitedSpec,
    traits,
)
from nipype.interfaces.io import add_traits

from latentbold.core.errors import InputError
from latentbold.stages.analysis import Analysis

log = logging.getLogger("latentbold")
logging.getLogger("nipype.workflow").setLevel(logging.ERROR)  # it prints five lines a node


@dataclass(frozen=True)
class Task:
    """A call to a stage.

    Attributes
    ----------
    stage
        The function, as `module.function` within `latentbold.stages`. It is imported only by the
        process that runs it.
    phase
        What the progress display calls this kind of work.
    subject
        The participant or test that it is for.
    """

    stage: str
    phase: str
    arguments: dict[str, Any] = field(default_factory=dict)
    subject: str = ""

    def __str__(self) -> str:
        return f"{self.phase} ({self.subject})" if self.subject else self.phase


@dataclass
class Outcome:
    """How a task ended. A problem with the input or the disk stops only the tasks after it."""

    task: Task
    ran: bool = False
    problem: Exception | None = None
    visited: set[Path] = field(default_factory=set)
    changed: bool = False
    seconds: float = 0.0


class _Outputs(TraitedSpec):
    outcome = traits.Any()
    succeeded = traits.Bool()


class Stage(SimpleInterface):
    """Runs a task if all those before it succeeded. The stage itself decides what is current."""

    input_spec = DynamicTraitedSpec
    output_spec = _Outputs

    def __init__(self, analysis: bytes, task: Task, predecessors: int, order: int) -> None:
        super().__init__()
        self.analysis = analysis
        self.task = task
        self.order = order
        self.gates = [f"after_{index}" for index in range(predecessors)]
        add_traits(self.inputs, self.gates)

    def _run_interface(self, runtime: Any) -> Any:
        outcome = Outcome(self.task)
        if all(getattr(self.inputs, gate) for gate in self.gates):
            _perform(_restore(self.analysis), outcome)
        self._results.update(outcome=outcome, succeeded=outcome.ran and not outcome.problem)
        return runtime


_restore = lru_cache(maxsize=1)(pickle.loads)  # a worker lists the dataset once for all its tasks


def _perform(analysis: Analysis, outcome: Outcome) -> None:
    module, _, function = outcome.task.stage.partition(".")
    results = analysis.results
    results.visited, results.changed = set(), False
    start = time.perf_counter()
    try:
        stage = getattr(importlib.import_module(f"latentbold.stages.{module}"), function)
        stage(analysis, **outcome.task.arguments)
    except (InputError, OSError, MemoryError) as problem:
        log.debug("%s failed", outcome.task, exc_info=True)
        outcome.problem = problem
    outcome.ran, outcome.seconds = True, time.perf_counter() - start
    outcome.visited, outcome.changed = results.visited, results.changed


class Builder:
    """Adds stages to a Nipype workflow."""

    def __init__(self, analysis: Analysis) -> None:
        self.workflow = Workflow("latentbold")
        self._analysis = pickle.dumps(replace(analysis))
        self._count = 0

    def add(self, task: Task, after: list[Node], threads: int = 1, mem_gb: float = 0.3) -> Node:
        """Add a task that waits for others."""
        self._count += 1
        stage = Stage(self._analysis, task, len(after), self._count)
        name = f"{task.stage.replace('.', '_')}_{self._count:05d}"
        node = Node(stage, name, overwrite=True, n_procs=threads, mem_gb=mem_gb)
        links = zip(after, stage.gates, strict=True)
        if after:
            self.workflow.connect([(first, node, [("succeeded", gate)]) for first, gate in links])
        else:
            self.workflow.add_nodes([node])
        return node
