"""Split the text of a table into named columns, however it was saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from latentbold.core import limits
from latentbold.core.errors import InputError

SEPARATORS = "\t;,|"
SAMPLE_ROWS = 50
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

Row = tuple[int, list[str]]


def split_table(text: str, source: str) -> tuple[dict[str, Sequence[str]], list[int]]:
    """Return each column's cells by name, and the line on which each row stands."""
    separator = _separator(text)
    if text.count(separator) + text.count("\n") > limits.TABLE_CELLS:
        raise InputError(f"{source} is over the limit of {limits.TABLE_CELLS:,} cells.")
    rows = list(_rows(text, separator, source, strict=True))
    if not rows:
        raise InputError(f"{source} holds no table. It needs a header row and data.")
    start = _header_position(rows[:SAMPLE_ROWS])
    header = _names(rows[start], source)
    body = rows[start + 1 :]
    for line, cells in body:
        if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{source}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                f"Give every column a name and every row one cell for each (n/a if it has no "
                f"value), all separated by {separator!r}."
            )
    by_column = list(zip(*(cells for _, cells in body), strict=False)) or [()] * len(header)
    columns: dict[str, Sequence[str]] = {
        name: cells for name, cells in zip(header, by_column, strict=False) if name
    }
    return columns, [line for line, _ in body]


def _rows(text: str, separator: str, source: str, strict: bool) -> Iterator[Row]:
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if strict and reader.line_num > line and any(separator in cell for cell in cells):
                raise csv.Error("a quotation runs on into the next rows")
            if len(cells) > limits.TABLE_COLUMNS:
                raise InputError(f"{source} is over the limit of {limits.TABLE_COLUMNS:,} columns.")
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{source}, line {line}: {error}. Check its quote marks.") from None


def _separator(text: str) -> str:
    """Pick the separator that cuts the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        sample = islice(_rows(text[: 2**20], separator, "The table", strict=False), SAMPLE_ROWS)
        widths = [len(cells) for _, cells in sample]
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    return max(SEPARATORS, key=agreement)


def _filled(cells: list[str]) -> int:
    return max(position + 1 for position, cell in enumerate(cells) if cell.strip())


def _header_position(rows: list[Row]) -> int:
    """Skip titles: rows of words at the top that are narrower than the row of names below."""
    for position, (_, cells) in enumerate(rows[:10]):
        below = [_filled(other) for _, other in rows[position + 1 :]]
        if 2 * sum(width > _filled(cells) for width in below) <= len(below):
            numbers = sum(bool(NUMBER.fullmatch(cell.strip())) for cell in cells)
            return 0 if numbers else position
    return 0


def _names(row: Row, source: str) -> list[str]:
    line, cells = row
    names = [unguard(cell.strip()) for cell in cells[: _filled(cells)]]
    if all(NUMBER.fullmatch(name) for name in names):
        raise InputError(f"{source}, line {line}: numbers where column names belong. Add a header.")
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(f"{source}, line {line}: two columns are '{repeated[0]}'. Rename one.")
    return names


def guard(cell: object) -> object:
    """Keep a spreadsheet from taking text for a formula."""
    risky = isinstance(cell, str) and cell.startswith(tuple("=+-@")) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell
