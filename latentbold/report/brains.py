"""Show a map: three projections, three slices through its peak, and its clusters."""

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes

from latentbold.geometry.base import Geometry
from latentbold.geometry.maps import read_geometry, read_mask, read_volume
from latentbold.geometry.spaces import is_mni
from latentbold.report.blocks import Figure, Table, Viewer
from latentbold.store.folder import Store

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

PROBABILITY, PARTICIPANTS = "probability", "participants with data"
_MOST_IN_VIEWER = 60


def brain_figures(
    name: str,
    caption: str,
    image: Path,
    space: object,
    unit: str,
    floor: float = 0,
    outside: Path | None = None,
) -> list[Figure]:
    """Draw the voxels beyond `floor` and `outside` a mask, unless they are a list of regions."""
    if not read_geometry(image).is_anatomical:
        return []
    if mni := _in_mni(space):
        template()  # loaded once, before the drawing processes fork
    return [Figure(name, caption, partial(_draw, image, outside, mni, unit, floor), (9.0, 1.75))]


def viewers(maps: dict[str, Path], space: object, floor: float = 0) -> list[Viewer]:
    """A viewer of these maps, if there is anything to see."""
    shown = [m for m in maps.items() if read_geometry(m[1]).is_anatomical]
    return [Viewer(dict(shown[:_MOST_IN_VIEWER]), _in_mni(space), floor)] if shown else []


def cluster_tables(store: Store, name: str) -> list[Table]:
    """The significant clusters in one of the saved cluster tables."""
    table = store.table(name, ["region"])
    if table is None:
        return []
    uncorrected = (table["correction"] == "uncorrected").any()
    table = table[table["significant"] == 1].drop(columns=["cluster", "significant", "correction"])
    caption = "Clusters, uncorrected" if uncorrected else "Significant clusters"
    return [Table(table.dropna(axis="columns", how="all"), caption)]


def read_beyond(image: Path, floor: float) -> tuple[np.ndarray, Geometry]:
    """Read a map, with 0 wherever it is within `floor` of zero."""
    values, grid = read_volume(image)
    return np.where(np.abs(values) > floor, values, 0), grid


@cache
def template() -> tuple[np.ndarray, np.ndarray]:
    """The MNI brain at 2 mm, and its affine."""
    from nilearn.datasets import load_mni152_template

    image = load_mni152_template().slicer[::2, ::2, ::2]
    return image.get_fdata(dtype=np.float32), image.affine


def _in_mni(space: object) -> bool:
    return is_mni(space if isinstance(space, str) else None)


def _draw(
    image: Path,
    outside: Path | None,
    mni: bool,
    unit: str,
    floor: float,
    figure: "matplotlib.figure.Figure",
) -> None:
    values, grid = read_beyond(image, floor)
    if outside:
        values[read_mask(outside)] = 0
    peak = apply_affine(grid.affine, np.unravel_index(np.abs(values).argmax(), values.shape))
    values, anatomy, affine = _upright(values, grid, mni)
    top = float(np.abs(values).max()) or 1.0
    colours: dict[str, Any] = {"cmap": "RdYlBu_r", "vmin": -top, "vmax": top}
    panels = [(_extreme(values, axis), anatomy.mean(axis=axis), axis, "") for axis in range(3)]
    cuts = list(enumerate(peak))
    if unit == PARTICIPANTS:
        colours = {"cmap": "viridis", "vmin": 0, "vmax": top}
    if unit == PROBABILITY:  # it fills the brain, so projections would show nothing
        colours, panels = {"cmap": "viridis", "vmin": 0, "vmax": 1}, []
        cuts = [
            (2, affine[2, 3] + affine[2, 2] * z) for z in np.linspace(0.3, 0.8, 7) * values.shape[2]
        ]
    for axis, mm in cuts:
        index = min(round((mm - affine[axis, 3]) / affine[axis, axis]), values.shape[axis] - 1)
        title = f"{'xyz'[axis]} = {round(mm)}"
        panels.append((values.take(index, axis), anatomy.take(index, axis), axis, title))
    axes = figure.add_subplot()
    front, back = _side_by_side(panels, axes)
    axes.imshow(back, "gray", vmin=0, vmax=1, origin="lower", interpolation="none")
    shown = axes.imshow(
        np.ma.masked_equal(front, 0), origin="lower", interpolation="none", **colours
    )
    axes.set_axis_off()
    figure.colorbar(shown, ax=axes, label=unit, shrink=0.7, aspect=12, pad=0.01)


def _side_by_side(
    panels: list[tuple[np.ndarray, np.ndarray, int, str]], axes: "matplotlib.axes.Axes"
) -> tuple[np.ndarray, np.ndarray]:
    """Join and label the panels. One image draws several times faster than axes for each."""
    height, left = max(panel[0].shape[1] for panel in panels), 0
    fronts, backs = [], []
    for front, back, axis, title in panels:
        spare = height - front.shape[1]
        margins = ((0, 0), (spare // 2, spare - spare // 2))
        shade = back / (back.max() or 1)
        shade = np.where(shade > 0.05, 0.1 + 0.8 * shade, 1) if title else 1 - 0.4 * shade
        fronts.append(np.pad(front, margins))
        backs.append(np.pad(shade, margins, constant_values=1))
        axes.text(left + len(front) / 2, -2, title, ha="center", va="top", fontsize=8)
        if axis > 0:
            axes.text(left + 0.05 * len(front), 0.94 * height, "L", va="top", fontsize=8)
        left += len(front)
    return np.concatenate(fronts).T, np.concatenate(backs).T


def _upright(
    values: np.ndarray, grid: Geometry, mni: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The map and a background on one upright grid that holds the brain and every result."""
    from scipy import ndimage

    found = np.argwhere(values) if mni and values.any() else np.argwhere(np.ones_like(values, bool))
    places = apply_affine(grid.affine, found)
    low, high, step = places.min(axis=0), places.max(axis=0), float(voxel_sizes(grid.affine).min())
    if mni:
        low, high, step = (
            np.minimum(low, [-76, -110, -72]),
            np.maximum(high, [76, 78, 86]),
            min(step, 2),
        )
    affine, shape = from_matvec(step * np.eye(3), low), np.ceil((high - low) / step).astype(int) + 1

    def resampled(volume: np.ndarray, own: np.ndarray) -> np.ndarray:
        matrix = np.linalg.inv(own) @ affine
        return np.asarray(
            ndimage.affine_transform(volume, matrix, 0, tuple(shape), order=0, mode="grid-constant")
        )

    anatomy = resampled(*template()) if mni else np.ones(shape)
    return resampled(values, grid.affine), anatomy, affine


def _extreme(values: np.ndarray, axis: int) -> np.ndarray:
    highest, lowest = values.max(axis=axis), values.min(axis=axis)
    return np.where(highest >= -lowest, highest, lowest)
