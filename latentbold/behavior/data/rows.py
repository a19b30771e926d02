"""Tie the rows of an events table together into trials, in the order in which they happened."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, listing
from latentbold.tables.columns import column, place, source, spell
from latentbold.tables.selection import select_rows


def _rank(events: pd.DataFrame, name: str) -> np.ndarray:
    """Order a column's values: numbers by size, text by first appearance, and n/a as NaN."""
    if name not in events:
        return np.arange(len(events), dtype=float) if name == "trial" else np.zeros(len(events))
    if events[name].dtype.kind in "fiu":
        return events[name].to_numpy(dtype=float, na_value=np.nan)
    codes, levels = pd.factorize(events[name])
    try:
        ranks = np.array(levels, dtype=float)
    except ValueError:
        ranks = np.arange(len(levels))
    return np.append(ranks, np.nan)[codes]


def _numbering(events: pd.DataFrame, run: np.ndarray) -> np.ndarray:
    """Number the rows' trials: by `_trial` where a dataset has set it, and otherwise by `trial`."""
    label = _rank(events, "trial")
    if "_trial" not in events:
        return label
    key = np.where(events["_trial"] < 0, np.nan, events["_trial"])
    if not events["_trial"].is_unique or events["trial"].dtype.kind not in "fiu":
        return key
    continues = (np.diff(label) == 0) & (np.diff(run) == 0)
    if continues.sum() * 3 < len(events):
        return key
    return np.where(np.isnan(label), np.nan, np.append(0, ~continues).cumsum())  # rows are screens


class TrialRows:
    """The trials of one participant's events: those with a row that `where` selects.

    Rows that share `session`, `run` and `trial` are one trial; with no `trial`, each row is one.

    Attributes
    ----------
    of_row
        Each row's trial, counted from 0, or -1.
    first
        The position of each trial's first selected row.
    selected
        Whether each row is a selected row of a trial.
    left_out
        How many trials have no selected row.
    """

    def __init__(self, events: pd.DataFrame, where: Mapping[str, Any] | None = None) -> None:
        self.events = events
        session, run = (np.nan_to_num(_rank(events, name), nan=-1) for name in ("session", "run"))
        trial = _numbering(events, run)
        if "_trial" in events:  # the dataset has put its runs in order
            session, run = np.zeros((2, len(events)))
        wanted = select_rows(events, where or {})
        self.unnumbered = wanted & np.isnan(trial)
        self.selected = wanted & ~self.unnumbered
        if not self.selected.any():
            seen = [
                f"{name}: {listing(column(events, name).dropna().unique())}" for name in where or ()
            ]
            raise InputError(
                f"{source(events)}: no numbered trial matches where = {dict(where or {})}. "
                f"The table has {'; '.join(seen) or 'no trials'}."
            )
        order = np.lexsort((trial, run, session))
        keys = np.stack([session, run, trial])[:, order]
        group = np.empty(len(events), dtype=int)
        group[order] = np.append(0, (np.diff(keys) != 0).any(axis=0).cumsum())

        rows = np.flatnonzero(self.selected)
        first = rows[np.unique(group[rows], return_index=True)[1]]
        position = np.full(len(events), -1)
        position[group[first]] = np.arange(len(first))
        self.first, self.of_row = first, position[group]
        self.left_out = len(np.unique(group[~np.isnan(trial)])) - len(first)

    def __len__(self) -> int:
        return len(self.first)

    def place(self, row: int) -> str:
        """Say where a row, given by its position, came from."""
        return place(self.events, self.events.index[row])

    def refuse_duplicates(self, answered: np.ndarray) -> None:
        """Refuse a row that is there twice, and `answered` trials that share a number."""
        events = self.events
        scope = [name for name in ("session", "run") if name in events]
        if "onset" in events or self.selected.sum() > len(self):
            names = "onset" if "onset" in events else "trial", "trial_type"
            rows = np.flatnonzero(self.selected & ~np.isnan(_rank(events, "onset")))
            self._refuse_repeats(rows, [*scope, *(name for name in names if name in events)])
        if "_trial" in events and events["trial"].dtype.kind in "fiu":
            rows = self.first[answered]
            rows = rows[~np.isnan(_rank(events, "trial")[rows])]
            self._refuse_repeats(rows, [*scope, "trial"], blocks=True)

    def _refuse_repeats(self, rows: np.ndarray, keys: list[str], blocks: bool = False) -> None:
        ranks = np.nan_to_num([_rank(self.events, name)[rows] for name in keys], nan=-1)
        order = np.lexsort(ranks[::-1])
        again = (np.diff(ranks[:, order]) == 0).all(axis=0)
        if not again.any() or (blocks and self._counts_within_blocks(rows, ranks)):
            return
        one, two = rows[order[again.argmax() :][:2]]
        raise InputError(
            f"{self.place(two)} is a duplicate of {self.place(one)}: both have the same "
            f"{listing(keys)}. Remove one, or give each trial of a run its own number."
        )

    def _counts_within_blocks(self, rows: np.ndarray, ranks: np.ndarray) -> bool:
        """Tell whether some column changes just where the count of trials starts again."""
        same_run = (np.diff(ranks[:-1]) == 0).all(axis=0)
        restarts = np.diff(ranks[-1])[same_run] <= 0
        others = (self.events[name].iloc[rows] for name in self.events if name != "trial")
        changes = (np.diff(pd.factorize(cells)[0])[same_run] != 0 for cells in others)
        return any(np.array_equal(restarts, change) for change in changes)

    def pick(
        self, name: str, present: np.ndarray, same: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Find, among `rows`, the row that gives each trial its value of a column, or -1.

        `present` marks the cells that hold a value. A trial's values must agree in `same`.
        """
        found = np.flatnonzero(rows & present & (self.of_row >= 0))
        picked = np.full(len(self), -1)
        picked[self.of_row[found[::-1]]] = found[::-1]
        clash = same[found] != same[picked[self.of_row[found]]]
        if clash.any():
            two = found[clash.argmax()]
            one, cells = picked[self.of_row[two]], column(self.events, name)
            raise InputError(
                f"{self.place(two)}: column '{name}' holds '{spell(cells.iloc[two])}', but "
                f"{self.place(one)} is the same trial and holds '{spell(cells.iloc[one])}'. Give "
                "each trial of a run its own number, or use `where` to say which row to read."
            )
        return picked

    def table(self) -> pd.DataFrame:
        """Return one row a trial, with each column's first value on any of the trial's rows."""
        inside = self.of_row >= 0
        table = self.events[inside].groupby(self.of_row[inside]).first()
        return table.set_axis(self.events.index[self.first])
