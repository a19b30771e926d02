"""Progress bars on a terminal, plain lines in a log."""

import logging
import sys
from collections import Counter, defaultdict
from typing import Self

import rich.progress
from rich.console import Console

from latentbold.workflows.tasks import RECORDS, Outcome, Task

log = logging.getLogger("latentbold")


class Progress:
    """Counts finished tasks by step. It starts no thread, so the run may fork under it."""

    def __init__(self, tasks: list[Task]) -> None:
        self._totals = Counter(task.step.title for task in tasks)
        self._done: defaultdict[str, list[Outcome]] = defaultdict(list)
        self._rows: dict[str, rich.progress.TaskID] = {}
        self._terminal = sys.stderr.isatty()
        self._bars = rich.progress.Progress(
            rich.progress.SpinnerColumn(finished_text="✓"),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            console=Console(file=sys.stderr),
            auto_refresh=False,
        )

    def __enter__(self) -> Self:
        if self._terminal:
            self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._terminal:
            self._bars.stop()

    def refresh(self, running: list[Task]) -> None:
        """Show a bar for each step that has begun."""
        if self._terminal:
            for task in running:
                self._row(task.step.title)
            self._bars.refresh()

    def finish(self, outcome: Outcome) -> None:
        """Count a task as done."""
        step, title = outcome.task.step, outcome.task.step.title
        self._done[title].append(outcome)
        self._bars.advance(self._row(title))
        done, total = self._done[title], self._totals[title]
        told = done if step.quick and not outcome.problem else [outcome]
        if len(done) < total and told is done:
            return
        reused = all(
            (each.outputs[RECORDS] or step.after_all) and not each.changed for each in told
        )
        state = "up to date" if reused else "done"
        log.log(
            logging.DEBUG if self._terminal else logging.INFO,
            "[%d/%d] %s: %s in %.1f s",
            len(done),
            total,
            title if told is done else outcome.task,
            "failed" if outcome.problem else state,
            sum(each.seconds for each in told),
        )

    def _row(self, title: str) -> rich.progress.TaskID:
        if title not in self._rows:
            self._rows[title] = self._bars.add_task(title, total=self._totals[title])
        return self._rows[title]
