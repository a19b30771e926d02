"""Behaviour given as one table of every participant's trials."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, unknown
from latentbold.core.files import natural, participant_id
from latentbold.dataset.events import join_runs
from latentbold.dataset.participants import labels
from latentbold.plan import Plan
from latentbold.tables.columns import as_text, place
from latentbold.tables.files import read_table


class TrialsTable:
    """A table with `participant_id`, which offers the behavioural half of `Dataset`.

    Trials are taken in order of `session`, `run` and `trial`, where those columns hold numbers,
    and otherwise as they stand. Labels stay as the table spells them.
    """

    def __init__(self, path: Path, plan: Plan) -> None:
        self.plan, self.places = plan, [path]
        self.table = read_table(path)
        self._rows = self.table.groupby(labels(self.table), sort=False).indices
        spellings: dict[str, str] = {}
        for name, rows in self._rows.items():
            other = spellings.setdefault(participant_id(name).casefold(), name)
            if other != name:
                raise InputError(
                    f"{self.table.index[rows[0]]}: '{name}' is '{other}' on other rows. "
                    "Spell each participant one way."
                )
        excluded = {participant_id(name).casefold() for name in plan.data.exclude}
        if strangers := excluded - set(spellings):
            raise unknown("participant", min(strangers), self._rows, "data.exclude")
        self.participants = sorted(
            (name for key, name in spellings.items() if key not in excluded), key=natural
        )
        if not self.participants:
            raise InputError(f"{path} has no trials to fit.")

    @cached_property
    def participant_table(self) -> pd.DataFrame:
        """One row a participant, with the columns that never change within one."""
        steady = self.table.groupby("participant_id").nunique().max() <= 1
        first = self.table.groupby("participant_id", as_index=False).first()
        return first[["participant_id", *steady.index[steady]]]

    @property
    def described(self) -> pd.DataFrame:
        """The same, as `Dataset` offers it."""
        return self.participant_table

    def event_files(self, participant: str) -> list[Path]:
        """Return the files that `events` reads."""
        return [Path(self.table.attrs["source"])]

    def events(self, participant: str) -> pd.DataFrame:
        """Return one participant's rows, as `Dataset.events` does."""
        table = self.table.iloc[self._rows[participant]]
        keys = [name for name in ("session", "run") if name in table]
        for name in keys:
            if table[name].isna().any():
                raise InputError(f"{place(table, table[name].isna().idxmax())}: no {name}.")
        ranks = [_rank(table[name]) for name in keys]
        runs = [rows for _, rows in table.groupby(ranks)] if keys else [table]
        given = [rows["run"].iloc[0] if "run" in keys else None for rows in runs]
        usable = len(set(given)) == len(runs) and all(
            isinstance(number, float) and number.is_integer() for number in given
        )
        numbers = [int(number or 0) for number in given] if usable else range(1, len(runs) + 1)
        ordered = dict(zip(numbers, map(self._in_order, runs), strict=True))
        return join_runs(participant, ordered, self.plan)

    def _in_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Sort by trial number, unless the count starts again part of the way through."""
        trial = rows.get("trial")
        if trial is None or trial.dtype != float or trial.is_monotonic_increasing:
            return rows
        return rows.sort_values("trial") if trial.is_unique and trial.notna().all() else rows


def _rank(cells: pd.Series) -> np.ndarray:
    """Order numbers, and labels such as run-2, by size; other labels as they first appear."""
    codes, levels = pd.factorize(as_text(cells))
    if levels.str.replace(r"[\d.]+", "", regex=True).nunique() > 1:
        return codes
    ordered = sorted(levels, key=natural)
    return np.array([ordered.index(level) for level in levels])[codes]
