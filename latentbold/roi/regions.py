"""Regions of interest, laid on the grid of the data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from nibabel.affines import apply_affine
from pydantic import PositiveFloat

from latentbold.core.errors import InputError, listing
from latentbold.core.settings import Several
from latentbold.core.validation import checked
from latentbold.geometry.base import Geometry
from latentbold.geometry.maps import ImageLike, name_of, read_volume
from latentbold.geometry.volumes import corners, sample
from latentbold.roi.settings import Radius, Roi

WHOLE = "analysis mask"


@dataclass(frozen=True)
class Region:
    """A region's voxels on a grid. `size` also counts those that fall beyond the grid's edge."""

    mask: np.ndarray
    size: int

    @cached_property
    def _indices(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.mask)

    def mean(self, volume: np.ndarray) -> tuple[float, int]:
        """The mean over the voxels that are not NaN, and their number. No voxels give NaN."""
        values = volume[self._indices]
        values = values[np.isfinite(values)]
        return float(values.mean(dtype=float)) if len(values) else np.nan, len(values)


@checked
def spheres(centres: Sequence[Sequence[float]], radius: Radius, grid: Geometry) -> Region:
    """The voxels whose centres lie within `radius` mm of any of `centres` (mm)."""
    points = np.atleast_2d(np.asarray(centres, float))

    def inside(mm: np.ndarray) -> np.ndarray:
        near = np.zeros(len(mm), bool)
        for centre in points:
            near |= np.linalg.norm(mm - centre, axis=1) <= radius + 1e-4
        return near

    return Region(*grid.select(np.vstack([points - radius, points + radius]), inside))


@checked
def from_image(
    image: ImageLike,
    grid: Geometry,
    labels: Several[int] | None = None,
    threshold: PositiveFloat | None = None,
) -> Region:
    """The voxels of an image that hold one of `labels`, reach `threshold`, or else are not zero.

    Labels and masks are resampled to the nearest voxel, and values to be thresholded linearly.
    """
    if labels is not None and threshold is not None:
        raise InputError("from_image: give only one of `labels` and `threshold`.")
    values, source = read_volume(image)
    values, affine = np.nan_to_num(values), source.affine
    chosen = _chosen(values, labels, threshold, name_of(image))
    if not chosen.any():
        return Region(np.zeros(grid.shape, bool), 0)

    def inside(mm: np.ndarray) -> np.ndarray:
        if threshold is None:
            return sample(chosen, affine, mm)
        from scipy import ndimage

        at = apply_affine(np.linalg.inv(affine), mm).round(4).T
        reached = ndimage.map_coordinates(values, at, order=1, mode="nearest") >= np.float32(
            threshold
        )
        return np.asarray(reached & sample(np.ones_like(chosen), affine, mm))

    indices = np.argwhere(chosen)
    box = apply_affine(
        affine, corners(np.array([indices.min(axis=0) - 1, indices.max(axis=0) + 1]))
    )
    return Region(*grid.select(box, inside))


def from_spec(spec: Roi, grid: Geometry) -> Region:
    """Draw one of a plan's regions."""
    if spec.image:
        return from_image(spec.image, grid, spec.labels or None, spec.threshold)
    return spheres(spec.spheres, spec.radius or 0, grid)


def _chosen(
    values: np.ndarray, labels: Collection[int] | None, threshold: float | None, name: str
) -> np.ndarray:
    if threshold is not None:
        if values.max() > 50 and 0 < threshold < 1 and (values == values.round()).all():
            raise InputError(
                f"{name} holds whole numbers up to {values.max():g}, so a threshold of {threshold} "
                "keeps them all. If they are percentages, give the threshold as a percentage."
            )
        return np.asarray(values >= np.float32(threshold))
    present = np.unique(values[values != 0])
    if labels is None:
        if len(present) > 2 and present.min() > 0 and present.max() <= 1.001:
            raise InputError(f"{name} holds probabilities. Give the region a `threshold`.")
        return np.asarray(values != 0)
    if not np.allclose(present, present.round(), atol=0.01):
        raise InputError(
            f"{name} holds fractions, not labels. Use `threshold` in place of `labels`."
        )
    if absent := sorted(set(labels) - set(present.round())):
        raise InputError(
            f"{name} has no voxel with the label {listing(absent)}. "
            f"Its labels are: {listing(np.unique(present.round().astype(int)))}."
        )
    return np.isin(values.round(), list(labels))
