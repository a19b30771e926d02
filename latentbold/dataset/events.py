"""Make one participant's runs into one table of events.

The table gains `participant_id`, `run` and `trial`, the plan's derived columns, and `_trial`: an
integer that is the same on all the rows of one trial, rises through the runs, and is -1 on rows
that belong to no trial.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError
from latentbold.plan import Plan
from latentbold.tables.columns import (
    TRIAL_KEY,
    as_text,
    column,
    find_column,
    numbers,
    place,
    source,
    stack,
)
from latentbold.tables.expressions import derive
from latentbold.tables.syntax import fold, names_in


def in_time_order(table: pd.DataFrame) -> pd.DataFrame:
    """Sort a run's rows by onset. A row without one stays behind the row above it."""
    if not len(table):
        raise InputError(f"{source(table)} has a header and no events. Fill or remove it.")
    onsets = pd.Series(numbers(table, "onset")).ffill().fillna(-np.inf)
    return table.iloc[np.argsort(onsets.to_numpy(), kind="stable")]


def join_runs(participant: str, runs: Mapping[int, pd.DataFrame], plan: Plan) -> pd.DataFrame:
    """Stack runs, given in the order they took place."""
    tables = []
    trials = 0
    for number, table in runs.items():
        labels = column(table, plan.data.trial) if plan.data.trial else None
        key = np.arange(len(table)) if labels is None else pd.factorize(as_text(labels))[0]
        added = {"participant_id": participant, "run": number}
        if "trial" not in table:
            added["trial"] = key + 1 if labels is None else labels
        tables.append(table.assign(**added, **{TRIAL_KEY: np.where(key < 0, -1, key + trials)}))
        trials += key.max() + 1
    events = stack(tables)
    _require_same_columns(tables, plan)
    for name in plan.columns:
        if find_column(events, name):
            raise InputError(
                f"columns.{name}: {source(events)} already has that column. Choose another name."
            )
    events = derive(events, plan.columns)
    if not plan.behavior:  # otherwise a derived column may be waiting for a latent
        for expression in plan.columns.values():
            for used in names_in(expression):
                column(events, used)
    return events


def _require_same_columns(tables: list[pd.DataFrame], plan: Plan) -> None:
    """Refuse a column that the analysis may read and only some runs have: it would pass for n/a."""
    each = [set(table.columns.str.casefold()) for table in tables]
    for name in sorted(set.union(*each) - set.intersection(*each)):
        if fold(name) in plan.columns_named or name in (
            "trial_type",
            "duration",
            "choice",
            "outcome",
        ):
            column(
                next(t for t, names in zip(tables, each, strict=True) if name not in names), name
            )


def require_one_value(table: pd.DataFrame, name: str) -> None:
    """Refuse a run's own column that says something other than the file's name does."""
    if name in table and table[name].nunique() > 1:
        cells = table[name].dropna()
        row = cells.index[(cells != cells.iloc[0]).argmax()]
        raise InputError(
            f"{place(table, row)}: column '{name}' changes within one run's events. Keep one "
            "participant's one run in each file, or rename the column (to 'block', say)."
        )
