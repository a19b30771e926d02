"""Average a trial-wise value for each participant and condition, and test the averages."""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from latentbold.behavior.data.rows import TrialRows
from latentbold.behavior.estimation.participant import ParticipantFit
from latentbold.behavior.estimation.questions import require_one_spelling
from latentbold.behavior.latents import made_from
from latentbold.behavior.settings import FitSection, Summary
from latentbold.core import limits
from latentbold.core.errors import InputError, Note, blame, listing
from latentbold.core.settings import Several
from latentbold.core.validation import checked
from latentbold.tables.columns import as_text, column, find_column, numbers, source
from latentbold.tables.expressions import evaluate
from latentbold.tables.selection import select_rows
from latentbold.tables.settings import Where
from latentbold.tables.syntax import fold

TEST_COLUMNS = ["effect", "n", "estimate", "statistic", "value", "df_effect", "df", "p"]


class Shrunken(NamedTuple):
    """The summaries of estimates that rest on each other, for which a usual test is wrong.

    Attributes
    ----------
    always, between_groups
        Those of a hierarchical or pooled fit's parameters, and those of a fit with `prior_by`.
    """

    always: Collection[str] = ()
    between_groups: Collection[str] = ()


def shrunken(
    summaries: Mapping[str, Summary],
    sections: Mapping[str, FitSection],
    fits: Mapping[str, ParticipantFit],
    derived: Mapping[str, str],
) -> Shrunken:
    """Find those summaries, given any one participant's fits."""
    pulled, grouped = set(), set()
    for name, fit in fits.items():
        if sections[name].method != "individual":
            pulled |= {fold(f"{name}.{key}") for key in fit.intervals if key not in fit.latents}
        if sections[name].groups_column:
            grouped |= {fold(each) for key in fit.latents for each in (key, f"{name}.{key}")}
    read = {
        name: set().union(*(made_from(each, derived) for each in summary.averaged))
        for name, summary in summaries.items()
    }
    return Shrunken(*([name for name in read if read[name] & some] for some in (pulled, grouped)))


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
    factors, data = _cells(means)
    data, rows = data[~np.isnan(data).any(axis=1)], []
    for name, contrast in _effects(factors) if len(data) > 1 else ():
        scores = data @ contrast
        covariance = np.atleast_2d(np.cov(scores.T))
        with np.errstate(all="ignore"):
            f = len(data) * (scores.mean(axis=0) ** 2).sum() / np.trace(covariance)
            df = np.trace(covariance) ** 2 / (covariance**2).sum()
        error = df * (len(data) - 1)
        rows.append((name, len(data), math.nan, "F", f, df, error, special.fdtrc(df, error, f)))
    return pd.DataFrame(rows, columns=TEST_COLUMNS)


def mixed_anova(means: pd.DataFrame) -> pd.DataFrame:
    """Test every effect of a design with groups, each of which has its own covariance.

    This is the Welch-James test (Johansen, 1980), which for two groups is Welch's t squared.
    `means` is as for `repeated_anova`, with a named level of its index for each grouping.
    """
    within, data = _cells(means)
    between = [means.index.unique(level) for level in range(means.index.nlevels)]
    labels, is_whole = means.index.to_frame().to_numpy(), ~np.isnan(data).any(axis=1)
    groups = [data[(labels == cell).all(axis=1) & is_whole] for cell in itertools.product(*between)]
    sizes, rows = np.array([len(group) for group in groups]), []
    for name, contrast in _effects([*between, *within]) if sizes.min() > 1 else ():
        parts, q = np.split(contrast, len(groups)), contrast.shape[1]
        scores = [group @ part for group, part in zip(groups, parts, strict=True)]
        errors = [np.atleast_2d(np.cov(own.T)) / len(own) for own in scores]
        effect, inverse = sum(own.mean(axis=0) for own in scores), np.linalg.pinv(sum(errors))
        shares = [error @ inverse for error in errors]
        a = np.array([np.trace(s @ s) + np.trace(s) ** 2 for s in shares]) @ (0.5 / (sizes - 1))
        with np.errstate(all="ignore"):
            f, df = effect @ inverse @ effect / (q + 2 * a - 6 * a / (q + 2)), q * (q + 2) / (3 * a)
        f = f if np.linalg.matrix_rank(inverse) == q else math.nan
        rows.append((name, sizes.sum(), math.nan, "F", f, q, df, special.fdtrc(q, df, f)))
    return pd.DataFrame(rows, columns=TEST_COLUMNS)


def _cells(means: pd.DataFrame) -> tuple[list[pd.Index], np.ndarray]:
    """Find the factors of a table's columns, and lay it out with every combination of them."""
    factors = [means.columns.unique(level) for level in range(means.columns.nlevels)]
    cells = pd.MultiIndex.from_product(factors) if len(factors) > 1 else factors[0]
    if means.columns.nlevels == 1:
        means = means.set_axis(means.columns.get_level_values(0), axis=1)
    return factors, means.reindex(columns=cells).to_numpy()


def _effects(factors: Sequence[pd.Index]) -> Iterator[tuple[str, np.ndarray]]:
    """Name each main effect and interaction, with its contrasts among the cells."""
    varying = [index for index, factor in enumerate(factors) if len(factor) > 1]
    for order in range(1, len(varying) + 1):
        for effect in itertools.combinations(varying, order):
            parts = [_basis(len(factor), index in effect) for index, factor in enumerate(factors)]
            yield " x ".join(str(factors[i].name) for i in effect), functools.reduce(np.kron, parts)


def _basis(levels: int, tested: bool) -> np.ndarray:
    """Return orthonormal contrasts among a factor's levels, or their mean."""
    basis = np.linalg.qr(np.ones((levels, 1)), mode="complete").Q
    return basis[:, 1:] if tested else basis[:, :1]


def summarize(
    summaries: Mapping[str, Summary], events: Mapping[str, pd.DataFrame], shrunken: Shrunken
) -> tuple[pd.DataFrame, pd.DataFrame, list[Note]]:
    """Work out each summary from each participant's events. Return values, tests and notes."""
    notes: list[Note] = []
    parts = [_summarize(name, each, events, shrunken, notes) for name, each in summaries.items()]
    values, tests = (pd.concat(tables) for tables in zip(*parts, strict=True))
    twice = values["name"][values.duplicated(["participant_id", "name"])]
    if len(twice):
        raise InputError(f"Two summaries are named '{twice.iloc[0]}'. Rename one.")
    return values, tests, notes


def _summarize(
    name: str,
    summary: Summary,
    events: Mapping[str, pd.DataFrame],
    shrunken: Shrunken,
    notes: list[Note],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    with blame(f"summary.{name}"):
        groups = _groups(summary.by, events)
        within = [each for each in summary.by if each not in groups]
        found = [
            average(table, summary.value, summary.where, summary.minus, within)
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
            Note(f"Summary {name} is n/a for {listing(absent)}, for want of values.", True)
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
    if len(groups.columns):
        values["group"] = np.repeat(groups.agg(", ".join, axis="columns").to_numpy(), len(cells))
    rows, columns = [], pd.MultiIndex.from_tuples(cells, names=within) if within else None
    if len(groups.columns):
        table = pd.DataFrame(means, pd.MultiIndex.from_frame(groups), columns)
        rows = mixed_anova(table).to_dict("records")
    elif within:
        rows = repeated_anova(pd.DataFrame(means, columns=columns)).to_dict("records")
    if summary.minus is not None or summary.against is not None:
        null = summary.against or 0.0
        rows += [
            t_test(column - null, f"{label} - {null:g}" if null else label)
            for label, column in zip(names, means.T, strict=True)
        ]
    if rows and (
        name in shrunken.always or (len(groups.columns) and name in shrunken.between_groups)
    ):
        text = (
            f"Summary {name} gets no test: its estimates were pulled together, so the test would "
            'reject too often. Use a [parameter_test.*], or a fit whose method is "individual".'
        )
        notes.append(Note(text, True))
        rows = []
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS)
    tests.insert(0, "summary", name)
    return values, tests


def _groups(names: Sequence[str], events: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Find the columns that differ between participants and never within one, with their values."""
    found = {}
    for name in names:
        levels = {
            who: as_text(column(table, name)).dropna().unique() for who, table in events.items()
        }
        seen = {level for own in levels.values() for level in own}
        if len(seen) < 2 or max(map(len, levels.values())) > 1:
            continue
        if absent := [who for who, own in levels.items() if not len(own)]:
            raise InputError(f"'{name}' is n/a for {listing(absent)}. Fill it in, or exclude them.")
        found[name] = [own[0] for own in levels.values()]
        require_one_spelling(pd.Series(found[name], list(events), name=name))
    groups = pd.DataFrame(found, list(events))
    if found and (sizes := groups.value_counts()).min() < 2:
        raise InputError(
            f"by = {list(found)} leaves a participant alone in the group "
            f"'{listing(sizes.index[-1])}'. Give columns that name groups."
        )
    return groups
