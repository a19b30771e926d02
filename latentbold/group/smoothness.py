"""How smooth residual maps are, by SPM's estimate and by AFNI's two.

Each function takes residuals of shape (participants, voxels in `mask`).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from latentbold.core.errors import InputError
from latentbold.geometry.base import unmask
from latentbold.group.random_fields import full_cells
from latentbold.stats.linear_model import dot

_MOST_IMAGES = 64


@dataclass(frozen=True)
class MixedAcf:
    """A spatial autocorrelation with a Gaussian core and an exponential tail (Cox et al., 2017)."""

    a: float
    b: float
    c: float

    def __call__(self, r: np.ndarray) -> np.ndarray:
        """The correlation at a distance of `r` mm."""
        core, tail = np.exp(-(r**2) / (2 * self.b**2)), np.exp(-r / self.c)
        return np.asarray(self.a * core + (1 - self.a) * tail)

    def radius(self, correlation: float) -> float:
        """The distance in mm at which the correlation has fallen to this."""
        r = np.linspace(10 * max(self.b, self.c), 0, 4000)
        return float(np.interp(correlation, self(r), r))


def describe(fwhm_mm: np.ndarray) -> str:
    """Word a smoothness for tables and the report."""
    return "FWHM " + " x ".join(f"{width:.1f}" for width in fwhm_mm) + " mm"


def spm_fwhm(residuals: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """FWHM along each axis, in voxels, from the gradients of standardised residuals."""
    corners = _cubes(mask)
    count = len(residuals)
    chosen = np.floor(np.linspace(0, count - 1, min(count, _MOST_IMAGES)) + 0.5).astype(int)
    length, index = np.sqrt(dot(residuals, residuals)), unmask(np.arange(mask.sum()), mask)
    here = index[tuple(corners.T)]
    beside = np.stack([index[tuple((corners + step).T)] for step in np.eye(3, dtype=int)])
    products = np.zeros((3, 3, len(corners)))
    for row in chosen:
        unit = residuals[row].astype(float) / length
        slopes = unit[beside] - unit[here]
        products += slopes[:, None] * slopes
    roughness = products.T * (count / len(chosen) / (4 * np.log(2)))
    resels_per_voxel = np.sqrt(np.linalg.det(roughness).clip(0)).mean()
    along = np.sqrt(np.diagonal(roughness, axis1=1, axis2=2)).mean(axis=0)
    return np.asarray(np.cbrt(along.prod() / resels_per_voxel) / along)


def classic_fwhm(residuals: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The Gaussian FWHM along each axis, in voxels, that gives the correlation of neighbours."""
    _cubes(mask)
    index, widths = unmask(np.arange(mask.sum()), mask), []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        pairs = np.argwhere(full_cells(mask, (axis,)))
        first, second = index[tuple(pairs.T)], index[tuple((pairs + step).T)]
        rows = (row.astype(float) for row in residuals)
        ratios = [(row[second] - row[first]).var(ddof=1) / row.var(ddof=1) for row in rows]
        correlation = 1 - np.array(ratios) / 2
        width = np.sqrt(-2 * np.log(2) / np.log(correlation.clip(1e-6, 1 - 1e-6)))
        widths.append(np.exp(np.log(width).mean()))
    return np.array(widths)


def mixed_acf(residuals: np.ndarray, mask: np.ndarray, voxel_mm: np.ndarray) -> MixedAcf:
    """Fit the mixed model to the residuals' correlation at each distance."""
    from scipy import optimize

    width = np.cbrt((classic_fwhm(residuals, mask) * voxel_mm).prod())
    reach = max(2.999 * width, 3.999 * np.cbrt(voxel_mm.prod()))
    r, correlation = _correlations(residuals, mask[_bounding_box(mask)], voxel_mm, reach)
    fits = [
        optimize.least_squares(
            lambda p: MixedAcf(*p)(r) - correlation,
            [a, 0.6 * width, 0.6 * width],
            bounds=([0.006, 0.01 * width, 0.01 * width], [0.994, 6 * width, 6 * width]),
        )
        for a in (0.3, 0.9)
    ]
    return MixedAcf(*min(fits, key=lambda fit: fit.cost).x.tolist())


def distances(shape: tuple[int, ...], voxel_mm: np.ndarray) -> np.ndarray:
    """Each voxel's distance in mm from the first, on a grid that wraps around."""
    axes = [fft.fftfreq(n, 1 / n) * mm for n, mm in zip(shape, voxel_mm, strict=True)]
    return np.asarray(np.sqrt(sum(axis**2 for axis in np.ix_(*axes))))


def _correlations(
    residuals: np.ndarray, mask: np.ndarray, voxel_mm: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    margin = np.minimum(np.ceil(reach / voxel_mm).astype(int), mask.shape)
    shape = tuple(fft.next_fast_len(int(n), True) for n in mask.shape + margin)

    def lagged_products(rows: Iterable[np.ndarray]) -> np.ndarray:
        power = sum(np.abs(fft.rfftn(unmask(row, mask), shape)) ** 2 for row in rows)
        return np.asarray(fft.irfftn(power, shape))

    rows = (row.astype(float) for row in residuals)
    products = lagged_products((x - x.mean()) / x.std(ddof=1) for x in rows) / len(residuals)
    pairs, r = lagged_products([np.ones(mask.sum())]), distances(shape, voxel_mm)
    usable = (r <= reach) & (pairs > 5)
    order = np.argsort(r[usable])
    r, correlation = r[usable][order], (products[usable] / (pairs[usable] - 1))[order]
    starts = [0]
    while (end := np.searchsorted(r, r[starts[-1]] * 1.01, "right")) < len(r):
        starts.append(int(end))
    counts = np.diff([*starts, len(r)])
    return np.add.reduceat(r, starts) / counts, np.add.reduceat(correlation, starts) / counts


def _cubes(mask: np.ndarray) -> np.ndarray:
    corners = np.argwhere(full_cells(mask, (0, 1, 2)))
    if len(corners) == 0:
        raise InputError(
            "The analysis mask is too thin to estimate smoothness in three dimensions. "
            "Use a permutation correction."
        )
    return corners


def _bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds a mask."""
    return tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(mask))
