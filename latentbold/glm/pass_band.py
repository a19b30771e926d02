"""Find the frequencies that a low-pass filter has left intact, which are all that can be fitted.

Above them the filter has removed the signal with the noise, though the regressors still have it.
Whitening would weight those frequencies most, and so shrink every effect.
"""

import numpy as np

from latentbold.core.errors import InputError
from latentbold.glm.series import Series
from latentbold.stats.decomposition import svd
from latentbold.stats.estimability import FEWEST_DOF, Floats

_SAMPLE = 500
_FEWEST_FOR_SHARED = 4
_FEWEST_FREQUENCIES = 8
_FALL = 300  # over two octaves. AR(1) noise falls 16-fold at most, and BOLD noise has a floor.
_LEAST_GAIN = 0.9
_ORDERS = 2.0 ** np.arange(1, 7.1, 0.5)


def pass_band(series: Series, basis: Floats, noise_model: str) -> int:
    """Count the lowest frequencies to fit. `basis` spans the design's transform, orthonormally."""
    if series.pass_band or noise_model == "ols":
        return series.pass_band or series.n_volumes
    power, free = _noise_power(series, basis)
    if (stop := _stop_band(power, free)) is None:
        return series.n_volumes
    band = _intact(power, free, stop)
    if band - within(basis, band)[0].shape[1] < FEWEST_DOF:
        raise InputError(
            f"the run was low-pass filtered, which leaves {band} of its {series.n_volumes} "
            f"frequencies for {basis.shape[1]} regressors. Analyse the unfiltered images, or use "
            "fewer confounds."
        )
    return band


def within(basis: Floats, band: int) -> tuple[Floats, Floats]:
    """Confine an orthonormal basis to a band. Also give what turns its coefficients back."""
    left, lengths, right = svd(basis[:band])
    kept = lengths > 1e-6
    return left[:, kept], right[kept].T / lengths[kept]


def _noise_power(series: Series, basis: Floats) -> tuple[Floats, Floats]:
    """Give the voxels' mean noise power at each frequency, and the share that the design leaves.

    Residuals are free of the task, but the fit leaks power into frequencies that had none. So the
    lesser of their power and the data's is taken. What voxels share is left out, because a response
    that the design lacks is as smooth as filtered noise.
    """
    voxels = np.flatnonzero(series.usable)
    data = series.coefficients[voxels[:: -(-len(voxels) // _SAMPLE)]].astype(float)
    residuals = data - data @ basis @ basis.T
    if len(data) >= _FEWEST_FOR_SHARED:
        shared = residuals.mean(axis=0)
        residuals -= np.outer(residuals @ shared, shared) / (shared @ shared + 1e-30)
    weights = 1 / ((residuals**2).sum(axis=1) + 1e-30)
    free = np.clip(1 - (basis**2).sum(axis=1), 1e-9, 1)
    return np.minimum(weights @ data**2, weights @ residuals**2 / free) + 1e-30, free


def _stop_band(power: Floats, free: Floats) -> int | None:
    """Find the first frequency beyond which power has fallen faster than unfiltered noise can."""
    sums, counts = (np.append(0, np.cumsum(each)) for each in (power * free, free))
    k = np.arange(1, len(power) - _FEWEST_FREQUENCIES // 2)
    end = np.minimum(2 * k, len(power))
    below, above = counts[k // 2] - counts[k // 4], counts[end] - counts[k]
    fallen = (sums[k // 2] - sums[k // 4]) * above > _FALL * (sums[end] - sums[k]) * below
    found = k[fallen & (below > _FEWEST_FREQUENCIES / 2) & (above > _FEWEST_FREQUENCIES / 4)]
    return int(found[0]) if len(found) else None


def _intact(power: Floats, free: Floats, stop: int) -> int:
    """Fit a power law times a Butterworth filter, and count the frequencies of high gain."""
    k = np.arange(stop // 6, min(len(power), stop + stop // 10 + 2)) + 0.5
    weight, logs = free[k.astype(int)] / k, np.log(power[k.astype(int)])
    weight /= weight.sum()
    cuts, orders = (
        each.ravel() for each in np.meshgrid(np.linspace(0.25, 1.2, 60) * stop, _ORDERS)
    )
    floor = np.log(power[stop:].mean()) - logs[k < stop / 2].mean()
    gains = np.logaddexp(-2 * np.log1p((k / cuts[:, None]) ** orders[:, None]), floor)
    rest = logs - gains
    rest -= (rest @ weight)[:, None]
    trend = np.log(k) - np.log(k) @ weight
    slopes = np.clip(rest @ (weight * trend) / (weight @ trend**2), -1.5, 0)
    best = np.argmin((rest - slopes[:, None] * trend) ** 2 @ weight)
    return int(min(stop, cuts[best] * (1 / _LEAST_GAIN - 1) ** (1 / orders[best])))
