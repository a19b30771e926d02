"""Intervals around maximum-likelihood estimates, which unlike normal ones hold beside a bound.

A parameter's coordinate is an angle from 0, its lower bound, to a right angle, its upper one.
"""

import numpy as np
from scipy import special

from latentbold.behavior.estimation.likelihood import Likelihood, Minima
from latentbold.behavior.estimation.sampling import central

_Z = 1.959964
_FIRST_STEP = 0.1
_MOST_STEPS = 30
_DRAWS_A_PARAMETER = 1000


def intervals(likelihood: Likelihood, spans: np.ndarray, minima: Minima) -> np.ndarray:
    """Give each parameter's 95% interval, as (spans, parameters, 2).

    It is the profile likelihood's. But an estimate on a bound is often a narrow peak at the end of
    a ridge, above most of the likelihood's mass. There the interval also takes in that mass.
    """
    ends, best = _profile(likelihood, spans, minima), minima.best
    k = best.points.shape[1]
    points = likelihood.sample.space.candidates(_DRAWS_A_PARAMETER * k)
    on_bound = np.flatnonzero((np.abs(np.sin(2 * best.points)) < 1e-2).any(axis=1))
    for rows in np.array_split(on_bound, len(on_bound) // 100 + 1) if len(on_bound) else ():
        rise = likelihood.at(spans[rows], np.broadcast_to(points, (len(rows), *points.shape)))
        rise -= best.values[rows, None]
        is_near = rise < special.chdtri(k, 1e-4) / 2  # of a narrow mass, no draw may be
        found, own = is_near.any(axis=1), np.where(is_near, -rise, -np.inf)
        mass = central(points.T[None], special.softmax(own[found], axis=1))
        ends[rows[found], :, 0] = np.minimum(ends[rows[found], :, 0], mass[..., 0])
        ends[rows[found], :, 1] = np.maximum(ends[rows[found], :, 1], mass[..., 1])
    return ends


def _profile(likelihood: Likelihood, spans: np.ndarray, minima: Minima) -> np.ndarray:
    """Find where the best NLL over the other parameters is 1.92 above the minimum.

    The root of twice that rise is nearly a line, so it is followed by secants. Each search starts
    from the furthest of the `minima` that lies inside, so that a second solution is inside too.
    """
    (n, _, k), least = minima.points.shape, minima.values.min(axis=1)
    span, parameter, upper = np.indices((n, k, 2)).reshape(3, -1)
    rows, way, bound = np.arange(len(span)), 2.0 * upper - 1, upper * np.pi / 2
    angles = np.arcsin(np.abs(np.sin(minima.points)))
    roots = np.sqrt(2 * (minima.values - least[:, None]))[span]
    outwards = np.where(roots < _Z, way[:, None] * angles[span, :, parameter], -np.inf)
    points = angles[span, outwards.argmax(axis=1)]
    inner, inner_root = points[rows, parameter], roots[rows, outwards.argmax(axis=1)]
    outer, outer_root = np.full((2, len(span)), np.nan)
    tried = np.clip(inner + way * _FIRST_STEP, 0, np.pi / 2)
    inverses = np.eye(k) * 10 / spans[span, 1, None, None]
    inverses[rows, parameter, parameter] = 0  # which holds it still
    for step in range(_MOST_STEPS):
        starts = points[rows].clip(0.03, np.pi / 2 - 0.03)  # on a bound, every slope is zero
        starts[np.arange(len(rows)), parameter[rows]] = tried[rows]
        found = likelihood.minimise(spans[span[rows]], starts[:, None], inverses[rows, None]).best
        root = np.sqrt(2 * np.maximum(found.values - least[span[rows]], 0))
        stride = np.abs(tried - inner)[rows]
        slope = (root - inner_root[rows]) / np.maximum(stride, 1e-12)

        inside, outside = rows[root < _Z], rows[root >= _Z]
        inner[inside], inner_root[inside] = tried[inside], root[root < _Z]
        points[inside] = np.arcsin(np.abs(np.sin(found.points[root < _Z])))
        outer[outside], outer_root[outside] = tried[outside], root[root >= _Z]
        is_done = (np.abs(root - _Z) < 0.01) | (inner == bound)[rows]
        is_done |= np.abs(outer - inner)[rows] < 1e-6

        onwards = np.minimum((_Z - root) / np.maximum(slope, 1e-9), 4 * stride)
        share = ((_Z - inner_root) / (outer_root - inner_root))[rows]
        share = share.clip(0.25, 0.75) if step > 4 else share  # secants creep at a cliff
        following = np.where(
            np.isnan(outer[rows]),
            np.clip(inner[rows] + way[rows] * onwards, 0, np.pi / 2),
            inner[rows] + share * (outer - inner)[rows],
        )
        rows = rows[~is_done]
        tried[rows] = following[~is_done]
        if not len(rows):
            break
    return tried.reshape(n, k, 2)
