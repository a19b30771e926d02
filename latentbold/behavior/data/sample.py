"""Participants' trials, encoded for a compiled model."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numba.core.errors import NumbaError

from latentbold.behavior.data.coding import Coding, survey
from latentbold.behavior.data.encoding import encode
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.space import Space
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.modeling import densities, diagnosis, kernels
from latentbold.behavior.modeling.compiler import compiled
from latentbold.behavior.modeling.layout import layout_of
from latentbold.core.errors import InputError, unknown


def as_words(records: np.ndarray) -> np.ndarray:
    """View records as rows of 8-byte words, which is how the kernels take every model's."""
    return records.view(np.int64).reshape(*records.shape, -1)


class Sample:
    """The trials of some participants, end to end and in the order of their labels.

    Attributes
    ----------
    records
        One record a trial, as the step sees it.
    spans
        Each participant's first record and number of records.
    """

    def __init__(
        self, trials: Mapping[str, Trials], settings: Setup, coding: Coding | None = None
    ) -> None:
        self.trials = dict(sorted(trials.items()))
        self.participants = list(self.trials)
        self.position = {name: index for index, name in enumerate(self.participants)}
        self.settings, self.model = settings, settings.model
        self.coding = coding or survey(list(self.trials.values()), settings)
        self.space = Space(settings, self.coding)
        self.layout = layout_of(self.model, len(self.coding.options))
        counts = np.array([len(one) for one in self.trials.values()])
        self.spans = np.stack([counts.cumsum() - counts, counts], axis=1)
        self.records = np.zeros(counts.sum(), self.layout.trial)
        for participant, one in self.trials.items():
            encode(one, self.coding, self.of(participant))

    @property
    def words(self) -> np.ndarray:
        """The records, as the kernels take them."""
        return as_words(self.records)

    @cached_property
    def loop(self) -> Any:
        """The compiled model."""
        try:
            return compiled(self.model, len(self.coding.options))
        except (NumbaError, NotImplementedError, LookupError, TypeError, ValueError) as error:
            first = self.of(self.participants[0])
            diagnosis.replay(self.model, self.layout, first, self.space.table(self.typical()))
            raise diagnosis.not_compiled(self.model, error) from error

    @property
    def infers_payoffs(self) -> bool:
        """Whether simulations must infer what the options that were not chosen would have paid."""
        outcome, scored = (
            self.model.inputs.get("outcome"),
            self.records[self.records["_scored"] > 0],
        )
        is_shown = "forgone" in self.model.inputs and self.made(scored, "forgone").all()
        follows = outcome is not None and outcome.causes == ("choice",)
        return follows and not self.settings.payoffs and not is_shown

    def of(self, participant: str) -> np.ndarray:
        """Return a view of one participant's records."""
        first, count = self.spans[self.position[participant]]
        return self.records[first : first + count]

    def scratch(self) -> tuple[np.ndarray, np.ndarray]:
        """Make room for a state and one trial's latents."""
        return np.zeros(self.layout.state.itemsize // 8), np.zeros(self.layout.out.itemsize // 8)

    def trace(self, records: np.ndarray, values: Mapping[str, float]) -> tuple[float, np.ndarray]:
        """Run trials at some parameter values; return the NLL and one record of latents a trial."""
        table, out = (
            self.space.table(values),
            np.full((len(records), self.layout.out.itemsize // 8), np.nan),
        )
        out[:, 1] = 1.0  # wanted
        nll = kernels.trace(self.loop, table, as_words(records), self.scratch()[0], out)
        if nll == -math.inf:
            diagnosis.replay(self.model, self.layout, records, table)
            raise InputError(f"{self.model.origin}: {self.model.name} failed with {dict(values)}.")
        return nll, out.view(self.layout.out)[:, 0]

    def latents(
        self,
        participant: str,
        values: Mapping[str, float],
        overrides: Mapping[str, float] | None = None,
    ) -> pd.DataFrame:
        """Return a participant's latents and `missed`, a row a trial, at `values` or overrides."""
        known = {name: name for name in self.model.parameters} | self.space.free
        for name, value in (overrides or {}).items():
            if name not in known:
                raise unknown("parameter", name, known, self.settings.label)
            self.settings.check_value(known[name], value)
        values = {**values, **(overrides or {})}
        out = self.checked(participant, values)
        columns = {name: out[name] for name in (*self.model.latents, self.model.returned)}
        if self.model.continuous and self.model.choices:
            columns["p_choice"] = self.chances(self.of(participant), values)
        return pd.DataFrame({**columns, "missed": self.trials[participant].missed})

    def chances(self, records: np.ndarray, values: Mapping[str, float]) -> np.ndarray:
        """Return the probability of each scored trial's choice, whatever its time and ratings."""
        if not self.model.continuous:
            return self.trace(records, values)[1]["p_choice"]
        return np.minimum(self.mass(records, records, values, "choice"), 1.0)

    def word(self, role: str) -> int:
        """Return an input's place in a trial's row of words."""
        fields: Any = self.layout.trial.fields
        return int(fields[role][1] // 8)

    def made(self, records: np.ndarray, role: str) -> np.ndarray:
        """Mark the records that have a value of an input."""
        return records[role] >= 0 if role in self.coding.levels else ~np.isnan(records[role])

    def grid(self, role: str) -> np.ndarray:
        """Return the values at which the density of a time or a rating is first looked at."""
        if role in self.model.times.values():
            return densities.TIMES
        return densities.grid_for(self.records[role][self.made(self.records, role)])

    def replaced(self, records: np.ndarray) -> "Sample":
        """Return the same participants with other records, such as simulated ones."""
        other = copy.copy(self)
        other.records = records
        return other

    def recoded(self, coding: Coding) -> "Sample":
        """Return the same trials under a coding that differs only in its `starts`."""
        other = copy.copy(self)
        other.coding, other.space = coding, Space(self.settings, coding)
        return other

    def subset(self, participants: Sequence[str]) -> "Sample":
        """Return some of the participants, with the coding of all."""
        return Sample(
            {name: self.trials[name] for name in participants}, self.settings, self.coding
        )

    def is_scored(self, records: np.ndarray, role: str) -> np.ndarray:
        """Mark the records on which a response adds to the likelihood."""
        is_free = role != "choice" or records["offered"].sum(axis=1) > 1
        return (records["_scored"] > 0) & self.made(records, role) & is_free

    def mass(
        self, records: np.ndarray, probes: np.ndarray, values: Mapping[str, float], role: str
    ) -> np.ndarray:
        """Find the probability of each probe's response, given the trial's earlier ones.

        It is integrated over the choice's time, or over the rating. `records` are the history.
        """
        model, position = self.model, self.model.responses.index(role)
        if not model.continuous:
            return self.trace(self._without(probes, position + 1, last=True), values)[1]["p_choice"]
        table, scratch = self.space.table(values), self.scratch()
        pieces, stack = densities.room(1)

        def integrated(tried: np.ndarray, number: str | None, masses: np.ndarray) -> np.ndarray:
            word, grid = (self.word(number), self.grid(number)) if number else (-1, densities.TIMES)
            rows, work = (as_words(records), as_words(tried)), np.zeros((3, max(map(len, scratch))))
            room = work, pieces[0], stack
            densities.integrate(self.loop, table, *rows, word, grid, number != role, *room, masses)
            return masses

        base = np.where(self.is_scored(records, role), 0.0, np.nan)
        if position:
            earlier = np.any([self.made(records, r) for r in model.responses[:position]], axis=0)
            given = integrated(
                self._without(probes, position), None, np.where(earlier, base, np.nan)
            )
            base += np.log(np.maximum(given, 1e-300), where=earlier, out=np.zeros(len(base)))
        number = model.times.get(role) if role in model.choices else role
        return integrated(self._without(probes, position + 1), number, base)

    def _without(self, records: np.ndarray, first: int, last: bool = False) -> np.ndarray:
        """Copy records without their responses from the `first` on; or only the `last` record."""
        copied, rows = records.copy(), slice(-1 if last else None, None)
        for role in self.model.responses[first:]:
            copied[role][rows] = -1 if role in self.model.choices else np.nan
            if role in self.model.times:
                copied[self.model.times[role]][rows] = np.nan
        return copied

    def checked(self, participant: str, values: Mapping[str, float]) -> np.ndarray:
        """Trace a participant's trials, and refuse a step that returns no probability."""
        records, trials, model = self.of(participant), self.trials[participant], self.model
        out = self.trace(records, values)[1]
        found = out[model.returned]
        valid = found < math.inf if model.continuous else (found >= 0) & (found <= 1 + 1e-9)
        if (wrong := (records["_scored"] > 0) & ~valid).any():
            raise InputError(
                f"{model.origin}: {model.name} returns {found[wrong][0]}, which is no "
                f"{'log density' if model.continuous else 'probability'}, at "
                f"{trials.rows.place(trials.rows.first[wrong.argmax()])}. Look for an overflow, a "
                "division by zero, or an optional input that was n/a on this or an earlier trial."
            )
        return out

    def typical(self) -> dict[str, float]:
        """Return unremarkable values of the free parameters."""
        middle = np.full((1, len(self.space.free)), -0.3)
        values = self.space.to_natural(middle, bounded=False)[0]
        return dict(zip(self.space.free, values.tolist(), strict=True))
