"""Figures of designs, collinearity, motion and coverage."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import nibabel as nib
import numpy as np
import pandas as pd

from latentbold.geometry.maps import read_volume
from latentbold.regressors.settings import HIGH_VIF
from latentbold.report.blocks import BLUE, GREY, RED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LABELS = 40
_LARGEST_VIF = 1000


def _short(names: list[str]) -> list[str]:
    return [name if len(name) <= 48 else f"{name[:22]}…{name[-25:]}" for name in names]


def height(n_rows: int) -> float:
    """Give the inches that a figure needs for this many labelled rows."""
    return 1.3 + 0.2 * min(n_rows, _MOST_LABELS)


def draw_design(design: pd.DataFrame, seconds: np.ndarray | None, figure: Figure) -> None:
    """Draw a run's task regressors over time, or else over volumes, and their correlations."""
    values, rows = design.to_numpy(float).T, np.arange(design.shape[1])
    times = np.arange(values.shape[1]) + 1 if seconds is None else seconds
    traces, matrix = figure.subplots(1, 2, width_ratios=[2.2, 1], sharey=True)
    scaled = 0.6 * values / np.abs(values).max(axis=1, keepdims=True)
    traces.plot(times, (rows[:, None] - scaled).T, color=BLUE, linewidth=0.7)
    shown = slice(None, None, -(-len(rows) // _MOST_LABELS))
    names = [f"{name}  {row + 1}" for row, name in enumerate(_short(list(design.columns)))]
    traces.set_yticks(rows[shown], names[shown], fontsize=7)
    traces.set(xlabel="Volume" if seconds is None else "Time (s)", xlim=(times[0], times[-1]))
    with np.errstate(all="ignore"):
        correlations = np.atleast_2d(np.corrcoef(values))
    image = matrix.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    every = slice(None, None, -(-len(rows) // 8))
    matrix.set_xticks(rows[every], (rows + 1)[every].astype(str))
    matrix.set(xlabel="Regressor", ylim=(len(rows) - 0.3, -0.7))
    figure.colorbar(image, ax=matrix, label="Correlation", ticks=[-1, 0, 1])


def draw_vifs(vifs: pd.DataFrame, figure: Figure) -> None:
    """Draw every participant's and run's VIF, a row for each regressor and contrast."""
    axes = figure.subplots()
    rows, names = pd.factorize(
        vifs["name"] + np.where(vifs["kind"] == "contrast", " (contrast)", "")
    )
    values = np.minimum(vifs["vif"].to_numpy(float), _LARGEST_VIF)
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
    for chosen, colour in ((values <= HIGH_VIF, BLUE), (values > HIGH_VIF, RED)):
        points = values[chosen], (rows + jitter)[chosen]
        axes.plot(*points, ".", color=colour, markersize=4, alpha=0.6, rasterized=len(rows) > 2000)
    axes.axvline(HIGH_VIF, color=GREY, linestyle="--", linewidth=1)
    shown = slice(None, None, -(-len(names) // _MOST_LABELS))
    axes.set_yticks(np.arange(len(names))[shown], _short(list(names))[shown], fontsize=7)
    limits = min(0.9 * values.min(), 0.9), max(1.2 * values.max(), 2 * HIGH_VIF)
    ticks = [tick for tick in (0.1, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000) if tick >= limits[0]]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlabel="Variance inflation factor", xlim=limits, ylim=(len(names) - 0.5, -0.5))


def draw_motion(motion: pd.DataFrame, kept: list[int], limit: float, figure: Figure) -> None:
    """Draw framewise displacement through the runs; those left out are red."""
    axes = figure.subplots()
    start, ticks = 0, {}
    for run, rows in motion.groupby("run", sort=False):
        colour = BLUE if run in kept else RED
        axes.plot(start + rows["volume"], rows["framewise_displacement"], c=colour, linewidth=0.7)
        ticks[start + len(rows) / 2] = f"{run:g}"
        start += len(rows) + 1
        axes.axvline(start, color=GREY, linewidth=0.5)
    axes.axhline(limit, color=GREY, linestyle="--", linewidth=1)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel="Run", ylabel="Displacement (mm)", xlim=(0, start), ylim=(0, None))


def draw_coverage(path: Path, figure: Figure) -> None:
    """Draw how thick the analysed volume is, seen along each axis."""
    mask, grid = read_volume(path)
    image = nib.as_closest_canonical(grid.mask_image(mask > 0))
    mask, sizes = image.get_fdata(), nib.affines.voxel_sizes(image.affine)
    titles = ("From the right", "From behind", "From above")
    for axis, (axes, title) in enumerate(zip(figure.subplots(1, 3), titles, strict=True)):
        across, up = np.delete(sizes, axis)
        depth = np.ma.masked_equal(mask.sum(axis=axis).T, 0)
        axes.imshow(
            depth, origin="lower", cmap="Blues", aspect=up / across, vmin=-0.3 * depth.max()
        )
        axes.set_title(title, fontsize=8)
        axes.set_axis_off()
