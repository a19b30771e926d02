"""Let agents play the study's own trial sequences.

An agent meets the participant's trials, offers and missed responses. Where it chooses as the
participant did, it gets the same outcome; elsewhere, one that is drawn for it (see `payoffs`).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from latentbold.behavior.data.sample import Sample, as_words
from latentbold.behavior.modeling import playing
from latentbold.behavior.modeling.definition import Number, Rating


def _is_read(sample: Sample, role: str) -> bool:
    return any(role not in trials.unread for trials in sample.trials.values())


class Simulator:
    """Plays a sample's trials.

    Parameters
    ----------
    results
        For a sample of one participant, what each option brings on each trial, for any input.

    Attributes
    ----------
    roles
        The responses and what results from them, in the order in which they are drawn. A time is
        drawn with its choice.
    """

    def __init__(self, sample: Sample, results: Mapping[str, np.ndarray] | None = None) -> None:
        self.sample, self._results, self._inputs = sample, results or {}, sample.model.inputs
        roles = [
            role
            for role, kind in self._inputs.items()
            if role in sample.model.responses or (kind.causes and _is_read(sample, role))
        ]
        self.roles = sorted(
            roles, key=lambda r: (r != "choice", isinstance(self._inputs[r], Rating))
        )
        numbers = [self._number(role) for role in self.roles]
        self._grids = None
        if sample.model.continuous:
            self._grids = np.array([sample.grid(n or sample.model.continuous[0]) for n in numbers])
        self._payoffs: dict[str, Any] = {}

    def play(
        self, participant: str, values: Mapping[str, float], copies: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `copies` of a participant's records, each played by an agent with these values."""
        sample, records = self.sample, self.sample.of(participant)
        script = np.zeros((len(self.roles), playing.STRIDES + len(self.roles)), dtype=np.int64)
        tables: list[np.ndarray] = []
        for row, role in zip(script, self.roles, strict=True):
            number = self._number(role)
            row[playing.WORD] = sample.word(role)
            row[playing.NUMBER] = sample.word(number) if number else -1
            row[playing.COLUMN] = sum(table.shape[2] for table in tables)
            if role in sample.model.responses:
                row[playing.LEVELS] = len(sample.coding.levels.get(role, [role]))
                made = sample.made(records, role).astype(np.int64)
                tables.append(np.broadcast_to(made[:, None], (copies, len(records), 1)))
            else:
                row[playing.STRIDES :], columns = self._lookup(role, records)
                table = self._possible(participant, role, copies, rng)
                tables.append(np.take_along_axis(table, columns[None], axis=2).view(np.int64))

        played, (state, out) = np.tile(records, (copies, 1)), sample.scratch()
        playing.play(
            sample.loop,
            sample.space.table(values),
            as_words(played),
            script,
            np.ascontiguousarray(np.concatenate(tables, axis=2)),
            rng.random((copies, len(records), len(self.roles))),
            sample.word("offered"),
            self._grids,
            np.tile(state, (copies, 1)),
            playing.scratch_for(script, as_words(records)[0], state, out),
        )
        return played

    def study(self, values: np.ndarray, rng: np.random.Generator) -> Sample:
        """Replace every participant with an agent, given a row of free parameters for each."""
        played = [
            self.play(name, dict(zip(self.sample.space.free, row, strict=True)), 1, rng)[0]
            for name, row in zip(self.sample.participants, values, strict=True)
        ]
        return self.sample.replaced(np.concatenate(played))

    def adopt(self, played: Sample, rng: np.random.Generator) -> Sample:
        """Give this sample the choices and outcomes that another model's agents had."""
        sample = self.sample.replaced(self.sample.records.copy())
        for name in sample.participants:
            source, target = played.of(name), sample.of(name)
            scored, ours = source[source["_scored"] > 0], np.flatnonzero(target["_scored"])
            for role in [*self.roles, *sample.model.times.values()]:
                if role not in played.model.inputs or not _is_read(played, role):
                    strides, columns = self._lookup(role, target)
                    moves = np.maximum([target[cause] for cause in self.roles], 0)[strides > 0]
                    at = columns[ours, (strides[strides > 0] @ moves).astype(int)[ours]]
                    target[role][ours] = self._possible(name, role, 1, rng)[0][ours, at]
                elif role in sample.coding.levels:
                    levels = list(sample.coding.levels[role])
                    index = [levels.index(level) for level in played.coding.levels[role]]
                    target[role][ours] = np.array([*index, -1])[scored[role]]
                else:
                    target[role][ours] = scored[role]
        return sample

    def _number(self, role: str) -> str | None:
        """Name the number that is drawn with a response: a choice's time, or a rating itself."""
        return role if isinstance(self._inputs[role], Rating) else self.sample.model.times.get(role)

    def _lookup(self, role: str, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Say how to find an input's value among its combinations of causes.

        Returns the multiplier of each simulated input's level, and for each trial the column that
        each sum stands for, given the causes that no agent influences.
        """
        strides, offset, stride = np.zeros(len(self.roles), int), np.zeros(len(records), int), 1
        for cause in reversed(self._inputs[role].causes):
            if cause in self.roles:
                strides[self.roles.index(cause)] = stride
            else:
                offset += stride * np.maximum(records[cause], 0)
            stride *= len(self.sample.coding.levels[cause])
        return strides, (np.arange(stride) + offset[:, None]) % stride

    def _possible(self, who: str, role: str, copies: int, rng: np.random.Generator) -> np.ndarray:
        """Return what each combination of causes brings, as (copies, trials, combinations)."""
        records, kind = self.sample.of(who), self._inputs[role]
        if isinstance(kind, Number) and kind.forgone:
            outcomes = self._possible(who, kind.forgone, copies, rng)
            others = (records["_pair"][:, None] - np.arange(outcomes.shape[2])) % outcomes.shape[2]
            swapped = np.take_along_axis(outcomes, others[None], axis=2)
            return np.where(np.isnan(records[role])[:, None], np.nan, swapped)
        table = self._drawn(who, role, copies, rng)
        for forgone in self.roles if role not in self._results else ():
            if getattr(self._inputs[forgone], "forgone", None) == role:
                shown = np.flatnonzero(~np.isnan(records[forgone]) & (records["choice"] >= 0))
                other = records["_pair"][shown] - records["choice"][shown]
                table[:, shown, other] = records[forgone][shown]
        return table

    def _drawn(self, who: str, role: str, copies: int, rng: np.random.Generator) -> np.ndarray:
        sample, records = self.sample, self.sample.of(who)
        open_to_choice = sample.trials[who].present(role) & (records["_scored"] > 0)
        if role not in self._results and open_to_choice.any():
            from latentbold.behavior.checks.payoffs import InferredPayoffs, StatedPayoffs

            if role not in self._payoffs:
                stated = role == "outcome" and sample.settings.payoffs
                self._payoffs[role] = (
                    StatedPayoffs(sample) if stated else InferredPayoffs(sample, role)
                )
            return self._payoffs[role].draw(who, copies, rng)
        count = math.prod(len(sample.coding.levels[cause]) for cause in self._inputs[role].causes)
        table = np.tile(records[role][:, None], (copies, 1, count))
        if role in self._results:
            table[:, open_to_choice] = np.asarray(self._results[role])[open_to_choice]
        return table
