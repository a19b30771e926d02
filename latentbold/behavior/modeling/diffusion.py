"""The Wiener first-passage density, for steps to call. The noise has an SD of 1 in one second."""

import math

LAPSE_SECONDS = 5.0
"""A lapse is a guess at either option, at any time up to this."""
_LAPSE_DENSITY = 0.5 / LAPSE_SECONDS
_SERIES_CHANGE = 0.4  # the time, over the boundary squared, at which both series err by 1e-15
_GAUSS = (  # five-point Gauss-Legendre nodes and weights, on the interval from 0 to 1
    (0.046910077030668, 0.118463442528095),
    (0.230765344947158, 0.239314335249683),
    (0.5, 0.284444444444444),
    (0.769234655052842, 0.239314335249683),
    (0.953089922969332, 0.118463442528095),
)


def _passage(
    time: float, towards: float, boundary: float, share: float, drift_sd: float
) -> tuple[float, float]:
    """Give the density of reaching a boundary as (x, y), where it is y * exp(x).

    The boundary lies `share` of the separation away, and the drift is `towards` it. The two series
    are those of Navarro and Fuss (2009), with the first term's exponent taken out.
    """
    u, distance, spread = time / boundary**2, share * boundary, 1.0 + drift_sd**2 * time
    exponent = (
        ((distance * drift_sd) ** 2 + 2.0 * distance * towards - towards**2 * time) / spread / 2.0
    )
    if u < _SERIES_CHANGE:
        near, far = math.exp(-2.0 * share / u), math.exp(-2.0 * (1.0 - share) / u)
        both = near * near * far
        series = share + (share - 2.0) * far + (share + 2.0) * both
        series += (share - 4.0) * both * far**3 + (share + 4.0) * both**3 * far
        series += (share - 6.0) * both**3 * far**6
        size = math.sqrt(2.0 * math.pi * u**3 * spread)
        return exponent - share**2 / u / 2.0, series / (size * boundary**2)
    decay = -(math.pi**2) * u / 2.0
    q, c = math.exp(decay), math.cos(math.pi * share)
    series = 1.0 + 4.0 * c * q**3 + (12.0 * c**2 - 3.0) * q**8 + (32.0 * c**3 - 16.0 * c) * q**15
    size = math.pi * math.sqrt((1.0 - c * c) / spread)
    return exponent + decay, series * size / boundary**2


def _mean_passage(
    first: float, last: float, towards: float, boundary: float, share: float, drift_sd: float
) -> tuple[float, float]:
    """Average `_passage` over a range of times, in panels that shorten where the density rises."""
    exponent, total, width = math.nan, 0.0, last - first
    first = max(first, 1.0 / (1.0 / last + 40.0 / (share * boundary) ** 2))  # e^-20 of it is left
    while last > first:
        start = max(first, 0.45 * last)
        for node, weight in _GAUSS:
            x, y = _passage(last - node * (last - start), towards, boundary, share, drift_sd)
            exponent = x if math.isnan(exponent) else exponent
            total += weight * (last - start) * y * math.exp(x - exponent)
        last = start
    return exponent, total / width


def wiener(
    time: float,
    upper: bool,
    drift: float,
    boundary: float,
    nondecision: float = 0.0,
    start: float = 0.5,
    lapse: float = 0.0,
    drift_sd: float = 0.0,
    nondecision_range: float = 0.0,
) -> float:
    """Return the log density of a response at one of two boundaries, after `time` seconds.

    Parameters
    ----------
    upper
        Whether it was the upper boundary, towards which a positive `drift` leads.
    boundary, start
        The whole separation, and the share of it from the lower boundary at which evidence starts.
    lapse
        The share of trials that are guesses. Their density is 0.1 for each option, as if they were
        spread over 5 s. A slower response gets the same, so that no outlier can steer a fit.
    drift_sd, nondecision_range
        The SD of normal drifts across trials, and the whole width of uniform non-decision times.
    """
    if math.isnan(time + drift + boundary + nondecision + start):
        return math.nan
    towards, share = (drift, 1.0 - start) if upper else (-drift, start)
    decision, half = time - nondecision, min(nondecision_range / 2.0, nondecision)
    exponent, factor = 0.0, 0.0
    if decision + half > 1e-12 and boundary > 1e-6 and 1e-6 < share < 1.0 - 1e-6:
        if half > 1e-9:
            times = decision - half, decision + half
            exponent, factor = _mean_passage(times[0], times[1], towards, boundary, share, drift_sd)
        elif decision > 1e-12:
            exponent, factor = _passage(decision, towards, boundary, share, drift_sd)
    if lapse > 0.0:
        decided = factor * math.exp(exponent) if factor > 0.0 else 0.0
        return math.log((1.0 - lapse) * decided + lapse * _LAPSE_DENSITY)
    return exponent + math.log(factor) if factor > 0.0 else -math.inf
