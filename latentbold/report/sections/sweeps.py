"""Whether results hold at other values of the learning model's parameters."""

from functools import partial

import pandas as pd

from latentbold.plan import Plan
from latentbold.report import effects
from latentbold.report.blocks import Block, Figure, Table, Text
from latentbold.store.folder import Store

TITLE = "Parameter sweeps"
ORDER = 70

_READING = (
    "The GLM is fitted again with a parameter set to each value for everyone. A modulator's scale "
    "changes with the parameter, so the size of an effect does not show which value is right."
)


def build(store: Store, plan: Plan) -> list[Block]:
    """Which hypotheses and clusters hold throughout, and each region's effect at each value."""
    blocks: list[Block] = []
    if (table := store.table("sweep_hypotheses.tsv", ["name"])) is not None:
        cells = table["verdict"] + table["p"].map(lambda p: "" if pd.isna(p) else f" (p = {p:.2g})")
        blocks.append(_across(table, ["name"], cells, "Hypotheses at each value"))
    if (table := store.table("sweep_clusters.tsv", ["test"])) is not None:
        keys = ["test", "contrast", "x", "y", "z", "n_voxels"]
        caption = "Significant clusters, and how many of their voxels survive at each value"
        blocks.append(_across(table, keys, table["n_surviving"], caption))
    if (table := store.table("sweep_rois.tsv", ["roi"])) is not None:
        for (contrast, parameter), rows in table.groupby(["contrast", "parameter"], sort=False):
            caption = f"{contrast} against {parameter}: means and 95% intervals"
            draw = partial(effects.sweep, rows)
            blocks.append(Figure(f"sweep {contrast} {parameter}", caption, draw, (6.5, 2.6)))
    return [Text(_READING), *blocks] if blocks else []


def _across(table: pd.DataFrame, keys: list[str], cells: pd.Series, caption: str) -> Table:
    """One row a result, and one column for each value of a parameter."""
    points = table["parameter"] + table["parameter_value"].map(" = {:g}".format)
    long = table.assign(point=points, cell=cells, holds=table["holds_throughout"] == 1)
    wide = long.groupby([*keys, "holds", "point"], sort=False)["cell"].first().unstack()
    wide = wide[points.unique()].reset_index()
    shown = wide.rename(columns={"holds": "holds throughout"})
    return Table(shown, caption, ["good" if holds else "warn" for holds in wide["holds"]])
