"""Recovery, confusion and posterior-predictive checks of the fits."""

from functools import partial

import pandas as pd

from latentbold.plan import Plan
from latentbold.report import behavior_figures as figures
from latentbold.report.blocks import Block, Figure, Heading, Table
from latentbold.store.folder import Store

TITLE = "Checks of the models"
ORDER = 22

_TEXT = ["fit", "name", "parameter", "statistic", "simulated", "fitted"]


def build(store: Store, plan: Plan) -> list[Block]:
    """Show each check that was run, as a figure and a table."""
    recovery, values, confusion, predictive = (
        store.table(f"{name}.tsv", _TEXT)
        for name in ("recovery", "recovery_values", "confusion", "predictive")
    )
    blocks: list[Block] = []
    if recovery is not None and values is not None:
        for name, table in recovery.groupby("fit", sort=False):
            blocks += _recovery(str(name), table, values[values["fit"] == name])
    if confusion is not None:
        caption = (
            "Studies were simulated from each fit, and every model was fitted to them. A strong "
            "diagonal means that these trials can tell the models apart."
        )
        size = 7.0, 1.9 + 0.3 * confusion["simulated"].nunique()
        blocks += [
            Heading("Model confusion"),
            Figure("model confusion", caption, partial(figures.confusion, confusion), size),
            Table(
                confusion,
                "The share of participants, and of studies, that each model wins.",
                folded=True,
            ),
        ]
    if predictive is not None:
        table = predictive.sort_values("statistic", kind="stable")
        caption = (
            "Bars span the central 95% of studies simulated at each participant's estimates. An "
            "observed value outside its bar is a pattern that the model misses."
        )
        blocks += [
            Heading("Posterior-predictive check"),
            Figure(
                "predictive check",
                caption,
                partial(figures.predictive, table),
                figures.list_size(len(table)),
            ),
            Table(
                table,
                "Observed and simulated signatures.",
                ["warn" if p < 0.05 else "" for p in table["p"]],
            ),
        ]
    return blocks


def _recovery(name: str, table: pd.DataFrame, values: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = [Heading(f"Recovery of {name}")]
    if len(values):
        caption = (
            "Agents with known parameters played the study's own trials and were fitted in the "
            "same way."
        )
        size = figures.grid_size(values["parameter"].nunique())
        blocks.append(
            Figure(f"recovery {name}", caption, partial(figures.recovered_parameters, values), size)
        )
    latents = table[(table["kind"] == "latent") & (table["r_low"] < 1 - 1e-9)]
    if len(latents):
        caption = (
            "How closely recovered latents, and so the modulators, follow the true ones. Dots "
            "are the median agent; nine agents in ten lie above the end of each line. Latents "
            "that no estimate affects are left out."
        )
        draw = partial(figures.recovered_latents, latents)
        blocks.append(
            Figure(f"latent recovery {name}", caption, draw, figures.list_size(len(latents)))
        )
    return [*blocks, Table(table.drop(columns="fit"), "Recovery of parameters and latents.")]
