"""Build and check one participant's design from their events and the lengths of their runs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentbold.core import limits
from latentbold.core.errors import InputError, listing
from latentbold.core.validation import validate
from latentbold.regressors import absences
from latentbold.regressors.collinearity import variance_inflation
from latentbold.regressors.confounds import nuisance_regressors
from latentbold.regressors.design import concatenated, design_matrix, frame_times, task_regressors
from latentbold.regressors.events import Event, spread
from latentbold.regressors.names import modulated
from latentbold.regressors.response_times import clock_times
from latentbold.regressors.selection import EventSelector, RunTiming, matches
from latentbold.regressors.settings import DesignSpec
from latentbold.stats.estimability import FEWEST_DOF, Estimability, Pooling
from latentbold.tables.columns import TRIAL_KEY, column


class Vif(NamedTuple):
    """A row of `variance_inflation`, for one run or, where `run` is None, for all together."""

    run: int | None
    kind: str
    name: str
    vif: float
    efficiency: float
    culprits: str


def build_design(
    events: pd.DataFrame,
    runs: Sequence[RunTiming],
    glm: Mapping[str, Any],
    confounds: Sequence[pd.DataFrame] | None = None,
) -> "Design":
    """Build a design as a plan would, with no image.

    Parameters
    ----------
    events
        The rows of all runs, with any modulators, and with `run` unless there is only one.
    glm
        The keys of a plan's `[glm.*]` that shape a design, such as `events`, `contrasts` and `hrf`.
    confounds
        For each run, fMRIPrep's table.
    """
    spec = validate(DesignSpec, dict(glm), "glm")
    defaults: dict[str, Any] = {TRIAL_KEY: np.arange(len(events))}
    defaults["run"] = runs[0].number if len(runs) == 1 else column(events, "run")
    events = events.assign(**{key: value for key, value in defaults.items() if key not in events})
    tables = confounds or [pd.DataFrame(index=range(run.n_volumes)) for run in runs]
    if [len(table) for table in tables] != [run.n_volumes for run in runs]:
        raise InputError("confounds needs one table for each run, with a row for each volume.")
    design = Design(events, runs, spec, tables)
    absences.refuse_universal("design", [design.absences()], lambda _: False)
    return design


class Design:
    """One participant's design, whose contrasts are known to be estimable.

    Attributes
    ----------
    matrices, task, contrasts
        A matrix for each run, the task regressors, and the weights: what `glm.Model` takes.
    lacking
        The optional contrasts that cannot be made, each with the reason.
    run_notes
        The decisions that were made about runs.
    table, events, rows
        The rows that it was built from, each event's trials, and their positions in those rows.
    """

    def __init__(
        self,
        events: pd.DataFrame,
        runs: Sequence[RunTiming],
        spec: DesignSpec,
        confounds: Sequence[pd.DataFrame],
    ) -> None:
        self.runs, self.spec, self.table = runs, spec, events
        self.concatenate = spec.runs == "concatenate"
        self._available, self._unmatched = list(confounds[0].columns), set(spec.confounds)
        selected = EventSelector(events, runs, spec)
        self.events, self.run_notes, self._gaps = selected.events, selected.notes, selected.gaps
        self.rows, tasks = selected.rows, self.convolved(self.events)
        self.matrices = [
            design_matrix(task, self._nuisance(run, table))
            for task, run, table in zip(tasks, runs, confounds, strict=True)
        ]
        self.task = [name for name in spec.regressors() if any(name in task for task in tasks)]
        columns = dict.fromkeys(name for matrix in self.matrices for name in matrix.columns)
        self.contrasts, self.lacking = spec.contrast_weights(list(columns)), dict[str, str]()
        for name in spec.optional_contrasts:
            if absent := [key for row in self.contrasts[name] for key in row if key not in columns]:
                del self.contrasts[name]
                self.lacking[name] = self._why_absent(absent[0])
        self._poolings = self._plan_contrasts()
        clocks = clock_times(events) if spec.modulator_regressors() else []
        for index, run in enumerate(runs):
            for name in clocks:
                text = f"'{name}' rises with the onsets, so it is not taken for a response time."
                self.run_notes.add(run, text)
            unused = [key for p in self._poolings if index not in p.shares for key in p.contrasts]
            if unused:
                self.run_notes.add(run, f"adds nothing to the contrast(s) {listing(unused)}.", True)

    def convolved(self, events: Sequence[Event]) -> list[pd.DataFrame]:
        """Give each run's regressors for these events, under this design's options."""
        times = [frame_times(run.n_volumes, run.t_r, run.start_time) for run in self.runs]
        return task_regressors(events, times, self.spec.hrf, self.spec.fir_delays, self.concatenate)

    @property
    def is_stacked(self) -> bool:
        """Whether several runs share their task regressors."""
        return self.concatenate and len(self.runs) > 1

    @cached_property
    def stacked(self) -> pd.DataFrame:
        """All runs as one matrix, in which they share the task regressors."""
        return concatenated(self.matrices, self.task, [f"run{run.number}" for run in self.runs])

    def vifs(self) -> list[Vif]:
        """Measure collinearity in each run, or over all runs for what is estimated across them."""
        tables: dict[int | None, pd.DataFrame] = {}
        if not self.is_stacked:
            for run, matrix in zip(self.runs, self.matrices, strict=True):
                tables[run.number] = variance_inflation(matrix, self.task, self.contrasts)
        across = [name for p in self._poolings if p.how != "runs" for name in p.contrasts]
        if len(self.runs) > 1 and (self.is_stacked or across):
            tables[None] = variance_inflation(
                self.stacked,
                self.task if self.is_stacked else [],
                {name: self.contrasts[name] for name in across},
                [len(matrix) for matrix in self.matrices],
            )
        return [
            Vif(run, *row) for run, table in tables.items() for row in table.to_numpy().tolist()
        ]

    def modulator_sd(self, contrast: str) -> float | None:
        """Give the SD of the one modulator that a contrast is about, in its own units."""
        rows = self.contrasts[contrast]
        owners = {modulated(e.name, key): (e, key) for e in self.events for key in e.modulators}
        used = [owners[name] for name in rows[0] if name in owners]
        if len(rows) > 1 or len(used) < len(rows[0]) or len({key for _, key in used}) > 1:
            return None
        return spread(np.concatenate([e.deviations(key, self.concatenate) for e, key in used]))

    def absences(self) -> list[absences.Absence]:
        """List the selections and confound patterns that matched nothing."""
        patterns = [absences.absent_confound(p, self._available) for p in sorted(self._unmatched)]
        return absences.absent_rows(self.spec, self.table) + patterns

    def notes(self) -> Iterator[str]:
        """Yield the decisions that are about the whole design."""
        if self._gaps:
            counts = listing(f"{name} ({count} n/a)" for name, count in self._gaps.items())
            yield f"trials with n/a keep their event and add nothing to {counts}."
        if across := [key for p in self._poolings if p.how == "regressors" for key in p.contrasts]:
            yield (
                f"no run alone can estimate {listing(across)}, so the regressors were each "
                "combined over runs and then contrasted."
            )
        if self.spec.orthogonalize:
            for event in self.events:
                names = [event.name, *(modulated(event.name, key) for key in event.modulators)]
                for index, name in enumerate(names[1:], start=1):
                    yield f"{name} was orthogonalised against {listing(names[:index])}."

    def _nuisance(self, run: RunTiming, table: pd.DataFrame) -> pd.DataFrame:
        spec = self.spec
        found = nuisance_regressors(
            table, run.t_r, spec.confounds, spec.high_pass_seconds, spec.censor_fd
        )
        self._unmatched -= set(found.matched)
        for text in found.notes:
            self.run_notes.add(run, text)
        if found.columns.shape[1] > limits.REGRESSORS:
            raise InputError(
                f"{run.name} has over {limits.REGRESSORS:,} nuisance columns, the limit."
            )
        return found.columns

    def _plan_contrasts(self) -> list[Pooling]:
        space = Estimability(self.matrices, self.task if self.concatenate else ())
        for run, own, matrix in zip(self.runs, space.runs, self.matrices, strict=True):
            if own.dof < FEWEST_DOF:
                raise InputError(
                    f"{run.name} has {len(matrix)} volumes for {matrix.shape[1]} regressors, which "
                    "leaves too few to estimate the noise. Use fewer confounds or censor less, "
                    "or leave the run out with [exclusions] or data.exclude."
                )
        for contrast, rows in self.contrasts.items():
            if absent := [key for row in rows for key in row if key not in space.scale]:
                raise InputError(
                    f"the contrast '{contrast}' needs '{absent[0]}', which no run has: "
                    f"{self._why_absent(absent[0])} Change the contrast, list it under the GLM's "
                    "optional_contrasts, or add the participant to data.exclude."
                )
        return space.plan(self.contrasts)

    def _why_absent(self, regressor: str) -> str:
        name = max((key for key in self.spec.events if regressor.startswith(key)), key=len)
        selections = [rows.wheres for rows in self.spec.events[name].selections(name)]
        if not any(matches(self.table, wheres).any() for wheres in selections):
            return absences.no_row(self.table, selections[0])
        told = [note.text for note in self.run_notes if note.event == name]
        return " ".join(told) or "its trials leave no trace within the runs."
