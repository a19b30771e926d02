"""Recovery, confusion and posterior-predictive checks of the fits."""

from functools import partial

import pandas as pd

from latentbold.plan import Plan
from latentbold.report import behavior_figures as figures
from latentbold.report.blocks import Block, Figure, Heading, Table, Tone
from latentbold.store.folder import Store

TITLE = "Checks of the models"
ORDER = 22

_TEXT = ["fit", "name", "parameter", "statistic", "simulated", "fitted", "condition"]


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
        blocks += [Heading("Posterior-predictive check"), *_predictive(predictive)]
    return blocks


def _predictive(table: pd.DataFrame) -> list[Block]:
    parts = table["statistic"].str.extract(r"^(?P<response>.+)_q(?P<percent>[13579]0)$")
    others, blocks = table[parts["percent"].isna()].sort_values("statistic", kind="stable"), []
    if len(others):
        caption = (
            "Bars span the central 95% of studies simulated at each participant's estimates. An "
            "observed value outside its bar is a pattern that the model misses."
        )
        draw, size = partial(figures.predictive, others), figures.list_size(len(others))
        blocks.append(Figure("predictive check", caption, draw, size))
    marked = table.reindex(columns=table.columns.union(["condition"])).join(
        parts.dropna(), how="inner"
    )
    for (fit, response), rows in marked.astype({"percent": int}).groupby(["fit", "response"]):
        caption = (
            f"Fit {fit}: quantiles of {response}, averaged over participants. Dots are observed; "
            "bands span the central 95% of simulated studies."
        )
        size = figures.grid_size(rows["condition"].nunique(dropna=False))
        blocks.append(Figure(f"{response} {fit}", caption, partial(figures.quantiles, rows), size))
    shown = pd.concat([others, table[parts["percent"].notna()]])
    tones: list[Tone] = ["warn" if p < 0.05 else "" for p in shown["p"]]
    return [*blocks, Table(shown, "Observed and simulated signatures.", tones)]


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
