"""Read what a participant's `scans.tsv` files say about each run."""

from pathlib import Path
from typing import Any

from latentbold.dataset.names import Entities, parse_name, within
from latentbold.tables.columns import column
from latentbold.tables.files import read_table


def scans_in(folder: Path) -> list[Path]:
    """List the scans tables in a participant's folder."""
    return sorted([*folder.glob("sub-*_scans.tsv"), *folder.glob("ses-*/sub-*_scans.tsv")])


class Scans:
    """The rows of one participant's scans tables."""

    def __init__(self, folder: Path) -> None:
        self._rows = []
        for path in scans_in(folder):
            table = read_table(path)
            files = (parse_name(Path(str(name))) for name in column(table, "filename"))
            self._rows += list(zip(files, table.to_dict("records"), strict=True))

    def row(self, run: Entities) -> dict[str, Any]:
        """Return a run's row; empty if it has none."""
        rows = (row for f, row in self._rows if f.suffix == "bold" and within(run, f.entities))
        return next(rows, {})
