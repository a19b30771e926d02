"""Select a GLM's trials from the events, and refuse timing that cannot be what was meant."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, listing
from latentbold.dataset import Run
from latentbold.plan.first_level import Glm
from latentbold.regressors import Event
from latentbold.regressors.hrf import LENGTH
from latentbold.regressors.names import modulated
from latentbold.regressors.settings import EventSection
from latentbold.stages.design.sources import MISSED, Sources
from latentbold.tables.columns import TRIAL_KEY, as_text, column, find_column, numbers, place
from latentbold.tables.selection import select_rows

Where = dict[str, Any]
RESPONSES = ("choice", "response_time")


@dataclass
class Notes:
    """Decisions, with whether each is a warning and its runs; and each modulator's count of n/a."""

    runs: dict[tuple[str, bool], list[Run]] = field(default_factory=dict)
    gaps: Counter[str] = field(default_factory=Counter)

    def add(self, run: Run, text: str, warn: bool = False) -> None:
        """Record a decision about a run."""
        self.runs.setdefault((text, warn), []).append(run)


def columns_used(glm: Glm) -> set[str]:
    """Name every column that a GLM's events read."""
    used: set[Any] = set()
    for name, event in glm.events.items():
        for wheres, onset, duration, modulators in event.selections(name):
            used.update(*wheres, [onset, duration, event.amplitude], modulators.values())
    return {name for name in used if isinstance(name, str)}


def matches(table: pd.DataFrame, wheres: list[Where]) -> np.ndarray:
    """Mark the rows that meet all of several selections."""
    return np.all([select_rows(table, where) for where in wheres], axis=0)


class Selector:
    """Turns a GLM's events, as the plan states them, into trials of the runs that remain."""

    def __init__(self, sources: Sources, runs: list[Run], glm: Glm, table: pd.DataFrame) -> None:
        self.runs, self.glm, self.notes = runs, glm, Notes()
        self.table = table[table["run"].isin([run.number for run in runs])]
        self.position = {run.number: index for index, run in enumerate(runs)}
        self.ends = np.array([sources.header(run).n_volumes * run.t_r for run in runs])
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
        parts = [self._part(name, event, *selection) for selection in event.selections(name)]
        trials = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        self._refuse_duplicates(name, trials)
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
        self._note_gaps(made, trials["run"], quiet=is_optional(name, event))
        return made

    def _part(
        self,
        name: str,
        event: EventSection,
        wheres: list[Where],
        onset: str,
        duration: float | str,
        modulators: dict[str, str],
    ) -> dict[str, np.ndarray]:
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
                    gaps & ~self._missed(chosen)[trials["row"]],
                    f"'{source}' is n/a, so the event '{name}' has no {key} there, and the trial "
                    "was not missed. Fill it in, or leave such rows out with `where`"
                    + (", or give a fixed `duration`." if key == "duration" else "."),
                )
                trials = self._without(trials, gaps, name, f"of missed trials, with no {key},")
        self._refuse_relative(trials, onset)
        return self._check_timing(trials, name, onset, str(duration))

    def _refuse_relative(self, trials: dict[str, np.ndarray], onset: str) -> None:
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

    def _check_timing(
        self, trials: dict[str, np.ndarray], name: str, onset: str, duration: str
    ) -> dict[str, np.ndarray]:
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

    def _missed(self, chosen: np.ndarray) -> np.ndarray:
        """Mark missed trials: by a fit, a `missed` column, or else for want of a response."""
        table = self.table
        flags = [numbers(table, key) > 0 for key in (MISSED, "missed") if find_column(table, key)]
        trial = table[TRIAL_KEY].to_numpy()
        own = np.where(trial < 0, -1 - np.arange(len(table)), trial)
        if flags:
            return np.isin(own, own[np.any(flags, axis=0)])
        missed = np.zeros(len(table), bool)
        for key in RESPONSES:
            if find_column(table, key):
                answered = np.isin(own, own[column(table, key).notna().to_numpy()])
                missed |= ~answered & answered[chosen].any()
        return missed

    def _refuse(self, trials: dict[str, np.ndarray], wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise InputError(f"{self._place(trials['row'][wrong][0])}: {problem}")

    def _place(self, row: int) -> str:
        return place(self.table, self.table.index[row])

    def _without(
        self,
        trials: dict[str, np.ndarray],
        gone: np.ndarray,
        name: str,
        reason: str,
        warn: bool = False,
    ) -> dict[str, np.ndarray]:
        for run, count in zip(*np.unique(trials["run"][gone], return_counts=True), strict=True):
            text = f"{count} row(s) {reason} were left out of the event '{name}'."
            self.notes.add(self.runs[run], text, warn)
        return {key: values[~gone] for key, values in trials.items()}

    def _refuse_duplicates(self, name: str, trials: dict[str, np.ndarray]) -> None:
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
                    self.notes.add(run, text, warn=self.glm.runs == "separate")
                continue
            for key, values in event.modulators.items():
                about = f"the modulator '{key}' of '{event.name}'"
                gaps = np.isnan(np.asarray(values)[own])
                if not weights[modulated(event.name, key)][own].any():
                    fault = "is n/a on every trial" if gaps.all() else "has no variance"
                    self.notes.add(run, f"{about} {fault}, so it has no regressor there.", True)
                elif gaps.any():
                    self.notes.gaps[modulated(event.name, key)] += int(gaps.sum())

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


def is_optional(name: str, event: EventSection) -> bool:
    """Tell whether it is no surprise that an event never occurs, as with missed trials."""
    rules = [rule for wheres, *_ in event.selections(name) for w in wheres for rule in w.items()]
    return event.optional or any(
        (key.rpartition(".")[2] == "missed" and value in (True, [True]))
        or value in ({"missing": True}, "n/a")
        for key, value in rules
    )
