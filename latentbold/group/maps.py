"""Participants' maps, stacked over the voxels that enough of them have."""

import math
import mmap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from latentbold.core.errors import InputError
from latentbold.core.validation import checked
from latentbold.geometry.base import Geometry, require_one_geometry, unmask
from latentbold.geometry.maps import ImageLike, load_map, name_of
from latentbold.geometry.volumes import geometry_for
from latentbold.group.settings import MIN_COVERAGE, Coverage
from latentbold.group.study import MapFiles


@dataclass(frozen=True)
class Maps:
    """One map a participant.

    Attributes
    ----------
    values, variances : ndarray, shape (participants, voxels in `mask`)
        Effects, which are NaN where a participant has none, and any first-level variances.
    coverage : ndarray or None
        How many voxels each map had, before those that too few have were left out.
    geometry : Geometry
        Where the voxels lie. By default, where the mask's shape and `affine` put them.
    counts : ndarray or None
        How many participants have each voxel of the whole image.
    min_coverage : float
        The share of the participants that a voxel needs. At 1, no test goes without anyone.
    """

    values: np.ndarray
    mask: np.ndarray
    affine: np.ndarray
    variances: np.ndarray | None = None
    coverage: np.ndarray | None = None
    geometry: Geometry = None  # type: ignore[assignment]
    counts: np.ndarray | None = None
    min_coverage: float = MIN_COVERAGE

    def __post_init__(self) -> None:
        if self.geometry is None:
            object.__setattr__(self, "geometry", geometry_for(self.mask.shape, self.affine))

    def within(self, keep: np.ndarray) -> "Maps":
        """The maps at a boolean selection of their voxels."""
        if keep.all():
            return self
        variances = None if self.variances is None else self.variances[:, keep]
        mask = unmask(keep, self.mask)
        return replace(self, values=self.values[:, keep], mask=mask, variances=variances)

    def minus(self, other: "Maps") -> "Maps":
        """Each participant's difference. Its variance leaves out the two maps' covariance."""
        require_one_geometry({"the first maps": self.geometry, "the second": other.geometry})
        both = self.mask & other.mask
        ours, theirs = np.flatnonzero(both[self.mask]), np.flatnonzero(both[other.mask])
        pairs = zip(self.values, other.values, strict=True)
        present = np.asarray(sum(~np.isnan(a[ours] + b[theirs]) for a, b in pairs))
        kept = present >= _needed(len(self.values), self.min_coverage)
        ours, theirs = ours[kept], theirs[kept]

        def combined(operation: np.ufunc, first: np.ndarray, second: np.ndarray) -> np.ndarray:
            found = first.take(ours, axis=1)
            for row, own in zip(found, second, strict=True):
                operation(row, own[theirs], out=row)
            return found

        values, variances, counts = combined(np.subtract, self.values, other.values), None, None
        if self.variances is not None and other.variances is not None:
            variances = combined(np.add, self.variances, other.variances)
        if self.counts is not None and other.counts is not None:
            counts = np.minimum(self.counts, other.counts)
            counts[both] = present
        mask = unmask(kept, both)
        return replace(self, values=values, mask=mask, variances=variances, counts=counts)


@checked
def load_maps(
    images: Sequence[ImageLike],
    masks: Sequence[ImageLike | None] | None = None,
    variances: Sequence[ImageLike] | None = None,
    threads: PositiveInt = 1,
    min_coverage: Coverage = MIN_COVERAGE,
) -> Maps:
    """Read one image for each participant, keeping the voxels that `min_coverage` of them have.

    NaN is missing. So is everything outside a map's mask or, for a map without one, exact zeros.
    """
    if len(images) == 0:
        raise InputError("There are no maps to load.")
    sources = list(zip(images, masks or [None] * len(images), strict=True))
    sources += [(image, None) for image in variances or []]
    with ThreadPoolExecutor(threads) as pool:
        read = list(pool.map(lambda source: _Compact.read(*source), sources))
    names, count = [name_of(image) for image, _ in sources], len(images)
    grid = require_one_geometry({f"{names[i]} (map {i + 1})": m.grid for i, m in enumerate(read)})
    sizes, counts = np.array([len(own.values) for own in read]), np.zeros(grid.shape, np.int32)
    for index in range(count):
        counts += read[index].covered & read[index + count if variances else index].covered
    mask = counts >= _needed(count, min_coverage)
    stack, empty = np.empty((len(sources), mask.sum()), np.float32), np.zeros(len(sources), bool)
    for index in reversed(range(len(sources))):  # each map's memory is freed as the stack fills
        stack[index] = read.pop().at(mask)
        empty[index] = np.isnan(stack[index]).all()
    if empty.any():
        raise InputError(
            f"{names[np.where(empty, sizes, np.inf).argmin()]} has no data at any voxel that the "
            "other maps have (NaN and, without a mask, zero count as missing). Mend it, or leave "
            "the participant out."
        )
    for name, values, row in zip(names[count:], stack, stack[count:], strict=False):
        if (row < 0).any():
            raise InputError(f"{name} has negative values, so it is not a variance map.")
        values[np.isnan(row)] = np.nan
    within = stack[count:] if variances else None
    return Maps(stack[:count], mask, grid.affine, within, sizes[:count], grid, counts, min_coverage)


def load_files(files: Sequence[MapFiles], threads: int, min_coverage: float) -> Maps:
    """Read one contrast's maps, or the difference of two contrasts'."""
    first, *others = (
        load_maps(each.paths, each.masks, each.variances, threads, min_coverage) for each in files
    )
    return first.minus(others[0]) if others else first


def _needed(participants: int, min_coverage: float) -> int:
    return math.ceil(participants * min_coverage - 1e-9)


class _Compact(NamedTuple):
    """A map's values where it has any, and a bit for each voxel that says whether it does."""

    values: np.ndarray
    bits: np.ndarray
    grid: Geometry

    @classmethod
    def read(cls, image: ImageLike, mask: ImageLike | None) -> "_Compact":
        values, grid = load_map(image, mask)
        values = np.ascontiguousarray(values)
        covered = ~np.isnan(values)
        # Mapped memory goes back to the system when it is freed, where malloc would keep it.
        memory = mmap.mmap(-1, 4 * int(covered.sum()) + 4, access=mmap.ACCESS_COPY)
        kept = np.frombuffer(memory, np.float32)[:-1]
        kept[:] = values[covered]
        return cls(kept, np.packbits(covered), grid)

    @property
    def covered(self) -> np.ndarray:
        shape = self.grid.shape
        return np.unpackbits(self.bits, count=math.prod(shape)).view(bool).reshape(shape)

    def at(self, mask: np.ndarray) -> np.ndarray:
        covered, found = self.covered, np.full(mask.sum(), np.nan, np.float32)
        found[covered[mask]] = self.values[mask[covered]]
        return found
