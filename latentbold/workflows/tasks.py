"""The steps of one analysis, each for its items, and how one of those tasks is performed."""

import json
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from latentbold.core.errors import InputError
from latentbold.core.processes import one_blas_thread
from latentbold.stages.analysis import Analysis
from latentbold.stages.table import STEPS, Step, steps_of
from latentbold.store.pages import Published
from latentbold.store.products import Product

log = logging.getLogger("latentbold")
RECORDS = "records"
Files = str | list[str]


@dataclass(frozen=True)
class Task:
    """A step, by its row in the table, for one of its items if it has any."""

    row: int
    item: Any = None

    @property
    def step(self) -> Step:
        """The row itself."""
        return STEPS[self.row]

    @property
    def product(self) -> str:
        """The name of the output that holds the saved product, such as `participant_designs`."""
        return to_snake(self.step.makes.__name__)

    @property
    def files(self) -> list[str]:
        """The product's files that are outputs too, and that the workflow's `outputnode` offers."""
        return list(Published.model_fields) if self.step.makes is Published else []

    def __str__(self) -> str:
        return self.step.title if self.item is None else f"{self.step.title} ({self.item})"


@dataclass
class Outcome:
    """How a task ended. A problem with the input or the disk stops only the tasks after it."""

    task: Task
    outputs: dict[str, Files] = field(default_factory=dict)
    problem: Exception | None = None
    changed: bool = False
    seconds: float = 0.0


def tasks_of(analysis: Analysis[Any]) -> dict[Task, dict[str, Task | list[Task]]]:
    """List the tasks in order, each with the tasks that it waits for, by the name of its input."""
    tasks: dict[Task, dict[str, Task | list[Task]]] = {}
    makers: dict[type[Product], dict[Any, Task]] = {}
    for step in steps_of(analysis):
        waits = {**step.needs, **{f"after_{to_snake(kind.__name__)}": kind for kind in step.after}}
        row, items = STEPS.index(step), step.each(analysis) if step.each else [None]
        for item in items:
            inputs: dict[str, Task | list[Task]] = {}
            for name, kind in waits.items():
                if made := makers.get(kind):  # this item's own, or the only one, or all of them
                    inputs[name] = made.get(item) or made.get(None) or list(made.values())
            if step.after_all:
                inputs[RECORDS] = list(tasks)
            tasks[Task(row, item)] = inputs
        makers[step.makes] = {item: Task(row, item) for item in items}
    return tasks


def perform(
    analysis: Analysis[Any], task: Task, inputs: Mapping[str, Any], threads: int, folder: Path
) -> Outcome:
    """Load the products that a task needs from `inputs`, call its step, and save its product."""
    step, store, start = task.step, analysis.store, time.perf_counter()
    outcome = Outcome(task)
    store.begin(threads)
    given = {visit for visits in inputs.get(RECORDS, []) for visit in visits}
    for slot, digest in map(str.split, given):
        store.visited[slot].add(digest)
    try:
        needs = {
            name: _load(kind, inputs.get(name), store.root) for name, kind in step.needs.items()
        }
        with one_blas_thread():
            product = step.function(analysis, *([task.item] if step.each else []), **needs)
        saved = folder / f"{task.product}.json"
        saved.write_text(json.dumps(product.saved(store.root)))
        outcome.outputs[task.product] = str(saved)
        for name in task.files:
            if (files := getattr(product, name)) is not None:
                outcome.outputs[name] = (
                    list(map(str, files)) if isinstance(files, list) else str(files)
                )
    except (InputError, OSError, MemoryError) as problem:
        log.debug("%s failed", task, exc_info=True)
        outcome.problem = problem
    visits = {f"{slot} {digest}" for slot, digests in store.visited.items() for digest in digests}
    outcome.outputs[RECORDS] = sorted(visits - given)
    outcome.changed, outcome.seconds = store.changed, time.perf_counter() - start
    store.begin()
    return outcome


def _load(kind: type[Product], files: Files | None, root: Path) -> Any:
    if isinstance(files, list):
        return [_load(kind, file, root) for file in files]
    return files and _parse(kind, Path(files).read_text(), root)


@lru_cache(maxsize=8)
def _parse(kind: type[Product], text: str, root: Path) -> Product:
    """Each participant's task is given the fits of the whole study, so they are parsed once."""
    return kind.load(json.loads(text), root)
