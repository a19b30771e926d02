"""What every kind of image must tell: statistics see flat arrays, and ask a geometry the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from latentbold.core.errors import InputError, listing

Smoother = Callable[[np.ndarray], np.ndarray]


class Geometry(ABC):
    """The elements of a map, such as voxels or regions, and where they lie.

    A mask is a boolean array of `shape`. A flat array has one value for each element of a mask, in
    the order of ``array[mask]``.

    Attributes
    ----------
    affine
        Turns the indices of voxels into mm.
    is_anatomical
        Whether the elements are places in a brain. Only then do they have neighbours, and can be
        smoothed, drawn, or chosen by their coordinates.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    is_anatomical: ClassVar[bool]

    @abstractmethod
    def matches(self, other: "Geometry") -> bool:
        """Tell whether both put the same elements in the same places."""

    @abstractmethod
    def stream(self, image: Any, index: np.ndarray) -> Iterator[np.ndarray]:
        """Yield a series' values at each time, at positions counted in Fortran order."""

    @abstractmethod
    def image(self, values: np.ndarray, mask: np.ndarray, outside: float = 0) -> Any:
        """Make a nibabel image from a flat array."""

    @abstractmethod
    def coordinates(self, mask: np.ndarray) -> np.ndarray:
        """Return x, y and z of each element of a mask, in mm."""

    @abstractmethod
    def neighbours(self, mask: np.ndarray) -> np.ndarray:
        """Return an int32 row for each element of a mask, listing those that touch it.

        Rows are filled up with the number of elements, which is one past the last of them.
        """

    def smoother(self, index: np.ndarray, fwhm: float) -> Callable[[], Smoother]:
        """Prepare Gaussian-weighted sums over the elements at positions as for `stream`.

        Each call of the result makes a smoother for one thread. An element's own weight is 1.
        """
        self.require_smoothable()
        raise NotImplementedError

    @abstractmethod
    def select(
        self, box: np.ndarray, inside: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, int]:
        """Mask the elements whose coordinates are `inside` a region, and give the region's size.

        `box` holds points, in mm, that enclose the region. The size also counts the elements that
        the region would have beyond the image's edge.
        """

    def require_smoothable(self) -> None:
        """Refuse to smooth elements that are not places in a brain."""
        if not self.is_anatomical:
            raise InputError(
                "The images are a list of regions, which smoothing would mix with one another. "
                "Set smoothing_fwhm = 0."
            )

    def mask_image(self, mask: np.ndarray) -> Any:
        """Make an image of a mask."""
        return self.image(mask[mask], mask)


def unmask(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Spread a flat array over the shape of its mask, with zeros elsewhere."""
    result = np.zeros(mask.shape, values.dtype)
    result[mask] = values
    return result


def require_one_geometry(grids: dict[str, Geometry]) -> Geometry:
    """Return the geometry that the named images share, or name the odd ones in an error."""
    kinds: list[list[str]] = []
    for name, grid in grids.items():
        kind = next((names for names in kinds if grids[names[0]].matches(grid)), None)
        if kind is None:
            kinds.append([name])
        else:
            kind.append(name)
    usual, *odd = sorted(kinds, key=len, reverse=True)
    if odd:
        described = "; ".join(f"{listing(names, 5)}: {grids[names[0]]}" for names in odd[:5])
        raise InputError(
            f"Maps are on different grids. {described}. The others, such as {usual[0]}, have "
            f"{grids[usual[0]]}. Resample them to one grid."
        )
    return grids[usual[0]]
