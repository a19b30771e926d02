"""Figures of the behavioural fits and their checks."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentbold.behavior.settings import ParameterTest
from latentbold.report.blocks import BLUE, GREY, RED
from latentbold.report.effects import short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ACROSS = 4


def grid_size(count: int) -> tuple[float, float]:
    """Return the size of a figure of small panels."""
    return max(3.2, 1.9 * min(count, ACROSS)), 2.1 * math.ceil(count / ACROSS)


def list_size(count: float) -> tuple[float, float]:
    """Return the size of a figure with one row an item."""
    return 7.0, 0.9 + 0.24 * count


def _panels(figure: Figure, table: pd.DataFrame, by: str) -> list[tuple[Any, pd.DataFrame]]:
    groups = list(table.groupby(by, sort=False))
    shape = math.ceil(len(groups) / ACROSS), min(len(groups), ACROSS)
    return [
        (figure.add_subplot(*shape, index, title=str(name)), rows)
        for index, (name, rows) in enumerate(groups, 1)
    ]


def _rows(axes: Any, labels: Any) -> np.ndarray:
    at = np.arange(len(labels))
    axes.set_yticks(at, list(labels))
    axes.set_ylim(len(at) - 0.4, -0.6)
    return at


def _jitter(count: int) -> np.ndarray:
    return (np.arange(count) * 0.618 % 1 - 0.5) * 0.5


def parameters(table: pd.DataFrame, figure: Figure) -> None:
    """Draw each free parameter's estimates in order, with intervals; those on a bound in red."""
    for axes, rows in _panels(figure, table, "parameter"):
        rows = rows.dropna(subset="value").sort_values("value")
        at, colours = np.arange(len(rows)), np.where(rows["note"].notna(), RED, BLUE)
        axes.scatter(at, rows["value"], min(12, 1000 / len(rows)), colours, linewidths=0, zorder=3)
        if "ci_low" in rows:  # one line with gaps, and no long interval flattens the rest
            ends = rows[["ci_low", "ci_high"]].assign(gap=np.nan).to_numpy().ravel()
            axes.plot(at.repeat(3), ends, color=GREY, linewidth=min(0.8, 30 / len(rows)))
            low = min(rows["value"].min(), rows["ci_low"].quantile(0.1))
            high = max(rows["value"].max(), rows["ci_high"].median())
            margin = 0.1 * (high - low) or 0.1
            axes.set_ylim(low - margin, high + margin)
        axes.set_xticks([])
        axes.ticklabel_format(axis="y", useOffset=False)


def parameter_test(test: ParameterTest, values: pd.DataFrame, figure: Figure) -> None:
    """Draw each tested parameter by group or by score, with the population's medians."""
    for axes, rows in _panels(figure, values, "parameter"):
        if test.by and rows["by"].dtype == float:
            rows = rows.sort_values("by")
            axes.scatter(rows["by"], rows["value"], 14, BLUE, alpha=0.6, linewidths=0)
            axes.plot(rows["by"], rows["median"], color="black")
        else:
            groups = rows.groupby(rows["by"].fillna(""))
            for at, (_, own) in enumerate(groups):
                x = at + _jitter(len(own))
                axes.scatter(x, own["value"], 14, BLUE, alpha=0.6, linewidths=0)
                axes.plot([at - 0.35, at + 0.35], [own["median"].iloc[0]] * 2, color="black")
            names = [short(name, 14) for name, _ in groups]
            axes.set_xticks(range(len(names)), names, rotation=35 if len(names) > 2 else 0)
            axes.set_xlim(-0.7, len(names) - 0.3)
        if (null := test.against.get(rows["parameter"].iloc[0])) is not None:
            axes.axhline(null, color=RED, linestyle="--", linewidth=0.8)
        axes.set_xlabel(short(test.by or "", 20))


def paired_parameters(names: tuple[str, str], values: pd.DataFrame, figure: Figure) -> None:
    """Draw a line between each participant's two parameters, with a panel for each group."""
    for axes, rows in _panels(figure, values.fillna({"by": ""}), "by"):
        wide = rows.pivot(index="parameter", columns="participant_id").loc[list(names)]
        axes.plot(wide["value"].to_numpy(), "o-", color=BLUE, alpha=0.4, ms=3, linewidth=0.7)
        axes.plot(wide["median"].to_numpy()[:, 0], "D-", color="black", ms=4)
        axes.set_xticks([0, 1], [short(name, 14) for name in names])
        axes.set_xlim(-0.5, 1.5)
        if axes is not figure.axes[0]:
            axes.sharey(figure.axes[0])
            axes.autoscale(axis="y")


def comparison(table: pd.DataFrame, criterion: str, figure: Figure) -> None:
    """Draw each measure that the table has, with one bar a fit."""
    titles = {
        "delta": f"{criterion} above the best",
        "protected_exceedance": "Protected exceedance\nprobability",
        "held_out": "Held-out log-likelihood a\nresponse, below the best",
        "cv_accuracy": "Mean choice probability at\nother people's estimates",
    }
    if "held_out_log_likelihood" in table:
        scores = table["held_out_log_likelihood"]
        table = table.assign(held_out=scores.max() - scores)
    shown = [key for key in titles if key in table and table[key].notna().any()]
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    at = _rows(panels[0], table["fit"])
    for axes, key in zip(panels, shown, strict=True):
        bars = axes.barh(at, table[key], color=np.where(table["delta"] < 1e-6, BLUE, GREY))
        digits = {"delta": "%.1f", "held_out": "%.3f"}.get(key, "%.2f")
        axes.bar_label(bars, fmt=digits, padding=2, fontsize=7)
        axes.set_xlabel(titles[key])
        axes.locator_params("x", nbins=4)
        axes.set_xlim(0, 1.25 * max(table[key].max(), 0.001 if key == "held_out" else 1))


def recovered_parameters(values: pd.DataFrame, figure: Figure) -> None:
    """Draw recovered against true values."""
    for axes, rows in _panels(figure, values, "parameter"):
        axes.scatter(rows["true"], rows["recovered"], 8, BLUE, alpha=0.5, linewidths=0)
        axes.axline((rows["true"].median(),) * 2, slope=1, color=GREY, linewidth=0.8)
        axes.set_xlabel("true")
    figure.axes[0].set_ylabel("recovered")


def recovered_latents(table: pd.DataFrame, figure: Figure) -> None:
    """Draw how closely each latent's recovered course follows the true one."""
    axes = figure.subplots()
    at = _rows(axes, table["name"])
    axes.hlines(at, table["r_low"], table["r"], color=BLUE)
    axes.plot(table["r"], at, "o", color=BLUE)
    axes.set(
        xlim=(min(0.5, table["r_low"].min() - 0.05), 1.02), xlabel="r between true and recovered"
    )


def confusion(table: pd.DataFrame, figure: Figure) -> None:
    """Draw how often each model wins, for agents and for whole studies."""
    names = table["simulated"].unique()
    for axes, key in zip(
        figure.subplots(1, 2, sharey=True), ("participants", "studies"), strict=True
    ):
        shares = table[key].to_numpy().reshape(len(names), -1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 else "black"
            axes.text(column, row, f"{share:.2f}", ha="center", va="center", color=colour, size=7)
        axes.set_xticks(range(len(names)), names, rotation=35, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set(title=f"Share of {key}", xlabel="best model")
    figure.axes[0].set_ylabel("simulated from")


def predictive(table: pd.DataFrame, figure: Figure) -> None:
    """Draw each statistic's simulated range beside its observed value."""
    labels = table["statistic"]
    if "condition" in table:
        labels = labels.where(table["condition"].isna(), table["condition"])
    labels = labels + (": " + table["fit"] if table["fit"].nunique() > 1 else "")
    axes = figure.subplots()
    at = _rows(axes, labels)
    axes.hlines(at, table["low"], table["high"], color=BLUE, linewidth=5, alpha=0.4)
    axes.plot(table["mean"], at, "|", color=BLUE, markersize=8, label="simulated")
    axes.plot(table["observed"], at, "o", color=RED, markersize=4, label="observed")
    axes.set_xlabel("mean over participants")
    figure.legend(loc="outside right upper")


def quantiles(table: pd.DataFrame, figure: Figure) -> None:
    """Draw, for each condition, the simulated range of each quantile and its observed value."""
    panels = _panels(figure, table.assign(condition=table["condition"].fillna("")), "condition")
    every = table[["low", "high", "observed"]].to_numpy()
    margin = 0.05 * np.ptp(every)
    for axes, rows in panels:
        at = rows["percent"]
        axes.fill_between(at, rows["low"], rows["high"], color=BLUE, alpha=0.3, linewidth=0)
        axes.plot(at, rows["mean"], color=BLUE, linewidth=1)
        axes.plot(at, rows["observed"], "o", color=RED, markersize=3.5)
        axes.set(xticks=at, xlabel="percentile", ylim=(every.min() - margin, every.max() + margin))
        axes.set_title(short(axes.get_title(), 22), fontsize=8)
    figure.supylabel(table["response"].iloc[0], fontsize=9)


def summary(table: pd.DataFrame, figure: Figure) -> None:
    """Draw every participant's summaries, with their mean and its standard error."""
    names = table["name"] + (", " + table["group"] if table["group"].notna().all() else "")
    groups, axes = table["value"].groupby(names, sort=False), figure.subplots()
    at = _rows(axes, groups.mean().index)
    for row, (_, values) in zip(at, groups, strict=True):
        axes.scatter(values, row + _jitter(len(values)), 10, BLUE, alpha=0.5, linewidths=0)
    axes.errorbar(
        groups.mean(), at, xerr=groups.sem().fillna(0), fmt="o", color="black", markersize=4
    )


def courses(latents: pd.DataFrame, runs: list[Any], figure: Figure) -> None:
    """Draw latents over trials, with a line between runs and a cross for each missed trial."""
    names, trial = list(latents.columns.drop("missed")), np.arange(1, len(latents) + 1)
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    edges = [index + 0.5 for index in range(1, len(runs)) if runs[index] != runs[index - 1]]
    for axes, name in zip(panels, names, strict=True):
        shown = latents[name].notna().to_numpy()
        axes.plot(trial[shown], latents[name][shown], ".-", linewidth=0.6, markersize=2.5)
        axes.vlines(edges, 0, 1, GREY, linewidth=0.5, transform=axes.get_xaxis_transform())
        axes.set_title(name, loc="left", pad=2)
    missed = trial[latents["missed"] == 1]
    floor = panels[-1].get_xaxis_transform()
    panels[-1].plot(missed, np.zeros(len(missed)), "x", color=RED, transform=floor, clip_on=False)
    panels[-1].set_xlabel("trial")
