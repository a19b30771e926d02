"""The compiled optimiser. It takes any model's loop as an argument, so it is compiled only once.

A `task` is the tuple (trials, scales, index, values, state, out): the trials as rows of words;
for each free parameter its transform, offset and factor; for each cell and model parameter the
free parameter that supplies it, or -1; and three scratch arrays, of which `values` starts with
the held values.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numba import njit

Array: TypeAlias = np.ndarray

SINE, LOGIT, LOG, LINEAR = range(4)
MAX_ITERATIONS = 400
_STEP = 1e-7

# No kernel allocates, so none need count references, which would double the cost of a simulation.
_OPTIONS: Any = {"cache": True, "error_model": "numpy", "nogil": True, "_nrt": False}
kernel: Any = njit(**_OPTIONS)


@kernel
def natural(x: float, transform: float, offset: float, factor: float) -> float:
    """Take a parameter from the optimiser's unconstrained scale to its own."""
    if transform == SINE:  # unlike a logistic, it reaches its bounds, where many optima lie
        x = math.sin(x) * math.sin(x)
    elif transform == LOGIT:
        x = 1.0 / (1.0 + math.exp(-x))
    elif transform == LOG:
        x = math.exp(x)
    return offset + factor * x


@kernel
def _nll(loop: Any, task: Any, first: int, count: int, x: Array) -> float:
    trials, scales, index, values, state, out = task
    for slot in range(len(index)):
        free = index[slot]
        if free >= 0:
            values[slot] = natural(x[free], scales[free, 0], scales[free, 1], scales[free, 2])
    address = trials.ctypes.data + np.uintp(first * trials.strides[0])
    return loop(values.ctypes.data, address, count, state.ctypes.data, out.ctypes.data, 0)


@kernel
def evaluate(loop: Any, task: Any, spans: Array, points: Array, results: Array) -> None:
    """Find the negative log-likelihood of each span of trials at each of its points."""
    for row in range(len(spans)):
        for point in range(points.shape[1]):
            results[row, point] = _nll(loop, task, spans[row, 0], spans[row, 1], points[row, point])


@kernel
def _cost(loop: Any, task: Any, span: Array, prior: Array, x: Array) -> float:
    cost = _nll(loop, task, span[0], span[1], x)
    for i in range(len(x)):
        cost += 0.5 * prior[1, i] * (x[i] - prior[0, i]) * (x[i] - prior[0, i])
    return cost


@kernel
def _update(inverse: Array, step: Array, change: Array, pulled: Array) -> None:
    """Apply the BFGS update to an inverse Hessian, unless the curvature seen is not positive."""
    bend = spread = 0.0
    for i in range(len(step)):
        pulled[i] = 0.0
        for j in range(len(step)):
            pulled[i] += inverse[i, j] * change[j]
        bend += step[i] * change[i]
        spread += pulled[i] * change[i]
    for i in range(len(step)):
        for j in range(len(step)):
            if bend > 0.0:
                grown = (1.0 + spread / bend) * step[i] * step[j]
                inverse[i, j] += (grown - pulled[i] * step[j] - step[i] * pulled[j]) / bend
            else:  # the surface is concave here, so longer steps are safe
                inverse[i, j] *= 2.0


@kernel
def descend(
    loop: Any,
    task: Any,
    spans: Array,
    points: Array,
    inverses: Array,
    results: Array,
    work: Array,
    prior: Array,
    reach: float,
    tolerance: float,
) -> None:
    """Minimise by BFGS, for each span of trials, the NLL plus a normal prior's penalty.

    `points` and `inverses` hold starts and inverse Hessians, and are updated in place. `results`
    gets each minimum, and 1 where it converged. `prior` holds means and precisions. No step moves
    a coordinate by more than `reach`. One whose row and column of the inverse are zero stays put.
    """
    gradient, step, change, probe = work[0], work[1], work[2], work[3]
    for row in range(len(spans)):
        span, x, inverse = spans[row], points[row], inverses[row]
        cost, gain, settled = _cost(loop, task, span, prior, x), 0.0, False
        for iteration in range(MAX_ITERATIONS):
            for i in range(len(x)):
                if inverse[i, i] == 0.0:
                    gradient[i] = change[i] = 0.0
                    continue
                here = x[i]
                x[i] = here + _STEP
                slope = (_cost(loop, task, span, prior, x) - cost) / _STEP
                x[i], change[i], gradient[i] = here, slope - gradient[i], slope
            if iteration:
                _update(inverse, step, change, probe)

            slope = longest = 0.0
            for i in range(len(x)):
                step[i] = 0.0
                for j in range(len(x)):
                    step[i] -= inverse[i, j] * gradient[j]
                slope += step[i] * gradient[i]
                longest = max(longest, abs(step[i]))
            if not slope < 0.0 or (-slope < tolerance and gain < tolerance):
                settled = slope <= 0.0
                break

            length, reached = min(1.0, reach / longest), math.inf
            while length * longest > 1e-10:
                for i in range(len(x)):
                    probe[i] = x[i] + length * step[i]
                reached = _cost(loop, task, span, prior, probe)
                if reached <= cost + 1e-4 * length * slope:
                    break
                vertex = -0.5 * slope * length / (reached - cost - slope * length)
                length *= vertex if vertex > 0.1 else 0.1
            if not reached < cost:  # nothing lower can be told from rounding error
                settled = True
                break
            for i in range(len(x)):
                x[i] = probe[i]
                step[i] *= length
            cost, gain = reached, cost - reached
        results[row, 0], results[row, 1] = cost, settled


@kernel
def trace(loop: Any, values: Array, trials: Array, state: Array, out: Array) -> float:
    """Run one sequence of trials, writing each one's latents to its row of `out`."""
    return loop(
        values.ctypes.data, trials.ctypes.data, len(trials), state.ctypes.data, out.ctypes.data, 1
    )
