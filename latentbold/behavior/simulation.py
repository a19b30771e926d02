"""Let agents play the study's own trial sequences.

An agent meets the participant's trials, offers and missed responses. Where it chooses as the
participant did, it gets the same outcome. Where it does not, the outcome was never recorded, so it
gets one of those that the participant had from that option on the nearest trials.
"""

import math
from collections.abc import Mapping

import numpy as np

from latentbold.behavior import kernels
from latentbold.behavior.definition import Choice
from latentbold.behavior.sample import Sample, as_words

_NEAREST = 5


def _causes(sample: Sample, role: str, records: np.ndarray) -> np.ndarray:
    """Number each trial's combination of the levels that an input results from."""
    causes = sample.model.inputs[role].causes
    sizes = [len(sample.coding.levels[cause]) for cause in causes]
    return np.ravel_multi_index([np.maximum(records[cause], 0) for cause in causes], sizes)


def _possible(
    sample: Sample, participant: str, role: str, copies: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw what each combination of causes would bring, as (copies, trials, combinations)."""
    records, trials = sample.of(participant), sample.trials[participant]
    count = math.prod(len(sample.coding.levels[c]) for c in sample.model.inputs[role].causes)
    table = np.empty((copies, len(records), count), records.dtype[role])
    shown, happened = trials.present(role), _causes(sample, role, records)
    for cause in sample.model.inputs[role].causes:
        happened[records[cause] < 0] = -1
    time = np.arange(len(records)) + len(records) * trials.reset.cumsum()  # blocks lie far apart
    for combination in range(count):
        seen = np.flatnonzero(shown & (happened == combination))
        seen = seen if len(seen) else np.flatnonzero(shown)
        width = min(2 * _NEAREST, len(seen))
        first = np.clip(np.searchsorted(time[seen], time) - _NEAREST, 0, len(seen) - width)
        near = seen[first[:, None] + np.arange(width)]
        ranks = np.argsort(np.abs(time[near] - time[:, None]), axis=1, kind="stable")
        near = np.take_along_axis(near, ranks, axis=1)
        drawn = near[np.arange(len(near)), rng.integers(min(_NEAREST, width), size=table.shape[:2])]
        kept = ~shown | (happened == combination)
        table[..., combination] = np.where(kept, records[role], records[role][drawn])
    return table


def play(
    sample: Sample,
    participant: str,
    values: Mapping[str, float],
    copies: int,
    rng: np.random.Generator,
    results: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """Return `copies` of a participant's records, each played by an agent with these values.

    `results` gives, for an input, what each option brings on each trial, where that is known.
    """
    records, inputs = sample.of(participant), sample.model.inputs
    fields = sample.layout.trial.fields or {}
    roles = [role for role, kind in inputs.items() if isinstance(kind, Choice) or kind.causes]
    roles.sort(key=lambda role: role != "choice")
    script, tables = np.zeros((len(roles), 3 + len(roles)), dtype=np.int64), []
    for row, role in zip(script, roles, strict=True):
        row[0], row[2] = fields[role][1] // 8, sum(table.shape[2] for table in tables)
        if isinstance(inputs[role], Choice):
            row[1] = len(sample.coding.levels[role])
            made = (records[role] >= 0).astype(np.int64)
            tables.append(np.broadcast_to(made[:, None], (copies, len(records), 1)))
            continue
        table, stride = _possible(sample, participant, role, copies, rng), 1
        if results and role in results:
            shown = sample.trials[participant].present(role)
            table[:, shown] = np.asarray(results[role])[shown]
        offset = np.zeros(len(records), dtype=int)  # of causes that the agent does not influence
        for cause in reversed(inputs[role].causes):
            if cause in roles:
                row[3 + roles.index(cause)] = stride
            else:
                offset += stride * np.maximum(records[cause], 0)
            stride *= len(sample.coding.levels[cause])
        columns = (np.arange(stride) + offset[:, None]) % stride
        tables.append(np.take_along_axis(table.view(np.int64), columns[None], axis=2))

    played = np.tile(records, (copies, 1))
    room = max(*map(len, sample.scratch()), script[:, 1].max())
    kernels.play(
        sample.loop,
        sample.space.table(values),
        as_words(played),
        script,
        np.concatenate(tables, axis=2),
        rng.random((copies, len(records), len(roles))),
        fields["offered"][1] // 8,
        np.zeros((4, room)),
    )
    return played


def simulate_sample(sample: Sample, values: np.ndarray, rng: np.random.Generator) -> Sample:
    """Replace every participant with an agent; `values` has a row of free parameters for each."""
    played = [
        play(sample, name, dict(zip(sample.space.free, row, strict=True)), 1, rng)[0]
        for name, row in zip(sample.participants, values, strict=True)
    ]
    return sample.replaced(np.concatenate(played))


def transfer(played: Sample, sample: Sample, rng: np.random.Generator) -> Sample:
    """Give another model's sample the simulated choices and outcomes of `played`."""
    other = sample.replaced(sample.records.copy())
    for name in sample.participants:
        source, target = played.of(name), other.of(name)
        scored, ours = source[source["_choices"] > 0], np.flatnonzero(target["_choices"])
        for role, kind in sample.model.inputs.items():
            if not (isinstance(kind, Choice) or kind.causes):
                continue
            if role in played.model.inputs and role not in sample.coding.levels:
                target[role][ours] = scored[role]
            elif role in played.model.inputs:
                levels = list(sample.coding.levels[role])
                index = [levels.index(level) for level in played.coding.levels[role]]
                target[role][ours] = np.array([*index, -1])[scored[role]]
            else:
                table = _possible(sample, name, role, 1, rng)[0]
                target[role][ours] = table[ours, _causes(sample, role, target)[ours]]
    return other
