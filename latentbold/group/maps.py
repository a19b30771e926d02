"""Participants' maps, stacked over the voxels that enough of them have."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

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
        first, second = self.within(other.mask[self.mask]), other.within(self.mask[other.mask])
        values, variances = first.values.astype(float) - second.values, None
        if first.variances is not None and second.variances is not None:
            variances = first.variances + second.variances
        present, counts = (~np.isnan(values)).sum(axis=0), None
        if first.counts is not None and second.counts is not None:
            counts = np.minimum(first.counts, second.counts)
            counts[first.mask] = present
        difference = replace(first, values=values, variances=variances, counts=counts)
        return difference.within(present >= _needed(len(values), self.min_coverage))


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
        values, covered, grids = zip(*pool.map(lambda s: _compact(*s), sources), strict=True)
    names, count = [name_of(image) for image, _ in sources], len(images)
    grid = require_one_geometry({f"{names[i]} (map {i + 1})": each for i, each in enumerate(grids)})
    counts = np.zeros(grid.shape, np.int32)
    for index in range(count):
        counts += covered[index] & covered[index + count] if variances else covered[index]
    mask = counts >= _needed(count, min_coverage)
    stack = np.full((len(sources), mask.sum()), np.nan, np.float32)
    for row, own, inside in zip(stack, values, covered, strict=True):
        row[inside[mask]] = own[mask[inside]]
    sizes = np.array([len(own) for own in values])
    if (empty := np.isnan(stack).all(axis=1)).any():
        raise InputError(
            f"{names[np.where(empty, sizes, np.inf).argmin()]} has no data at any voxel that the "
            "other maps have (NaN and, without a mask, zero count as missing). Mend it, or leave "
            "the participant out."
        )
    for name, row in zip(names[count:], stack[count:], strict=True):
        if (row < 0).any():
            raise InputError(f"{name} has negative values, so it is not a variance map.")
    within = stack[count:] if variances else None
    if within is not None:
        stack[:count][np.isnan(within)] = np.nan
    return Maps(stack[:count], mask, grid.affine, within, sizes[:count], grid, counts, min_coverage)


def load_files(files: Sequence[MapFiles], threads: int, min_coverage: float) -> Maps:
    """Read one contrast's maps, or the difference of two contrasts'."""
    first, *others = (
        load_maps(each.paths, each.masks, each.variances, threads, min_coverage) for each in files
    )
    return first.minus(others[0]) if others else first


def _needed(participants: int, min_coverage: float) -> int:
    return math.ceil(participants * min_coverage - 1e-9)


def _compact(image: ImageLike, mask: ImageLike | None) -> tuple[np.ndarray, np.ndarray, Geometry]:
    values, grid = load_map(image, mask)
    values = np.ascontiguousarray(values)
    covered = ~np.isnan(values)
    return values[covered], covered, grid
