"""Turn blocks into one self-contained page."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from latentbold.report.blocks import Block, Figure, Table, Viewer
from latentbold.report.viewer import viewer_data

FOLD_ROWS = 40
MOST_ROWS = 3000

Sections = list[tuple[str, list[Block]]]


def render(
    title: str,
    subtitle: str,
    sections: Sections,
    pictures: Mapping[int, tuple[bytes, str | None]],
    pages: Mapping[str, str],
) -> str:
    """Write a page.

    Parameters
    ----------
    pictures
        By the `id` of each figure block, its PNG and the path of its SVG.
    pages
        Links to the participants' pages.
    """

    def show(block: Block) -> dict[str, Any]:
        shown = {"kind": type(block).__name__, **vars(block)}
        if isinstance(block, Table):
            return shown | _table(block)
        if isinstance(block, Figure):
            png, file = pictures[id(block)]
            encoded = base64.b64encode(png).decode()
            return shown | {"png": encoded, "file": file, "width": round(110 * block.size[0])}
        return shown | {"data": viewer_data(block)} if isinstance(block, Viewer) else shown

    script = (files("latentbold.report") / "templates" / "viewer.js").read_text(encoding="utf-8")
    return _template().render(
        title=title,
        subtitle=subtitle,
        sections=[(heading, [show(block) for block in blocks]) for heading, blocks in sections],
        pages=pages,
        script=script,
        script_hash="sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("latentbold.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template("page.html")


def _table(block: Table) -> dict[str, Any]:
    table = block.table
    tones = list(block.tones) or [""] * len(table)
    cells = ([_cell(value) for value in row] for row in table.itertuples(index=False))
    shown = f"the first {MOST_ROWS} of " if len(table) > MOST_ROWS else ""
    return {
        "columns": [(name, kind.kind in "iuf") for name, kind in table.dtypes.items()],
        "rows": list(zip(tones[:MOST_ROWS], cells, strict=False)),
        "folded": len(table) > FOLD_ROWS if block.folded is None else block.folded,
        "count": f"{shown}{len(table)} row{'s' * (len(table) != 1)}",
    }


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return "n/a"
    if not isinstance(value, float | np.floating):
        return str(value)
    value = float(value)
    if value.is_integer() and abs(value) < 1e9:
        return str(int(value))
    return f"{value:.1f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
