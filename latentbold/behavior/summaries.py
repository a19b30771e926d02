"""Average a trial-wise value for each participant and condition, and test the averages."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from latentbold.behavior.data.rows import TrialRows
from latentbold.behavior.settings import Summary
from latentbold.core import limits
from latentbold.core.errors import InputError, Note, blame, listing
from latentbold.core.settings import Several
from latentbold.core.validation import checked
from latentbold.tables.columns import as_text, column, find_column, numbers, source
from latentbold.tables.expressions import evaluate
from latentbold.tables.selection import select_rows
from latentbold.tables.settings import Where

TEST_COLUMNS = ["effect", "n", "estimate", "statistic", "value", "df_effect", "df", "p"]


@checked
def average(
    events: pd.DataFrame,
    value: str,
    where: Where | None = None,
    minus: Where | None = None,
    by: Several[str] = (),
) -> dict[tuple[str, ...], float]:
    """Average a column or expression over one participant's trials, each counted once.

    Parameters
    ----------
    where, minus
        The rows to average, and other rows whose average is subtracted.
    by
        Columns, for each combination of whose levels there is one average.
    """
    values = numbers(events, value) if find_column(events, value) else evaluate(value, events)
    trial = TrialRows(events).of_row
    levels = [as_text(column(events, name)).to_numpy() for name in by]
    keys = [pd.Series(cells).groupby(trial).transform("first").to_numpy() for cells in levels]

    def mean(selection: Mapping[str, Any]) -> pd.Series:
        rows = select_rows(events, selection) & (trial >= 0) & ~np.isnan(values)
        cells = [key[rows] for key in keys] or [np.zeros(rows.sum())]
        by_trial = pd.Series(values[rows]).groupby([*cells, trial[rows]]).mean()
        return by_trial.groupby(level=list(range(len(cells)))).mean()

    means = mean(where or {}) if minus is None else mean(where or {}) - mean(minus)
    if len(means) > limits.SPLIT_PARAMETERS:
        raise InputError(
            f"{source(events)}: by = {list(by)} makes {len(means)} conditions, over the limit of "
            f"{limits.SPLIT_PARAMETERS}. Give columns that name conditions."
        )
    cells = [key if isinstance(key, tuple) else (key,) for key in means.index]
    return {cell[: len(by)]: float(x) for cell, x in zip(cells, means, strict=True)}


def t_test(values: np.ndarray, effect: str) -> dict[str, Any]:
    """Test, two-tailed, that the values present have a mean of zero."""
    values = values[~np.isnan(values)]
    n, varies = len(values), len(values) > 1 and np.ptp(values) > 0
    t = values.mean() / values.std(ddof=1) * math.sqrt(n) if varies else math.nan
    row = effect, n, values.mean() if n else math.nan, "t", t, math.nan, n - 1
    return dict(zip(TEST_COLUMNS, (*row, 2 * special.stdtr(n - 1, -abs(t))), strict=True))


def repeated_anova(means: pd.DataFrame) -> pd.DataFrame:
    """Test every main effect and interaction of a within-participant design.

    Parameters
    ----------
    means
        One row a participant, with a column for each cell and one named level of the columns for
        each factor. Participants who lack a cell are left out, as `n` shows.

    Returns
    -------
    One row an effect. Degrees of freedom and p carry the Greenhouse-Geisser correction, which
    changes nothing for factors of two levels.
    """
    factors = [means.columns.unique(level) for level in range(means.columns.nlevels)]
    cells = pd.MultiIndex.from_product(factors) if len(factors) > 1 else factors[0]
    if means.columns.nlevels == 1:
        means = means.set_axis(means.columns.get_level_values(0), axis=1)
    data, rows = means.reindex(columns=cells).dropna().to_numpy(), []
    varying = [index for index, factor in enumerate(factors) if len(factor) > 1 and len(data) > 1]
    for order in range(1, len(varying) + 1):
        for effect in itertools.combinations(varying, order):
            parts = [_basis(len(factor), index in effect) for index, factor in enumerate(factors)]
            scores = data @ functools.reduce(np.kron, parts)
            covariance = np.atleast_2d(np.cov(scores.T))
            with np.errstate(all="ignore"):
                f = len(data) * (scores.mean(axis=0) ** 2).sum() / np.trace(covariance)
                df = np.trace(covariance) ** 2 / (covariance**2).sum()
            name, error = " x ".join(str(factors[i].name) for i in effect), df * (len(data) - 1)
            rows.append((name, len(data), math.nan, "F", f, df, error, special.fdtrc(df, error, f)))
    return pd.DataFrame(rows, columns=TEST_COLUMNS)


def _basis(levels: int, tested: bool) -> np.ndarray:
    """Return orthonormal contrasts among a factor's levels, or their mean."""
    basis = np.linalg.qr(np.ones((levels, 1)), mode="complete").Q
    return basis[:, 1:] if tested else basis[:, :1]


def summarize(
    summaries: Mapping[str, Summary], events: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame, list[Note]]:
    """Work out each summary from each participant's events. Return values, tests and notes."""
    notes: list[Note] = []
    parts = [_summarize(name, summary, events, notes) for name, summary in summaries.items()]
    values, tests = (pd.concat(tables) for tables in zip(*parts, strict=True))
    twice = values["name"][values.duplicated(["participant_id", "name"])]
    if len(twice):
        raise InputError(f"Two summaries are named '{twice.iloc[0]}'. Rename one.")
    return values, tests, notes


def _summarize(
    name: str, summary: Summary, events: Mapping[str, pd.DataFrame], notes: list[Note]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    with blame(f"summary.{name}"):
        found = [
            average(table, summary.value, summary.where, summary.minus, summary.by)
            for table in events.values()
        ]
    cells = sorted({cell for means in found for cell in means})
    means = np.array([[each.get(cell, np.nan) for cell in cells] for each in found])
    if np.isnan(means).all():
        raise InputError(
            f"summary.{name}: no participant has a value of '{summary.value}' on the rows "
            "selected. Check the values in `where` and `minus` against the events."
        )
    if absent := [who for who, row in zip(events, means, strict=True) if np.isnan(row).any()]:
        notes.append(
            Note(f"Summary {name} is n/a, for want of trials, for {listing(absent)}.", True)
        )

    names = ["_".join([name, *cell]) for cell in cells]
    values = pd.DataFrame(
        {
            "participant_id": np.repeat(list(events), len(cells)),
            "name": names * len(events),
            "value": means.ravel(),
            "summary": name,
        }
    )
    rows = []
    if summary.by:
        columns = pd.MultiIndex.from_tuples(cells, names=summary.by)
        rows = repeated_anova(pd.DataFrame(means, columns=columns)).to_dict("records")
    if summary.minus is not None or summary.against is not None:
        null = summary.against or 0.0
        rows += [
            t_test(column - null, f"{label} - {null:g}" if null else label)
            for label, column in zip(names, means.T, strict=True)
        ]
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS)
    tests.insert(0, "summary", name)
    return values, tests
