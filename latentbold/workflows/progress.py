"""Progress bars on a terminal, plain lines in a log."""

import logging
import sys
from collections import Counter
from typing import Self

import rich.progress
from rich.console import Console

from latentbold.workflows.nodes import Outcome, Task

log = logging.getLogger("latentbold")


class Progress:
    """Counts finished tasks by phase. It starts no thread, so the run may fork under it."""

    def __init__(self, tasks: list[Task]) -> None:
        self._totals = Counter(task.phase for task in tasks)
        self._done: Counter[str] = Counter()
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
        """Show a bar for each phase that has begun."""
        if self._terminal:
            for task in running:
                self._row(task.phase)
            self._bars.refresh()

    def finish(self, outcome: Outcome) -> None:
        """Count a task as done."""
        if not outcome.ran:
            return
        phase = outcome.task.phase
        self._done[phase] += 1
        self._bars.advance(self._row(phase))
        state = "failed" if outcome.problem else "done" if outcome.changed else "up to date"
        state = "done" if not outcome.problem and not outcome.visited else state
        count = f"[{self._done[phase]}/{self._totals[phase]}]"
        level = logging.DEBUG if self._terminal else logging.INFO
        log.log(level, "%s %s: %s in %.1f s", count, outcome.task, state, outcome.seconds)

    def _row(self, phase: str) -> rich.progress.TaskID:
        if phase not in self._rows:
            self._rows[phase] = self._bars.add_task(phase, total=self._totals[phase])
        return self._rows[phase]
