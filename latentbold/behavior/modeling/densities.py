"""Integrate a step's density over a time or a rating, so that any model can be simulated.

A `probe` is the tuple (values, trial, state, spare, out): a trial as a row of words, the state
before it, and scratch for a copy of that state and for the latents. The density is cut into
`pieces`, each a row: where it starts and ends, the density at both, and the mass up to its end.
"""

import math
from typing import Any

import numpy as np

from latentbold.behavior.modeling.diffusion import LAPSE_SECONDS
from latentbold.behavior.modeling.kernels import Array, kernel

TIMES = np.array([0, 0.25, 0.5, 0.75, 1, 1.3, 1.6, 2, 2.6, 3.5, LAPSE_SECONDS, 10, 30, 100, 1000])
"""Where the density of a response time is first looked at, in seconds. As long as `grid_for`'s."""
_SPREADS = np.array([0.5, 1, 2, 4, 16, 256, 65536])
_NEVER = 1e9  # seconds


def room(count: int) -> tuple[Array, Array]:
    """Make room for the pieces of `count` densities, and for the intervals still to be halved."""
    return np.empty((count, 20_000, 5)), np.empty((128, 4))


def grid_for(ratings: Array) -> Array:
    """Choose where the density of a rating is first looked at, given some that were made."""
    spread = ratings.std() or max(abs(ratings.mean()), 1.0)
    return ratings.mean() + spread * np.concatenate([-_SPREADS[::-1], [0], _SPREADS])


@kernel
def tried(loop: Any, probe: Any) -> float:
    """Return what the step gives a trial, and leave the state as it was."""
    values, trial, state, spare, out = probe
    for i in range(len(state)):
        spare[i] = state[i]
    loop(values.ctypes.data, trial.ctypes.data, 1, spare.ctypes.data, out.ctypes.data, 0)
    return out[0]


@kernel
def _log_density(loop: Any, probe: Any, numbers: Array, word: int, x: float) -> float:
    numbers[word] = x
    value = tried(loop, probe)
    return value if -1e300 < value < math.inf else -1e300


@kernel
def cut(
    loop: Any,
    probe: Any,
    word: int,
    grid: Array,
    is_time: bool,
    base: float,
    tolerance: float,
    pieces: Array,
    count: int,
    stack: Array,
) -> int:
    """Add, after `count` pieces, those of the density over one word, and return the new count.

    Intervals are halved until that changes their mass by less than `tolerance`, and while they
    may hide a peak. `base` is the log density of the trial's earlier responses. A time's density
    that never falls to zero is that of lapses, which end after `LAPSE_SECONDS`.
    """
    numbers = probe[1].view(np.float64)
    lapses = math.exp(_log_density(loop, probe, numbers, word, _NEVER) - base) if is_time else 0.0
    best = left = _log_density(loop, probe, numbers, word, grid[0])
    for i in range(len(grid) - 1):
        right = _log_density(loop, probe, numbers, word, grid[i + 1])
        stack[i, 0], stack[i, 1], stack[i, 2], stack[i, 3] = grid[i], grid[i + 1], left, right
        best, left = max(best, right), right
    waiting = len(grid) - 1
    while waiting and count + 2 <= len(pieces):
        waiting -= 1
        start, end = stack[waiting, 0], stack[waiting, 1]
        left, right, half = stack[waiting, 2], stack[waiting, 3], (end - start) / 2
        middle = _log_density(loop, probe, numbers, word, start + half)
        best, less = max(best, middle), lapses if start >= LAPSE_SECONDS else 0.0
        a = max(math.exp(left - base) - less, 0.0)
        b = max(math.exp(middle - base) - less, 0.0)
        c = max(math.exp(right - base) - less, 0.0)
        is_steep_peak = max(left, middle, right) == best and best - min(left, middle, right) > 10
        is_rough = abs(a - 2 * b + c) * half / 2 > tolerance
        if (is_rough or is_steep_peak) and half > 1e-12 * (grid[-1] - grid[0]):
            stack[waiting, 1], stack[waiting, 3] = start + half, middle
            stack[waiting + 1, 0], stack[waiting + 1, 1] = start + half, end
            stack[waiting + 1, 2], stack[waiting + 1, 3] = middle, right
            waiting += 2
            continue
        whole = (a + 4 * b + c) * half / 3  # Simpson's rule
        first = min(max((5 * a + 8 * b - c) * half / 12, 0.0), whole)
        count = add(pieces, count, start, start + half, a, b, first)
        count = add(pieces, count, start + half, end, b, c, whole - first)
    return count


@kernel
def add(
    pieces: Array, count: int, start: float, end: float, a: float, b: float, mass: float
) -> int:
    """Write one more piece."""
    pieces[count, 0], pieces[count, 1], pieces[count, 2], pieces[count, 3] = start, end, a, b
    pieces[count, 4] = mass + (pieces[count - 1, 4] if count else 0.0)
    return count + 1


@kernel
def within(pieces: Array, piece: int, share: float) -> float:
    """Find the point below which a piece has this share of its mass, if its density is a line."""
    start, end, a, b = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2], pieces[piece, 3]
    height = math.sqrt(a * a + share * (b * b - a * a))
    return start + (end - start) * (share * (a + b) / (a + height) if height > 0 else share)


@kernel
def integrate(
    loop: Any,
    values: Array,
    trials: Array,
    probes: Array,
    word: int,
    grid: Array,
    is_time: bool,
    work: Array,
    pieces: Array,
    stack: Array,
    masses: Array,
) -> None:
    """Run `trials`, and before each try its row of `probes`, integrated over a word unless -1.

    `masses` holds the log density to divide by, or NaN to skip a trial, and gets the result.
    """
    state, spare, out = work[0], work[1], work[2]
    for t in range(len(trials)):
        probe, base = (values, probes[t], state, spare, out), masses[t]
        if word < 0 and not math.isnan(base):
            masses[t] = math.exp(tried(loop, probe) - base)
        elif not math.isnan(base):
            count = cut(loop, probe, word, grid, is_time, base, 2e-4, pieces, 0, stack)
            masses[t] = pieces[count - 1, 4]
        loop(values.ctypes.data, trials[t].ctypes.data, 1, state.ctypes.data, out.ctypes.data, 0)
