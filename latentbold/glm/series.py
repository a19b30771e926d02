"""One run's in-mask time series: read, checked, smoothed and turned into cosine coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from latentbold.core.errors import InputError
from latentbold.geometry.blur import Singles
from latentbold.geometry.volumes import geometry_of

Flags = NDArray[np.bool_]
Mapper = Callable[..., Any]
"""``map``, or an executor's."""

_BLOCK = 256
_VOLUMES_A_TASK = 32
_FEWEST_FOR_A_LEVEL = 8


def cosine_transform(series: NDArray[Any], axis: int = 0) -> NDArray[Any]:
    """Rotate time into frequency. The transform is orthogonal, so least squares is unchanged."""
    return dct(series, norm="ortho", axis=axis)


@dataclass(frozen=True)
class Series:
    """The cosine transform of each voxel's series less its mean, with the mean kept apart.

    Only the rows of ``usable`` voxels mean anything. Voxels are in Fortran order.

    Attributes
    ----------
    n_volumes : the run's length. There are fewer coefficients if only a pass band is kept.
    pass_band : how many of the lowest frequencies to fit, if that is known already.
    are_voxels : whether the rows may learn about their noise from one another, as regions may not.
    """

    coefficients: Singles
    mean: Singles
    usable: Flags
    n_volumes: int
    pass_band: int | None = None
    are_voxels: bool = True

    def lowest(self, count: int) -> Series:
        """Keep only the lowest frequencies."""
        return replace(self, coefficients=self.coefficients[:, :count])

    def scale(self, scaling: str, counted: Flags) -> NDArray[np.float64]:
        """Give each voxel's factor, from its mean over the ``counted`` volumes."""
        if scaling == "none":
            return np.ones(len(self.mean))
        mean = self.mean.astype(float)
        if not counted.all():
            mean += self.coefficients @ cosine_transform(counted / counted.sum()).astype("f4")
        if scaling == "grand_mean":
            mean[:] = mean[self.usable].mean()
        return 100 / np.where(self.usable, mean, 100)


class Recording:
    """A run's raw values, as blocks by volumes by voxels.

    In that layout a volume is cheap to write, and a block can be transposed where it lies, so that
    the run is held in memory once.

    Attributes
    ----------
    blank : the volumes in which most of the brain is zero or not a number. Each voxel's mean stands
        in for them, so a design must take them out of the fit.
    """

    def __init__(self, image: Any, mask: Flags) -> None:
        self.name = image.get_filename() or "The image"
        self.geometry = geometry_of(image)
        index = np.flatnonzero(mask.ravel(order="F"))
        self.n_voxels = len(index)
        self.width = min(_BLOCK, self.n_voxels)
        self.index = index = self._blocked(index)
        self.blocks = np.empty((len(index), image.shape[3], self.width), np.float32)
        filled, level = np.empty((2, image.shape[3]))
        with np.errstate(all="ignore"):
            for volume, values in enumerate(self.geometry.stream(image, index)):
                self.blocks[:, volume] = values
                size = np.abs(values.ravel()[: self.n_voxels], dtype=np.float32)
                filled[volume], level[volume] = np.count_nonzero(size > 0), size.mean()
            self.blank = filled < filled.max() / 2
            if self.n_voxels >= _FEWEST_FOR_A_LEVEL:  # stored as scaled integers, 0 is not exact
                self.blank |= level < 1e-3 * np.quantile(np.nan_to_num(level), 0.75)
            for block in self.blocks if self.blank.any() else ():
                block[self.blank] = block[~self.blank].mean(axis=0, dtype=float)
            summary = np.stack([_describe(block) for block in self.blocks], axis=1)
        self._mean, self._sd = summary.reshape(2, -1)[:, : self.n_voxels]

    def _blocked(self, values: NDArray[Any]) -> NDArray[Any]:
        """Fill the last block with repeats of the last voxel."""
        return np.pad(values, (0, -len(values) % self.width), "edge").reshape(-1, self.width)

    def usable(self, scaling: str) -> Flags:
        """Find the voxels that are finite, vary, and have a baseline to scale by."""
        varying = np.isfinite(self._sd) & (self._sd > 0)
        if not varying.any():
            raise InputError(
                f"{self.name}: every voxel in the brain mask is constant or has a missing value. "
                "Check that the mask belongs to this image."
            )
        if scaling == "none":
            return varying
        positive = varying & (self._mean > self._sd / 2)
        if positive.sum() <= varying.sum() / 2:
            raise InputError(
                f"{self.name} cannot be scaled to percent of its mean, because the mean is not "
                f"positive (or is near 0) in {(varying & ~positive).sum():,} of {varying.sum():,} "
                'voxels. If the data were demeaned or standardised, set scaling = "none".'
            )
        return positive

    def series(self, fwhm: float, usable: Flags, mapper: Mapper, *, last: bool) -> Series:
        """Smooth and transform. The ``last`` call works in place and spends the recording."""
        blocks = self.blocks if last else self.blocks.copy()
        if not usable.all():
            missing = np.nonzero(self._blocked(~usable))
            blocks[missing[0], :, missing[1]] = 0
        if fwhm > 0:
            self._smooth(blocks, fwhm, usable, mapper)
        groups = np.array_split(blocks, -(-len(blocks) // 8))
        means = np.concatenate(list(mapper(_transform, groups))).ravel()
        coefficients = blocks.reshape(-1, blocks.shape[1])
        return Series(
            coefficients[: self.n_voxels], means[: self.n_voxels], usable, len(self.blank)
        )

    def _smooth(self, blocks: Singles, fwhm: float, usable: Flags, mapper: Mapper) -> None:
        """Replace each voxel by a Gaussian-weighted mean of the usable voxels around it."""
        new_smoother = self.geometry.smoother(self.index, fwhm)
        inside = self._blocked(usable).astype(np.float32)
        weight = inside / np.maximum(new_smoother()(inside), 1)

        def some_volumes(start: int) -> None:
            blur = new_smoother()
            for volume in range(start, min(start + _VOLUMES_A_TASK, blocks.shape[1])):
                np.multiply(blur(blocks[:, volume]), weight, out=blocks[:, volume])

        list(mapper(some_volumes, range(0, blocks.shape[1], _VOLUMES_A_TASK)))


def _describe(block: Singles) -> Singles:
    """Mean and SD of each column. Measuring from the first row makes a constant's SD exactly 0."""
    change = block - block[0]
    shift = change.mean(axis=0)
    variance = np.einsum("tv,tv->v", change, change) / len(block) - shift**2
    return np.stack([block[0] + shift, np.sqrt(np.maximum(variance, 0))])


def _transform(blocks: Singles) -> Singles:
    """Overwrite each block with its voxels' coefficients, a voxel a row; return the means."""
    means = blocks.mean(axis=1)
    for block, mean in zip(blocks, means, strict=True):
        block.reshape(block.shape[::-1])[:] = cosine_transform(block - mean).T
    return means
