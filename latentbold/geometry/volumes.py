"""The two geometries that NIfTI files hold: volumes, and lists of regions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Self

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike

from latentbold.core.errors import InputError
from latentbold.geometry.base import Geometry, Smoother
from latentbold.geometry.blur import Blur
from latentbold.geometry.streaming import stream_voxels

_MOST_VOXELS = 50_000_000  # examined for one region
# The 18 voxels that share a face or an edge with a voxel, as in SPM.
_TOUCHING = np.array([s for s in product((-1, 0, 1), repeat=3) if 0 < np.abs(s).sum() < 3])


@dataclass(frozen=True, eq=False)
class _Nifti(Geometry):
    """What follows from being stored as a three-dimensional array with an affine."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, image: nib.Nifti1Image) -> Self:
        """Take the shape and the affine of an image."""
        return cls((*image.shape, 1, 1)[:3], image.affine)

    @property
    def voxel_mm(self) -> np.ndarray:
        """The voxel's size along each axis."""
        return nib.affines.voxel_sizes(self.affine)

    def matches(self, other: Geometry) -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def stream(self, image: Any, index: np.ndarray) -> Iterator[np.ndarray]:
        return stream_voxels(image, index)

    def image(self, values: np.ndarray, mask: np.ndarray, outside: float = 0) -> nib.Nifti1Image:
        dtype = {"b": np.uint8, "i": np.int32, "u": np.int32}.get(values.dtype.kind, np.float32)
        volume = np.full(mask.shape, outside, dtype=dtype, order="F")
        volume[mask] = values
        image = nib.Nifti1Image(volume, self.affine)
        image.header.set_xyzt_units("mm")
        return image

    def coordinates(self, mask: np.ndarray) -> np.ndarray:
        return apply_affine(self.affine, np.argwhere(mask))

    def select(
        self, box: np.ndarray, inside: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, int]:
        ends = apply_affine(np.linalg.inv(self.affine), corners(box))
        low, high = np.floor(ends.min(axis=0)), np.ceil(ends.max(axis=0))
        if np.prod(high - low + 1) > _MOST_VOXELS:
            raise InputError("The region is far larger than a brain. Check its size and its units.")
        indices = np.indices((high - low + 1).astype(int)).reshape(3, -1).T + low.astype(int)
        indices = indices[inside(apply_affine(self.affine, indices))]
        mask = np.zeros(self.shape, bool)
        mask[tuple(indices[_within(indices, self.shape)].T)] = True
        return mask, len(indices)

    def __str__(self) -> str:
        sizes = " x ".join(f"{size:.3g}" for size in self.voxel_mm)
        corner = ", ".join(f"{value:.4g}" for value in self.affine[:3, 3])
        axes = "".join(axis or "?" for axis in nib.aff2axcodes(self.affine))
        return f"{' x '.join(map(str, self.shape))} voxels of {sizes} mm ({axes}) from ({corner})"


class Grid(_Nifti):
    """The voxels of a volume: its `shape`, and the `affine` that places them in mm."""

    is_anatomical = True

    def neighbours(self, mask: np.ndarray) -> np.ndarray:
        padded, count = np.pad(mask, 1), int(mask.sum())
        positions = np.flatnonzero(padded)
        numbers = np.full(padded.size, count, np.int32)
        numbers[positions] = np.arange(count)
        offsets = _TOUCHING @ [padded.shape[1] * padded.shape[2], padded.shape[2], 1]
        return numbers.take(positions[:, None] + offsets)

    def smoother(self, index: np.ndarray, fwhm: float) -> Callable[[], Smoother]:
        places = [axis - axis.min() for axis in np.unravel_index(index, self.shape[::-1])]
        box = tuple(int(axis.max()) + 1 for axis in places)
        sigmas = fwhm / np.sqrt(8 * np.log(2)) / self.voxel_mm[::-1]
        return partial(Blur, box, sigmas, np.asarray(np.ravel_multi_index(places, box)))


class RegionList(_Nifti):
    """One value for each of several regions, stored as an image with a single row of voxels."""

    is_anatomical = False

    def neighbours(self, mask: np.ndarray) -> np.ndarray:
        return np.empty((mask.sum(), 0), np.int32)


def geometry_for(shape: tuple[int, ...], affine: np.ndarray) -> Geometry:
    """Return the geometry of an array. One row of voxels is a list of regions."""
    shape = (*shape, 1, 1)[:3]
    is_row = sum(length > 1 for length in shape) < 2
    return RegionList(shape, affine) if is_row else Grid(shape, affine)


def geometry_of(image: Any) -> Geometry:
    """Return the geometry of a nibabel image."""
    return geometry_for(image.shape, image.affine)


def sample(volume: np.ndarray, affine: np.ndarray, points: ArrayLike) -> np.ndarray:
    """The value of the voxel nearest to each point (mm); zero beyond the edge."""
    indices = np.floor(apply_affine(np.linalg.inv(affine), points) + 0.5 + 1e-4).astype(int)
    within = _within(indices, volume.shape)
    values = np.zeros(len(indices), volume.dtype)
    values[within] = volume[tuple(indices[within].T)]
    return values


def corners(points: np.ndarray) -> np.ndarray:
    """Return the eight corners of the box around some points."""
    return np.array(list(product(*zip(points.min(axis=0), points.max(axis=0), strict=True))), float)


def _within(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(((indices >= 0) & (indices < shape)).all(axis=1))
