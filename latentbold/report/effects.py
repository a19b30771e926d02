"""Figures of regional effects: a forest plot, every participant, and sweeps."""

from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentbold.report.blocks import BLUE, GREEN, GREY, RED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HOLM = (
    "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics, 6, 65-70."
)
_UNSPECIFIC = "supported, but not shown to be specific"
_VERDICT_COLOURS = {
    "supported": GREEN,
    _UNSPECIFIC: BLUE,
    "not supported": RED,
    "not testable": GREY,
}


def short(name: object, width: int = 44) -> str:
    """A name wrapped to fit beside an axis."""
    return fill(str(name), width, max_lines=2, placeholder="…")


def interval(table: pd.DataFrame, middle: str, low: str, high: str) -> list[str]:
    """Estimates with their intervals, as text."""
    rows = zip(table[middle], table[low], table[high], strict=True)
    return ["n/a" if pd.isna(a) else f"{m:.3g} [{a:.3g}, {b:.3g}]" for m, a, b in rows]


def forest(table: pd.DataFrame, figure: "Figure") -> None:
    """Each hypothesis's effect and interval, in its own standard deviations."""
    axes, rows, sd = (
        figure.add_subplot(),
        np.arange(len(table)),
        table["mean"] / table["effect_size"],
    )
    axes.axvline(0, color="black", linewidth=0.7)
    in_doubt = table.reindex(columns=["controls"])["controls"].isin(["not passed", "not separable"])
    verdicts = table["verdict"].mask(in_doubt & (table["verdict"] == "supported"), _UNSPECIFIC)
    for verdict, colour in _VERDICT_COLOURS.items():
        own = (verdicts == verdict) & sd.notna()
        if own.any():
            axes.hlines(
                rows[own], (table["ci_low"] / sd)[own], (table["ci_high"] / sd)[own], colour
            )
            axes.plot((table["mean"] / sd)[own], rows[own], "o", color=colour, label=verdict)
    if table["earlier_mean"].notna().any():
        axes.hlines(rows + 0.28, table["earlier_low"] / sd, table["earlier_high"] / sd, GREY)
        axes.plot(
            table["earlier_mean"] / sd, rows + 0.28, "s", color=GREY, ms=4, label="earlier study"
        )
    for row in rows[sd.isna()]:
        axes.text(0, row, " not testable", color=GREY, va="center")
    axes.set_yticks(rows, [short(name) for name in table["name"]])
    axes.set(ylim=(len(table) - 0.4, -0.6), xlabel="effect, in SDs between participants")
    if sd.notna().any():
        figure.legend(loc="outside upper right", ncols=3)


def participants(values: pd.DataFrame, tests: pd.DataFrame, figure: "Figure") -> None:
    """A panel for each contrast: every participant in each region, the mean and its interval."""
    names, contrasts = list(tests["roi"].unique()), tests.groupby("contrast", sort=False)
    rows = {name: row for row, name in enumerate(names)}
    panels = figure.subplots(1, len(contrasts), squeeze=False)[0]
    for axes, (contrast, own) in zip(panels, contrasts, strict=True):
        dots, middle = values[values["contrast"] == contrast], own["roi"].map(rows)
        heights = dots["roi"].map(rows) + np.random.default_rng(0).uniform(-0.22, 0.22, len(dots))
        axes.axvline(0, color="black", linewidth=0.7)
        axes.plot(dots["value"], heights, "o", color=BLUE, alpha=0.45, ms=3.5, mew=0)
        axes.hlines(middle, own["ci_low"], own["ci_high"], "black", zorder=3)
        axes.plot(own["mean"], middle, "D", color="black", ms=3.5)
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[], xlabel=short(contrast, 26))
        axes.locator_params("x", nbins=4)
    panels[0].set_yticks(range(len(names)), [short(name, 30) for name in names])


def sweep(table: pd.DataFrame, figure: "Figure") -> None:
    """One contrast and parameter: each region's effect against the parameter's value."""
    axes = figure.add_subplot()
    regions = table.groupby("roi", sort=False)
    axes.axhline(0, color="black", linewidth=0.7)
    lines, width = (
        [],
        np.ptp(table["parameter_value"]) or abs(table["parameter_value"].iloc[0]) or 1,
    )
    for number, (_, rows) in enumerate(regions):
        x = rows["parameter_value"] + 0.06 * width * ((number + 0.5) / len(regions) - 0.5)
        lines += axes.plot(x, rows["mean"], marker="os^v"[number // 6 % 4], ms=4)
        axes.vlines(x, rows["ci_low"], rows["ci_high"], lines[-1].get_color(), linewidth=1)
    axes.set(xlabel=short(table["parameter"].iloc[0]), ylabel=short(table["contrast"].iloc[0], 30))
    names = [short(name, 30) for name, _ in regions]
    figure.legend(lines, names, loc="outside right upper", ncols=1 + len(names) // 14)
