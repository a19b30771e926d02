"""Look up a table's columns, with errors that name the file and the line."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, unknown
from latentbold.tables.syntax import fold

TRUTH = {"true": "1", "false": "0"}
TRIAL_KEY = "_trial"  # in events: one integer for all the rows of a trial, or -1 outside any
MISSED_KEY = "_missed"  # in events: whether any of the joined fits calls the trial missed


def place(table: pd.DataFrame, row: Hashable) -> str:
    """Say where the row with this index label came from."""
    return row if isinstance(row, str) else f"{source(table)}, row {row}"


def source(table: pd.DataFrame) -> str:
    """Name the file that a table, or its first row, came from."""
    first = table.index[0] if len(table) else None
    if isinstance(first, str) and ", line " in first:
        return first.rpartition(", line ")[0]
    return str(table.attrs.get("source", "the table"))


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """Return the table's own spelling of a column's name, if it has that column."""
    if name in table.columns:
        return name
    matches = [other for other in table.columns if fold(str(other)) == fold(name)]
    return matches[0] if len(matches) == 1 else None


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return a column, whatever the case of its name, or list the columns that exist."""
    found = find_column(table, name)
    if found is None:
        visible = [other for other in table.columns if not str(other).startswith("_")]
        raise unknown("column", name, visible, source(table))
    return table[found]


def numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return a column as floats with NaN for n/a, or name the first cell that is no number."""
    cells = column(table, name)
    values = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan, copy=True)
    wrong = ~np.isfinite(values) & cells.notna().to_numpy()
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{place(table, table.index[row])}: column '{name}' holds '{cells.iloc[row]}', which "
            "is not a finite number. Write a plain number, or n/a."
        )
    return values


def spell(value: object) -> str:
    """Spell a cell as a label, so that 2, 2.0 and "2" are the same."""
    if isinstance(value, int | float | np.number | np.bool_):
        return f"{float(value):.15g}"
    return str(value)


def as_text(cells: pd.Series) -> pd.Series:
    """Spell a column's cells as labels, keeping n/a missing."""
    codes, distinct = pd.factorize(cells)
    labels = np.array([*map(spell, distinct.tolist()), np.nan], dtype=object)
    return pd.Series(labels[codes], cells.index, object, cells.name)


def stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables end to end, matching columns whatever the case of their names."""
    spelling: dict[str, str] = {}
    renamed = []
    for table in tables:
        folded = table.columns.map(fold)
        if folded.is_unique:
            names = map(spelling.setdefault, folded, table.columns)
            table = table.set_axis(list(names), axis="columns")
        renamed.append(table)
    stacked = pd.concat(renamed)
    for name in stacked.columns[stacked.dtypes == np.dtype(object)]:
        stacked[name] = as_text(stacked[name])
    return stacked
