"""Pick a table's rows by value, list, range or missingness."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentbold.tables.columns import TRUTH, column, numbers, spell


def select_rows(table: pd.DataFrame, where: Mapping[str, Any]) -> np.ndarray:
    """Mark the rows that meet every condition.

    Parameters
    ----------
    where
        For each column a value, a list of values, or a mapping with any of ``min`` and ``max``
        (both inclusive), ``missing`` and ``not``. The value "n/a" stands for a missing cell.
    """
    keep = np.ones(len(table), dtype=bool)
    for name, rule in where.items():
        cells = column(table, name)
        if not isinstance(rule, Mapping):
            keep &= is_among(cells, rule)
            continue
        if "min" in rule:
            keep &= numbers(table, name) >= rule["min"]
        if "max" in rule:
            keep &= numbers(table, name) <= rule["max"]
        if "missing" in rule:
            keep &= cells.isna().to_numpy() == rule["missing"]
        if "not" in rule:
            keep &= ~is_among(cells, rule["not"])
    return keep


def is_among(cells: pd.Series, values: Any) -> np.ndarray:
    """Mark the cells that equal a value, or any of a list of values."""
    wanted = {_key(value) for value in (values if isinstance(values, list | tuple) else [values])}
    codes, levels = pd.factorize(cells)
    return np.array([*(_key(level) in wanted for level in levels), "n/a" in wanted])[codes]


def _key(value: object) -> str:
    """Spell a value so that its type in the plan need not be its type in the table."""
    text = spell(value)
    try:
        return text if "_" in text else spell(float(TRUTH.get(text.casefold(), text)))
    except ValueError:
        return text
