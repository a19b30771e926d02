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
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.space import Space
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.modeling import diagnosis, kernels
from latentbold.behavior.modeling.compiler import compiled
from latentbold.behavior.modeling.layout import NEW_PARTICIPANT, RESET, layout_of
from latentbold.core.errors import InputError, unknown

_CHECKED_TRIALS = 12


def _indices(labels: np.ndarray, levels: Any) -> np.ndarray:
    order = {level: index for index, level in enumerate(levels)}
    return np.array([order.get(label, -1) for label in labels.tolist()])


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
        self.layout = layout_of(self.model, len(self.coding.levels["choice"]))
        counts = np.array([len(one) for one in self.trials.values()])
        self.spans = np.stack([counts.cumsum() - counts, counts], axis=1)
        self.records = np.zeros(counts.sum(), self.layout.trial)
        for participant, one in self.trials.items():
            self._encode(one, self.of(participant))

    @property
    def words(self) -> np.ndarray:
        """The records, as the kernels take them."""
        return as_words(self.records)

    @cached_property
    def loop(self) -> Any:
        """The compiled model."""
        try:
            return compiled(self.model, len(self.coding.levels["choice"]))
        except (NumbaError, NotImplementedError, LookupError, TypeError, ValueError) as error:
            first = self.of(self.participants[0])
            diagnosis.replay(self.model, self.layout, first, self.space.table(self.typical()))
            raise diagnosis.not_compiled(self.model, error) from error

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
        out = self._checked(participant, {**values, **(overrides or {})})
        columns = {name: out[name] for name in self.model.outputs}
        return pd.DataFrame({**columns, "missed": self.trials[participant].missed})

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

    def verify(self) -> None:
        """Check that the step returns probabilities, which on the first trials sum to one."""
        trials, values = self.trials[self.participants[0]], self.typical()
        for participant in self.participants:
            self._checked(participant, values)
        records = self.of(self.participants[0])
        for t in np.flatnonzero(records["_choices"])[:_CHECKED_TRIALS]:
            start, total = records[: t + 1].copy(), 0.0
            for later in self.model.choices[1:]:
                start[later][t] = -1
            for option in np.flatnonzero(start["offered"][t]):
                start["choice"][t] = option
                total += self.trace(start, values)[1]["p_choice"][t]
            if not abs(total - 1) < 1e-6:
                raise InputError(
                    f"{self.model.origin}: the probabilities that {self.model.name} gives the "
                    f"options at {trials.rows.place(trials.rows.first[t])} sum to {total:.4g}, not "
                    "1. The step must return the probability of trial.choice among the options on "
                    "offer, worked out before it learns from the trial."
                )

    def _checked(self, participant: str, values: Mapping[str, float]) -> np.ndarray:
        """Trace a participant's trials, and refuse a step that returns no probability."""
        records, trials = self.of(participant), self.trials[participant]
        out = self.trace(records, values)[1]
        chance = out["p_choice"]
        if (wrong := (records["_choices"] > 0) & ~((chance >= 0) & (chance <= 1 + 1e-9))).any():
            raise InputError(
                f"{self.model.origin}: {self.model.name} returns {chance[wrong][0]}, which is no "
                f"probability, at {trials.rows.place(trials.rows.first[wrong.argmax()])}. Look for "
                "an overflow, a division by zero, or an optional input that was n/a on this or an "
                "earlier trial."
            )
        return out

    def typical(self) -> dict[str, float]:
        """Return unremarkable values of the free parameters."""
        middle = np.full((1, len(self.space.free)), -0.3)
        values = self.space.to_natural(middle, bounded=False)[0]
        return dict(zip(self.space.free, values.tolist(), strict=True))

    def _encode(self, trials: Trials, records: np.ndarray) -> None:
        levels = self.coding.levels
        for role, values in trials.values.items():
            records[role] = _indices(values, levels[role]) if role in levels else values
        offered: np.ndarray = np.ones(records["offered"].shape, dtype=bool)
        if trials.offered is not None:
            rows = {offer: [o in offer for o in levels["choice"]] for offer in set(trials.offered)}
            offered = np.array([rows[offer] for offer in trials.offered])
        options = np.arange(offered.shape[1])
        if unavailable := getattr(self.model.inputs["choice"], "unavailable", None):
            offered &= options != records[unavailable][:, None]
        offered[trials.forced] = options == records["choice"][trials.forced, None]
        records["offered"] = offered

        made = sum(records[role] >= 0 for role in self.model.choices)
        records["_choices"] = made * ((records["choice"] >= 0) & (offered.sum(axis=1) > 1))
        for name, names in self.coding.splits.items():
            index = np.maximum(_indices(trials.levels[name], names), 0)
            records["_cell"] = records["_cell"] * len(names) + index
        records["_reset"] = RESET * trials.reset
        records["_reset"][trials.stepped.argmax()] = NEW_PARTICIPANT
        if not records["_choices"].any():
            raise InputError(
                f"{trials.place('choice', 0)}: no trial offers a free choice, so there is nothing "
                "to fit. Check `offered` and `forced`, or add the participant to data.exclude."
            )
