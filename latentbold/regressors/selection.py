"""Select a GLM's trials from the events, and refuse timing that cannot be what was meant."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, listing
from latentbold.regressors.events import Event
from latentbold.regressors.hrf import LENGTH
from latentbold.regressors.missed import missed_rows
from latentbold.regressors.names import modulated
from latentbold.regressors.settings import DesignSpec, EventSection, Rows
from latentbold.tables.columns import as_text, column, numbers, place
from latentbold.tables.selection import select_rows
from latentbold.tables.settings import Where

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class RunTiming:
    """A run's value in the events' `run` column, its length, and its TR in seconds.

    `start_time` is when its first volume counts as taken; by default, half a TR in. `name` is what
    messages call it.
    """

    number: int
    n_volumes: int
    t_r: float
    start_time: float | None = None
    name: str = "A run"


class RunNote(NamedTuple):
    """A decision about a run, and the event that it concerns, if any."""

    text: str
    warn: bool
    event: str | None


class RunNotes(dict[RunNote, list[int]]):
    """Each decision, with the numbers of the runs for which it was made."""

    def add(self, run: RunTiming, text: str, warn: bool = False, event: str | None = None) -> None:
        """Record a decision about a run."""
        self.setdefault(RunNote(text, warn, event), []).append(run.number)


def matches(table: pd.DataFrame, wheres: list[Where]) -> np.ndarray:
    """Mark the rows that meet all of several selections."""
    return np.all([select_rows(table, where) for where in wheres], axis=0)


class EventSelector:
    """Turns a GLM's events, as the plan states them, into the trials of these runs.

    Attributes
    ----------
    events, notes
        The trials of each event, and what was decided on the way.
    gaps
        For each modulator's regressor, the trials on which it is n/a.
    rows
        For each event, the positions of its trials in the table that was given.
    """

    def __init__(self, table: pd.DataFrame, runs: Sequence[RunTiming], glm: DesignSpec) -> None:
        self.runs, self.glm, self.notes = runs, glm, RunNotes()
        self.gaps: Counter[str] = Counter()
        self.rows: dict[str, np.ndarray] = {}
        self._kept = np.flatnonzero(table["run"].isin([run.number for run in runs]))
        self.table = table.iloc[self._kept]
        self.position = {run.number: index for index, run in enumerate(runs)}
        self.ends = np.array([run.n_volumes * run.t_r for run in runs])
        self.taken = np.zeros(len(self.table), bool)
        self.events = [self._event(name, event) for name, event in glm.events.items()]
        self._note_coverage()

    def _event(self, name: str, event: EventSection) -> Event:
        if event.where is None and not event.parts and "trial_type" not in self.table:
            try:
                column(self.table, "trial_type")
            except InputError as error:
                raise InputError(
                    f"{error} The event '{name}' looks for it because it has no `where`. Select "
                    "its rows by another column, or take them all with where = {}."
                ) from None
        parts = [self._part(name, event, rows) for rows in event.selections(name)]
        trials = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        self._refuse_duplicates(name, trials)
        self.rows[name] = self._kept[trials["row"]]
        made = Event(
            name,
            trials["onset"],
            trials["duration"],
            trials["run"],
            {key: trials[f"x{key}"] for key in event.modulator_names()},
            trials["amplitude"],
            event.center,
            self.glm.zscore,
            self.glm.orthogonalize,
        )
        self._note_gaps(made, trials["run"], quiet=event.may_be_absent(name))
        return made

    def _part(self, name: str, event: EventSection, part: Rows) -> Arrays:
        wheres, onset, duration, modulators = part
        chosen = matches(self.table, wheres)
        self.taken |= chosen
        rows = self.table[chosen]

        def values(source: float | str) -> np.ndarray:
            return numbers(rows, source) if isinstance(source, str) else np.full(len(rows), source)

        trials = {
            "row": np.flatnonzero(chosen),
            "run": np.array([self.position[number] for number in rows["run"]], int),
            "onset": values(onset),
            "duration": values(duration),
            "amplitude": values(event.amplitude or 1.0),
        } | {f"x{key}": values(modulators.get(key, np.nan)) for key in event.modulator_names()}
        trials = self._without(trials, np.isnan(trials["amplitude"]), name, "with no amplitude")
        for key, source in (("onset", onset), ("duration", duration)):
            if (gaps := np.isnan(trials[key])).any():
                self._refuse(
                    trials,
                    gaps & ~missed_rows(self.table, chosen)[trials["row"]],
                    f"'{source}' is n/a, so the event '{name}' has no {key} there, and the trial "
                    "was not missed. Fill it in, or leave such rows out with `where`"
                    + (", or give a fixed `duration`." if key == "duration" else "."),
                )
                trials = self._without(trials, gaps, name, f"of missed trials, with no {key},")
        self._refuse_relative(trials, onset)
        return self._check_timing(trials, name, onset, str(duration))

    def _refuse_relative(self, trials: Arrays, onset: str) -> None:
        """Refuse onsets that stay put while their trials move through the run."""
        own = numbers(self.table, "onset")[trials["row"]]
        for run in np.unique(trials["run"]):
            rows = (trials["run"] == run) & ~np.isnan(own)
            if rows.sum() >= 5 and np.ptp(trials["onset"][rows]) < 0.2 * np.ptp(own[rows]):
                self._refuse(
                    trials,
                    rows,
                    f"'{onset}' hardly changes through the run, so it seems to count from the "
                    "start of its trial. Count from the first volume: derive a column with "
                    f'"onset + {onset}" in [columns].',
                )

    def _check_timing(self, trials: Arrays, name: str, onset: str, duration: str) -> Arrays:
        starts, lengths, ends = trials["onset"], trials["duration"], self.ends[trials["run"]]
        self._refuse(trials, lengths < 0, f"'{duration}' is negative. Mend it; 0 makes a stick.")
        late = starts >= ends
        if late.any() and (self.glm.late_events == "error" or np.median(starts / ends) > 10):
            self._refuse(
                trials,
                late,
                f"'{onset}' is {starts[late][0]:g}, but the run ends at {ends[late][0]:g} s. "
                "Onsets are seconds (not milliseconds) from the run's first volume. Check them "
                'and the TR; if the scan was cut short, set late_events = "drop".',
            )
        steps = np.diff(starts)[np.diff(starts) > 0]
        crowded = len(steps) > 1 and np.median(lengths) > max(60, 10 * np.median(steps))
        self._refuse(
            trials,
            (lengths > 1.5 * ends) | (crowded & (lengths > 60)),
            f"the duration ('{duration}') of the event '{name}' is far longer than its run or the "
            "time between its trials allows. Give it in seconds, not milliseconds.",
        )
        unseen = late | (starts + lengths < -LENGTH)
        return self._without(
            trials, unseen, name, "with a response wholly outside the run", warn=True
        )

    def _refuse(self, trials: Arrays, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise InputError(f"{self._place(trials['row'][wrong][0])}: {problem}")

    def _place(self, row: int) -> str:
        return place(self.table, self.table.index[row])

    def _without(
        self,
        trials: Arrays,
        gone: np.ndarray,
        name: str,
        reason: str,
        warn: bool = False,
    ) -> Arrays:
        for run, count in zip(*np.unique(trials["run"][gone], return_counts=True), strict=True):
            text = f"{count} row(s) {reason} were left out of the event '{name}'."
            self.notes.add(self.runs[run], text, warn, name)
        return {key: values[~gone] for key, values in trials.items()}

    def _refuse_duplicates(self, name: str, trials: Arrays) -> None:
        kinds = self.table["trial_type"].to_numpy() if "trial_type" in self.table else None
        seen: dict[tuple[Any, ...], int] = {}
        for row, run, onset in zip(trials["row"], trials["run"], trials["onset"], strict=True):
            key = run, onset, None if kinds is None else str(kinds[row])
            if key in seen:
                raise InputError(
                    f"{self._place(row)}: the event '{name}' already has a trial at {onset:g} s "
                    f"({self._place(seen[key])}), so this would count twice. Remove the duplicate, "
                    "or narrow the event's `where`."
                )
            seen[key] = row

    def _note_gaps(self, event: Event, runs: np.ndarray, quiet: bool) -> None:
        weights = event.weights(self.glm.runs == "concatenate")
        for index, run in enumerate(self.runs):
            own = runs == index
            if not own.any():
                if not quiet:
                    text = f"there is no trial of the event '{event.name}'."
                    self.notes.add(run, text, self.glm.runs == "separate", event.name)
                continue
            for key, values in event.modulators.items():
                about = f"the modulator '{key}' of '{event.name}'"
                gaps = np.isnan(np.asarray(values)[own])
                if not weights[modulated(event.name, key)][own].any():
                    fault = "is n/a on every trial" if gaps.all() else "has no variance"
                    text = f"{about} {fault}, so it has no regressor there."
                    self.notes.add(run, text, True, event.name)
                elif gaps.any():
                    self.gaps[modulated(event.name, key)] += int(gaps.sum())

    def _note_coverage(self) -> None:
        """Tell of kinds of row that no event takes, and of runs that are mostly without events."""
        numbers_of_runs = self.table["run"].to_numpy()
        onsets = np.nan_to_num(numbers(self.table, "onset"))
        for index, run in enumerate(self.runs):
            last = onsets[numbers_of_runs == run.number].max(initial=0)
            if last < 0.55 * self.ends[index] and self.ends[index] - last > 120:
                text = "every onset is in the first half of the run or so. Are they in seconds?"
                self.notes.add(run, text, True)
        if "trial_type" in self.table:
            kinds = as_text(self.table["trial_type"]).fillna("n/a").to_numpy()
            if unused := sorted(set(kinds) - set(kinds[self.taken])):
                for run in self.runs:
                    self.notes.add(run, f"no event takes the trial_type {listing(unused, 10)}.")
