"""Read a participants table."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError
from latentbold.core.files import participant_id
from latentbold.tables.columns import column, place
from latentbold.tables.files import read_table
from latentbold.tables.syntax import fold


def labels(table: pd.DataFrame) -> pd.Series:
    """Return the `participant_id` column, refusing a row without one."""
    cells = column(table, "participant_id")
    if cells.isna().any():
        raise InputError(f"{place(table, cells.isna().idxmax())}: no participant_id. Fill it in.")
    return cells


def read_participants(path: Path) -> pd.DataFrame:
    """Read `participants.tsv`: one row a participant, each with its `sub-` prefix."""
    table = read_table(path)
    table["participant_id"] = labels(table).map(participant_id)
    repeated = table["participant_id"].duplicated()
    if repeated.any():
        row = repeated.idxmax()
        raise InputError(
            f"{place(table, row)}: {table.loc[row, 'participant_id']} is listed twice. Keep one."
        )
    return table


def columns_of(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Keep `participant_id` and the named columns, so that an edit to another redoes nothing."""
    wanted = {"participant_id", *map(fold, names)}
    return table[[name for name in table if name in wanted or fold(name) in wanted]]
