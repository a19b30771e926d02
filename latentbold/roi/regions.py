"""Regions of interest, laid on the grid of the data."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from latentbold.core.errors import InputError, listing
from latentbold.geometry.images import Grid
from latentbold.geometry.maps import ImageLike, load_volume, name_of

_MOST_VOXELS = 50_000_000  # examined for one region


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


def spheres(centres: Sequence[Sequence[float]], radius: float, grid: Grid) -> Region:
    """The voxels whose centres lie within `radius` mm of any of `centres` (mm)."""
    points = np.atleast_2d(np.asarray(centres, float))

    def ball(centre: np.ndarray) -> np.ndarray:
        box = _corners(centre - radius, centre + radius)
        return _voxels(box, grid, lambda mm: np.linalg.norm(mm - centre, axis=1) <= radius + 1e-4)

    return _region(np.unique(np.concatenate([ball(centre) for centre in points]), axis=0), grid)


def from_image(
    image: ImageLike,
    grid: Grid,
    labels: Collection[int] | None = None,
    threshold: float | None = None,
) -> Region:
    """The voxels of an image that hold one of `labels`, reach `threshold`, or else are not zero.

    Labels and masks are resampled to the nearest voxel, and values to be thresholded linearly.
    """
    values, source = load_volume(image)
    values, affine = np.nan_to_num(values), source.affine
    chosen = _chosen(values, labels, threshold, name_of(image))
    if not chosen.any():
        return Region(np.zeros(grid.shape, bool), 0)

    def inside(mm: np.ndarray) -> np.ndarray:
        if threshold is None:
            return sample(chosen, affine, mm)
        from scipy import ndimage

        at = _apply(np.linalg.inv(affine), mm).round(4).T
        reached = ndimage.map_coordinates(values, at, order=1, mode="nearest") >= np.float32(
            threshold
        )
        return np.asarray(reached & sample(np.ones_like(chosen), affine, mm))

    indices = np.argwhere(chosen)
    box = _apply(affine, _corners(indices.min(axis=0) - 1, indices.max(axis=0) + 1))
    return _region(_voxels(box, grid, inside), grid)


def sample(volume: np.ndarray, affine: np.ndarray, points: ArrayLike) -> np.ndarray:
    """The value of the voxel nearest to each point (mm); zero beyond the edge."""
    indices = np.floor(_apply(np.linalg.inv(affine), np.asarray(points)) + 0.5 + 1e-4).astype(int)
    within = _within(indices, volume.shape)
    values = np.zeros(len(indices), volume.dtype)
    values[within] = volume[tuple(indices[within].T)]
    return values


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


def _voxels(box: np.ndarray, grid: Grid, inside: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Indices, on the grid continued without end, of the points in a box (mm) that are `inside`."""
    corners = _apply(np.linalg.inv(grid.affine), box)
    low, high = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
    if np.prod(high - low + 1) > _MOST_VOXELS:
        raise InputError("The region is far larger than a brain. Check its size and its units.")
    indices = np.indices((high - low + 1).astype(int)).reshape(3, -1).T + low.astype(int)
    return np.asarray(indices[inside(_apply(grid.affine, indices))])


def _region(indices: np.ndarray, grid: Grid) -> Region:
    mask = np.zeros(grid.shape, bool)
    mask[tuple(indices[_within(indices, grid.shape)].T)] = True
    return Region(mask, len(indices))


def _within(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(((indices >= 0) & (indices < shape)).all(axis=1))


def _corners(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.array(list(product(*zip(low, high, strict=True))), float)


def _apply(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(points @ affine[:3, :3].T + affine[:3, 3])
