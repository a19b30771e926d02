"""What else could explain a modulator's effect, and the regressors that control for it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentbold.regressors.building import Design
from latentbold.regressors.events import Event
from latentbold.regressors.response_times import response_time_column, seconds
from latentbold.stats.controls import ADDED, CONSTANT, IN_GLM, MISSING
from latentbold.tables.columns import TRIAL_KEY, numbers
from latentbold.tables.syntax import fold

_ADDED = "rival "  # starts the names of added regressors


class Correlation(NamedTuple):
    """How a modulator correlates with a rival over its event's trials, both centred as it is."""

    event: str
    modulator: str
    rival: str
    r: float


class Control(NamedTuple):
    """A rival, the contrasts that are tested against it, and each run's regressors for it.

    Those replace any of the design's that have their names. There are none unless the `state` is
    `ADDED`. A rival is `automatic` unless only the plan names it.
    """

    rival: str
    contrasts: list[str]
    automatic: bool
    state: str
    regressors: list[pd.DataFrame]


class Rivals:
    """The rivals of one participant's modulators.

    Parameters
    ----------
    sources
        Gives, spelt for comparison, a column's own name and those that it is derived from.
    inputs
        For each latent, spelt likewise, the model's inputs that it is computed from: by the name of
        their column, a value for each row of the design's table.
    """

    def __init__(
        self,
        design: Design,
        sources: Callable[[str], set[str]],
        inputs: Mapping[str, Mapping[str, np.ndarray]],
    ) -> None:
        self.design, self.sources, self.inputs = design, sources, inputs
        self.events = {event.name: event for event in design.events}
        self.time = response_time_column(design.table)
        self.values = {name: own for each in inputs.values() for name, own in each.items()}
        if self.time:
            self.values.setdefault(self.time, self._by_trial(seconds(design.table, self.time)))

    def correlations(self, named: Mapping[str, Sequence[str]]) -> Iterator[Correlation]:
        """Correlate each modulator with its rivals. `named` has, by contrast, the plan's own."""
        modulators = {contrast: self.design.spec.modulators_in(contrast) for contrast in named}
        for name, event in self.events.items():
            for key in event.modulators:
                own = [r for c in named if (name, key) in modulators[c] for r in named[c]]
                for rival in self._rivals([(name, key)], own):
                    if self._varies(name, rival):
                        r = _correlation(event, key, self._at(name, rival), self.design.concatenate)
                        yield Correlation(name, key, rival, r)

    def controls(self, named: Mapping[str, Sequence[str]]) -> list[Control]:
        """Make the controls of these contrasts. Those that need the same regressors share one."""
        shared: dict[tuple[str, tuple[str, ...], bool], list[str]] = {}
        for contrast, own in named.items():
            modulators = self.design.spec.modulators_in(contrast)
            for rival in self._rivals(modulators, own):
                events = () if rival == self.time else tuple(dict(modulators))
                automatic = rival in self._rivals(modulators, ())
                shared.setdefault((rival, events, automatic), []).append(contrast)
        return [
            Control(rival, contrasts, automatic, *self._add(rival, events, automatic))
            for (rival, events, automatic), contrasts in shared.items()
        ]

    def _add(
        self, rival: str, events: Sequence[str], automatic: bool
    ) -> tuple[str, list[pd.DataFrame]]:
        """Say what becomes of a rival in this design, and give any regressors for it."""
        if rival != self.time:
            if not all(self._is_known(name, rival) for name in events):
                return MISSING, []
            over_runs = self.design.concatenate and not automatic
            if not any(self._varies(name, rival, over_runs) for name in events):
                return CONSTANT, []
        added = self._time_on_task() if rival == self.time else self._beside(events, rival)
        return (ADDED, self.design.convolved(added)) if added else (IN_GLM, [])

    def _rivals(self, modulators: Sequence[tuple[str, str]], named: Sequence[str]) -> list[str]:
        behind = {n for each in modulators for c in self._columns(*each) for n in self.sources(c)}
        found = [name for latent, own in self.inputs.items() if latent in behind for name in own]
        if self.time and modulators and fold(self.time) not in behind:
            found.append(self.time)
        for name in named:
            known = next((key for key in self.values if fold(key) == fold(name)), name)
            if known not in self.values:
                self.values[known] = self._by_trial(numbers(self.design.table, name))
            found.append(known)
        return list(dict.fromkeys(found))

    def _columns(self, event: str, modulator: str | None = None) -> list[str]:
        """List the columns that feed one of an event's modulators, or all of them."""
        parts = self.design.spec.events[event].selections(event)
        return [
            c for part in parts for key, c in part.modulators.items() if modulator in (key, None)
        ]

    def _by_trial(self, values: np.ndarray) -> np.ndarray:
        """Give a row without a value that of another row of its trial."""
        trials = self.design.table[TRIAL_KEY].to_numpy()
        first = pd.Series(values).groupby(trials).transform("first").to_numpy()
        return np.where(np.isnan(values) & (trials >= 0), first, values)

    def _at(self, event: str, rival: str) -> np.ndarray:
        return self.values[rival][self.design.rows[event]]

    def _is_known(self, event: str, rival: str) -> bool:
        """Tell whether a rival has values on at least half of the trials that a modulator has."""
        own = [~np.isnan(np.asarray(v, float)) for v in self.events[event].modulators.values()]
        known = ~np.isnan(self._at(event, rival))
        return any(2 * (known & trials).sum() >= trials.sum() for trials in own)

    def _varies(self, event: str, rival: str, over_runs: bool = False) -> bool:
        probe = replace(self.events[event], modulators={rival: self._at(event, rival)})
        return bool(np.nan_to_num(probe.deviations(rival, over_runs)).any())

    def _beside(self, events: Sequence[str], rival: str) -> list[Event]:
        """Make the rival a modulator of these events, on equal terms with their own."""
        added = []
        for name in events:
            event = self.events[name]
            if fold(rival) not in map(fold, self._columns(name)):
                added.append(_modulator(name, event, self._at(name, rival)))
            elif event.orthogonalize:  # it is there, but the first modulator takes what they share
                added.append(replace(event, orthogonalize=False))
        return added

    def _time_on_task(self) -> list[Event]:
        """Model activity that lasts as long as the response takes (Mumford et al., 2024).

        The events do not say on which screen a response is made. So each onset that could be it
        gets both a boxcar of that length and a stick of that height, unless the GLM uses the
        response times at that very onset.
        """
        name, specs = str(self.time), self.design.spec.events
        having = [key for key in self.events if fold(name) in map(fold, self._columns(key))]
        added, screens = self._beside(having, name), self._timed_screens()
        covered = {
            s for k, e in self.events.items() if self._is_timed(k) for s in _starts(e.timing())
        }
        for key, event in self.events.items():
            times = self._at(key, name)
            screen = event.timing().assign(duration=times).dropna()
            moved = any(part.onset != "onset" for part in specs[key].selections(key))
            if (event.modulators or moved) and not _starts(screen) <= covered:
                added.append(_modulator(key, event, times))
                screens.append(screen)
        for number, screen in enumerate(screens):
            if not _starts(screen) <= covered:
                covered |= _starts(screen)
                onsets, times, runs = (screen[k].to_numpy() for k in ("onset", "duration", "run"))
                added.append(_modulator(f"screen {number}", Event("", onsets, 0, runs), times))
                added.append(Event(f"{_ADDED}time {number}", onsets, times, runs))
        return added

    def _is_timed(self, event: str) -> bool:
        """Tell whether an event's duration, height or a modulator is made from response times."""
        spec = self.design.spec.events[event]
        used = [
            spec.amplitude,
            *(p.duration for p in spec.selections(event)),
            *self._columns(event),
        ]
        return any(isinstance(c, str) and fold(str(self.time)) in self.sources(c) for c in used)

    def _timed_screens(self) -> list[pd.DataFrame]:
        """Gather each trial's first row that has a response time, then its second, and so on."""
        table, runs = self.design.table, self.design.runs
        rows = pd.DataFrame(
            {
                "run": table["run"].map({run.number: at for at, run in enumerate(runs)}).to_numpy(),
                "onset": numbers(table, "onset"),
                "duration": seconds(table, str(self.time)),
                "trial": table[TRIAL_KEY].to_numpy(),
            }
        ).dropna()
        order = rows.groupby("trial").cumcount().where(rows["trial"] >= 0, 0)
        return [screen.astype({"run": int}) for _, screen in rows.groupby(order)]


def _starts(timing: pd.DataFrame) -> set[tuple[int, float]]:
    return set(zip(timing["run"], timing["onset"], strict=True))


def _modulator(name: str, like: Event, values: np.ndarray) -> Event:
    """Make an event that has only a modulator's regressor, since its own height is 0."""
    timing = like.onsets, like.durations, like.runs
    return Event(f"{_ADDED}{name}", *timing, {"rival": values}, amplitudes=0.0)


def _correlation(event: Event, modulator: str, rival: np.ndarray, concatenate: bool) -> float:
    own = np.asarray(event.modulators[modulator], float)
    missing = np.isnan(own) | np.isnan(rival)
    pair = {"a": np.where(missing, np.nan, own), "b": np.where(missing, np.nan, rival)}
    a, b = (np.nan_to_num(replace(event, modulators=pair).deviations(k, concatenate)) for k in pair)
    return float(a @ b / np.sqrt((a @ a) * (b @ b))) if a.any() and b.any() else np.nan
