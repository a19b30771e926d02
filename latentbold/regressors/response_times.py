"""Find the response times among the columns of events."""

import numpy as np
import pandas as pd

from latentbold.tables.syntax import fold

_NAMES = ("response_time", "reaction_time", "rt")
_ENDINGS = (".rt", "_rt")  # as PsychoPy and E-Prime name them
_LONGEST = 60  # seconds; a median beyond it is in milliseconds


def response_time_column(table: pd.DataFrame) -> str | None:
    """Name the column of response times, if there is one."""
    return next((name for name in _candidates(table) if not _is_clock(table, name)), None)


def clock_times(table: pd.DataFrame) -> list[str]:
    """List the columns that are named as response times, but say when a response came."""
    return [name for name in _candidates(table) if _is_clock(table, name)]


def seconds(table: pd.DataFrame, name: str) -> np.ndarray:
    """Read response times. Text, zero and negative codes stand for no response."""
    values = _positive(table, name)
    return values / 1000 if np.nanmedian(values) > _LONGEST else values


def _candidates(table: pd.DataFrame) -> list[str]:
    found = [name for wanted in _NAMES for name in table.columns if fold(name) == wanted]
    others = [name for name in table.columns if fold(name).endswith(_ENDINGS)]
    found += others if len(others) == 1 else []
    return [name for name in found if not np.isnan(_positive(table, name)).all()]


def _positive(table: pd.DataFrame, name: str) -> np.ndarray:
    values = pd.to_numeric(table[name], errors="coerce").to_numpy(float, na_value=np.nan)
    return np.where((values > 0) & np.isfinite(values), values, np.nan)


def _is_clock(table: pd.DataFrame, name: str) -> bool:
    if "onset" not in table:
        return False
    pair = pd.DataFrame(
        {"time": _positive(table, name), "onset": _positive(table, "onset")}
    ).dropna()
    return len(pair) > 5 and pair.nunique().min() > 1 and pair["time"].corr(pair["onset"]) > 0.95
