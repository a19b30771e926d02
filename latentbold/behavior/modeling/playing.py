"""The compiled loop in which agents respond, as their model's step says that they would.

A row of the `script` is one simulated input. Its columns are named below, and after them comes
its multiplier of each earlier input's level, in finding its column of the results.

numba's cache watches this file alone, so touch it after an edit to `densities`.
"""

import math
from typing import Any

import numpy as np

from latentbold.behavior.modeling.densities import add, cut, room, tried, within
from latentbold.behavior.modeling.kernels import Array, kernel

WORD = 0
"""The input's word in a trial."""
LEVELS = 1
"""The options of a choice; 1 for a rating, and 0 for what only results from choices."""
NUMBER = 2
"""The word of a choice's time or of a rating itself, or -1."""
COLUMN = 3
"""Its first column in the results."""
STRIDES = 4
_SCORED = 2  # the word of a trial's `_scored`
_NAN = np.array(math.nan).view(np.int64).item()


@kernel
def _weigh(
    loop: Any,
    probe: Any,
    script: Array,
    k: int,
    offered: int,
    grids: Any,
    base: float,
    pieces: Array,
    stack: Array,
    ends: Array,
) -> int:
    """Cut a response's distribution into pieces; `ends` gets the count up to each option's last.

    Only the whole's mass, which must be 1, shows that a narrow peak was missed. Then look closer.
    """
    trial, word, number, count = probe[1], script[k, WORD], script[k, NUMBER], 0
    for closer in range(4):
        count = 0
        for level in range(script[k, LEVELS]):
            if k > 0 or word == number or trial[offered + level]:
                trial[word] = level
                if grids is None:
                    count = add(pieces, count, 0.0, 0.0, 0.0, 0.0, max(1e-300, tried(loop, probe)))
                elif number < 0:
                    mass = math.exp(tried(loop, probe) - base)
                    count = add(pieces, count, 0.0, 0.0, 0.0, 0.0, max(1e-300, mass))
                else:
                    grid, timed, error = grids[k], word != number, 4e-3 / 100.0**closer
                    count = cut(loop, probe, number, grid, timed, base, error, pieces, count, stack)
            ends[level] = count
        if number < 0 or abs(pieces[count - 1, 4] - 1.0) < 3e-3:
            break
    return count


@kernel
def _is_same(one: Array, other: Array) -> bool:
    """Compare two rows of words, and make the second like the first."""
    same = True
    for i in range(len(one)):
        same, other[i] = same and one[i] == other[i], one[i]
    return same


def scratch_for(script: Array, trial: Array, state: Array, out: Array) -> tuple[Array, ...]:
    """Make the room that `play` needs, given one trial's words, a state and the latents."""
    rows, ends = len(script), np.empty((len(script), script[:, LEVELS].max()), np.int64)
    lasts = np.tile(trial, (rows, 1)), np.tile(state, (rows, 1))
    return state.copy(), out, *room(rows), ends, *lasts


@kernel
def play(
    loop: Any,
    values: Array,
    trials: Array,
    script: Array,
    results: Array,
    luck: Array,
    offered: int,
    grids: Any,
    states: Array,
    scratch: Any,
) -> None:
    """Replace the responses in each copy of `trials` with an agent's, and what follows from them.

    `results` holds what would follow each choice, or for a response whether the participant made
    one. `luck` holds a uniform draw for each response. `grids` is None if the step returns
    probabilities, and otherwise has each row's grid. An agent in the same position as the one
    before it draws from the same pieces.
    """
    spare, out, pieces, stack, ends, last_trial, last_state = scratch
    for t in range(trials.shape[1]):
        for copy in range(trials.shape[0]):
            trial, state, responded = trials[copy, t], states[copy], False
            probe = values, trial, state, spare, out
            for k in range(len(script) if trial[_SCORED] else 0):
                word, number, column = script[k, WORD], script[k, NUMBER], script[k, COLUMN]
                for earlier in range(k):
                    column += script[k, STRIDES + earlier] * max(trial[script[earlier, WORD]], 0)
                if script[k, LEVELS] == 0:
                    trial[word] = results[copy, t, column]
                if script[k, LEVELS] == 0 or not results[copy, t, column]:
                    continue
                for later in range(k, len(script)):
                    if script[later, LEVELS]:
                        trial[script[later, WORD]] = -1
                    if script[later, NUMBER] >= 0:
                        trial[script[later, NUMBER]] = _NAN
                own = pieces[k]
                if not (_is_same(trial, last_trial[k]) & _is_same(state, last_state[k]) and copy):
                    base = tried(loop, probe) if responded else 0.0
                    _weigh(loop, probe, script, k, offered, grids, base, own, stack, ends[k])
                count, piece, level = ends[k, script[k, LEVELS] - 1], 0, 0
                mass = (1.0 - luck[copy, t, k]) * own[count - 1, 4]
                while own[piece, 4] < mass:
                    piece += 1
                while ends[k, level] <= piece:
                    level += 1
                trial[word], responded = level, True
                if number >= 0:
                    before = own[piece - 1, 4] if piece else 0.0
                    share = (mass - before) / (own[piece, 4] - before)
                    trial.view(np.float64)[number] = within(own, piece, share)
            loop(values.ctypes.data, trial.ctypes.data, 1, state.ctypes.data, out.ctypes.data, 0)
