"""Participants' maps, stacked over the voxels that they all have."""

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
from latentbold.group.study import MapFiles


@dataclass(frozen=True)
class Maps:
    """One map a participant.

    Attributes
    ----------
    values, variances : ndarray, shape (participants, voxels in `mask`)
        Effects, and optionally their first-level variances.
    coverage : ndarray or None
        How many voxels each map had, before those that others lack were left out.
    geometry : Geometry
        Where the voxels lie. By default, where the mask's shape and `affine` put them.
    """

    values: np.ndarray
    mask: np.ndarray
    affine: np.ndarray
    variances: np.ndarray | None = None
    coverage: np.ndarray | None = None
    geometry: Geometry = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.geometry is None:
            object.__setattr__(self, "geometry", geometry_for(self.mask.shape, self.affine))

    def within(self, keep: np.ndarray) -> "Maps":
        """The maps at a boolean selection of their voxels."""
        variances = None if self.variances is None else self.variances[:, keep]
        mask = unmask(keep, self.mask)
        return replace(self, values=self.values[:, keep], mask=mask, variances=variances)


@checked
def load_maps(
    images: Sequence[ImageLike],
    masks: Sequence[ImageLike | None] | None = None,
    variances: Sequence[ImageLike] | None = None,
    threads: PositiveInt = 1,
) -> Maps:
    """Read one image for each participant, keeping the voxels that all of them have.

    NaN is missing. So is everything outside a map's mask or, for a map without one, exact zeros.
    """
    if len(images) == 0:
        raise InputError("There are no maps to load.")
    sources = list(zip(images, masks or [None] * len(images), strict=True))
    sources += [(image, None) for image in variances or []]
    with ThreadPoolExecutor(threads) as pool:
        values, covered, grids = zip(*pool.map(lambda s: _compact(*s), sources), strict=True)
    names = [name_of(image) for image, _ in sources]
    grid = require_one_geometry({f"{names[i]} (map {i + 1})": each for i, each in enumerate(grids)})
    mask, counts = np.ones(grid.shape, bool), np.array([len(row) for row in values])
    for index in np.argsort(-counts, kind="stable"):
        mask &= covered[index]
        if not mask.any():
            raise InputError(
                f"{names[index]} has no data at any voxel that the other maps have (NaN and, "
                "without a mask, zero count as missing). Mend it, or leave the participant out."
            )
    stack = np.stack([row[mask[inside]] for row, inside in zip(values, covered, strict=True)])
    count = len(images)
    for name, row in zip(names[count:], stack[count:], strict=True):
        if (row < 0).any():
            raise InputError(f"{name} has negative values, so it is not a variance map.")
    within = stack[count:] if variances else None
    return Maps(stack[:count], mask, grid.affine, within, counts[:count], grid)


def load_files(files: Sequence[MapFiles], threads: int) -> Maps:
    """Read several sets of maps, one after the other, over the voxels that all of them have."""
    return load_maps(
        [path for each in files for path in each.paths],
        [mask for each in files for mask in each.masks],
        [variance for each in files for variance in each.variances or []],
        threads,
    )


def _compact(image: ImageLike, mask: ImageLike | None) -> tuple[np.ndarray, np.ndarray, Geometry]:
    values, grid = load_map(image, mask)
    values = np.ascontiguousarray(values)
    covered = ~np.isnan(values)
    return values[covered], covered, grid
