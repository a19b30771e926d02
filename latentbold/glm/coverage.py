"""Which of a participant's voxels are analysed, and what became of the others."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latentbold.core.errors import InputError, Note, listing
from latentbold.geometry.maps import read_mask


class Coverage(NamedTuple):
    """How many voxels are in any run's mask, are in every run's mask, and have usable data."""

    in_any: int
    in_every: int
    analysed: int

    def notes(self, about: str) -> list[Note]:
        """Tell of any voxels that were lost."""
        if self.analysed == self.in_any:
            return []
        text = (
            f"{about}: of {self.in_any:,} voxels, {self.in_any - self.in_every:,} lie outside some "
            f"run's mask, and {self.in_every - self.analysed:,} are constant, not finite or "
            "without a positive mean in some run. They are missing from the maps."
        )
        return [Note(text, warn=self.analysed < 0.9 * self.in_any)]


def common_mask(paths: Sequence[Path]) -> tuple[np.ndarray, int]:
    """Return the voxels that are in every run's brain mask, and the number that are in any."""
    masks = [read_mask(path) for path in paths]
    common = np.all(masks, axis=0)
    if not common.any():
        sizes = (f"{path.name} ({mask.sum():,})" for path, mask in zip(paths, masks, strict=True))
        raise InputError(
            f"No voxel is in all of these masks (with their sizes): {listing(sizes)}. "
            "Mend them, or add the run at fault to data.exclude."
        )
    return common, int(np.any(masks, axis=0).sum())
