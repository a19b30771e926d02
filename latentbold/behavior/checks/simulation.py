"""Let agents play the study's own trial sequences.

An agent meets the participant's trials, offers and missed responses. Where it chooses as the
participant did, it gets the same outcome; elsewhere, one that is drawn for it (see `payoffs`).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from latentbold.behavior.data.sample import Sample, as_words
from latentbold.behavior.modeling import kernels
from latentbold.behavior.modeling.definition import Choice


class Simulator:
    """Plays a sample's trials.

    Parameters
    ----------
    results
        For a sample of one participant, what each option brings on each trial, for any input.

    Attributes
    ----------
    roles
        The inputs that an agent's choices replace, `choice` first.
    """

    def __init__(self, sample: Sample, results: Mapping[str, np.ndarray] | None = None) -> None:
        self.sample, self._results, self._inputs = sample, results or {}, sample.model.inputs
        roles = [r for r, kind in self._inputs.items() if isinstance(kind, Choice) or kind.causes]
        self.roles = sorted(roles, key=lambda role: role != "choice")
        self._payoffs: dict[str, Any] = {}

    def play(
        self, participant: str, values: Mapping[str, float], copies: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `copies` of a participant's records, each played by an agent with these values."""
        sample, records = self.sample, self.sample.of(participant)
        fields: Any = sample.layout.trial.fields
        script = np.zeros((len(self.roles), 3 + len(self.roles)), dtype=np.int64)
        tables: list[np.ndarray] = []
        for row, role in zip(script, self.roles, strict=True):
            row[0], row[2] = fields[role][1] // 8, sum(table.shape[2] for table in tables)
            if isinstance(self._inputs[role], Choice):
                row[1] = len(sample.coding.levels[role])
                made = (records[role] >= 0).astype(np.int64)
                tables.append(np.broadcast_to(made[:, None], (copies, len(records), 1)))
            else:
                row[3:], columns = self._lookup(role, records)
                table = self._possible(participant, role, copies, rng)
                tables.append(np.take_along_axis(table, columns[None], axis=2).view(np.int64))

        played = np.tile(records, (copies, 1))
        kernels.play(
            sample.loop,
            sample.space.table(values),
            as_words(played),
            script,
            np.ascontiguousarray(np.concatenate(tables, axis=2)),
            rng.random((copies, len(records), len(self.roles))),
            fields["offered"][1] // 8,
            np.zeros((4, max(*map(len, sample.scratch()), script[:, 1].max()))),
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
            scored, ours = source[source["_choices"] > 0], np.flatnonzero(target["_choices"])
            for role in self.roles:
                if role not in played.model.inputs:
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
        sample, records = self.sample, self.sample.of(who)
        open_to_choice = sample.trials[who].present(role) & (records["_choices"] > 0)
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
