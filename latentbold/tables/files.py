"""The one table reader and writer.

A table's index holds each row's place ("events.tsv, line 12"), so that the place survives any
selection, sorting or stacking.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold.core import limits
from latentbold.core.errors import InputError
from latentbold.core.files import read_text, require
from latentbold.tables.columns import TRUTH
from latentbold.tables.syntax import fold
from latentbold.tables.text import NUMBER, guard, split_table, unguard

MISSING = {"", "n/a", "na", "nan", "#n/a", "#nv", "<na>", "null"}
TEXT_COLUMNS = {"participant_id", "path", "contrast"}
STANDARD_COLUMNS = TEXT_COLUMNS | {"onset", "duration", "trial_type", "session", "run", "trial"}
NAME_COLUMNS = (  # in results: what users have named, which may look like a number
    *("participant_id", "contrast", "roi", "region", "test", "search", "effect", "covariates"),
    *("name", "fit", "glm", "parameter", "group", "family", "summary", "selection", "conjunction"),
    *("map", "space", "control", "rival", "modulator", "event", "hinges_on"),
    *("comparison", "condition", "by"),
)
_SIZES = {"parameter_tests.tsv": "effect"}  # where one of those is a number after all
_NEEDS_QUOTES = re.compile(r'[\t"\r\n]')
NO_LIST = re.compile(r"^[+-]?0,\d\d|,\d{4}")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path | str, text: Sequence[str] = ()) -> pd.DataFrame:
    """Read a delimited table as people, Windows and spreadsheets save it.

    Columns of numbers (or of true and false) become floats and the rest text; missing is NaN.

    Parameters
    ----------
    text
        Columns to keep as text even where they look like numbers.
    """
    path = Path(path)
    cells, lines = split_table(read_text(path, limits.TABLE_BYTES), str(path))
    places = [f"{path.name}, line {line}" for line in lines]
    columns: dict[str, np.ndarray] = {}
    for name, values in cells.items():
        standard = fold(name)
        name = standard if standard in STANDARD_COLUMNS and standard not in cells else name
        columns[name] = _convert(values, numeric=name not in TEXT_COLUMNS and name not in text)
    _read_decimal_commas(columns, places, keep=TEXT_COLUMNS.union(text))
    table = pd.DataFrame(columns, index=pd.Index(places, dtype=object))
    table.attrs["source"] = str(path)
    return table


def read_result(path: Path, rows: int | None = None) -> pd.DataFrame:
    """Read a table that latentbold wrote, with whole numbers, truths and names as such."""
    table = pd.read_csv(
        require(path),
        sep="\t",
        na_values=["n/a"],
        keep_default_na=False,
        dtype={name: str for name in NAME_COLUMNS if name != _SIZES.get(path.name)},
        nrows=rows,
    ).rename(columns=unguard)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(lambda cell: unguard(cell) if isinstance(cell, str) else cell)
    return table


def _floats(cells: Sequence[str]) -> np.ndarray | None:
    try:
        values = np.array(cells, dtype=float)
    except ValueError:
        return None
    return None if "_" in "".join(cells) else values  # Python would read the label 1_2 as 12


def _convert(cells: Sequence[str], numeric: bool) -> np.ndarray:
    if numeric and (values := _floats(cells)) is not None:
        return values
    distinct, codes = np.unique(np.array(cells, dtype=object), return_inverse=True)
    words = [unguard(cell.strip()) for cell in distinct]
    spelt = ["nan" if word.casefold() in MISSING else word for word in words]
    plain = [TRUTH.get(word.casefold(), word.replace("−", "-")) for word in spelt]
    if numeric and (values := _floats(plain)) is not None:
        return values[codes]
    return np.array([np.nan if word == "nan" else word for word in spelt], dtype=object)[codes]


def _read_decimal_commas(columns: dict[str, np.ndarray], places: list[str], keep: set[str]) -> None:
    """Convert columns such as 1,5 unless decimal points elsewhere suggest that they are lists."""
    commas = {
        name: values
        for name, values in columns.items()
        if values.dtype == object
        and name not in keep
        and all(NUMBER.fullmatch(cell.replace("−", "-")) for cell in values[pd.notna(values)])
    }
    if not commas:
        return
    numeric = [values[np.isfinite(values)] for values in columns.values() if values.dtype == float]
    found = [
        (row, name, cell)
        for name, values in commas.items()
        for row, cell in enumerate(values)
        if isinstance(cell, str)
    ]
    points = any((values % 1).any() for values in numeric) or any("." in c for *_, c in found)
    if points and not any(NO_LIST.search(cell) for *_, cell in found):
        return
    marked = [entry for entry in found if "," in entry[2]]
    if marked and all(THOUSANDS.fullmatch(cell) for *_, cell in marked):
        row, name, cell = marked[0]
        raise InputError(
            f"{places[row]}: '{cell}' in column '{name}' could have a decimal comma or a "
            "thousands separator. Write numbers with a decimal point and no separator."
        )
    for name, values in commas.items():
        columns[name] = _convert([str(cell).replace(",", ".") for cell in values], numeric=True)


def table_bytes(table: pd.DataFrame) -> bytes:
    """Format a table as BIDS does: tabs, n/a, and no index."""
    columns = ([_text(name), *_cells(values)] for name, values in table.items())
    lines = (line or '""' for line in map("\t".join, zip(*columns, strict=True)))
    return ("\n".join(lines) + "\n").encode()


def _cells(values: pd.Series) -> list[str]:
    """Spell a column, in a third of the time that pandas takes. Most hold few different values."""
    if values.dtype == np.float64:
        return [text if text != "nan" else "n/a" for text in map(repr, values.tolist())]
    if values.dtype == object:  # where 1, 1.0 and True would pass for one value
        gaps = values.isna().tolist()
        return ["n/a" if gap else _text(cell) for cell, gap in zip(values, gaps, strict=True)]
    codes, distinct = pd.factorize(values)
    return list(np.array([*map(_text, distinct.to_numpy()), "n/a"], dtype=object)[codes])


def _text(cell: object) -> str:
    text = str(guard(cell))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
