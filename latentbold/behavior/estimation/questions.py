"""Turn a parameter test's keys into a design, and refuse what cannot be asked. No numba here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.suspects import LARGE_CODES
from latentbold.behavior.estimation.groups import LEAST_FOR_A_PRIOR
from latentbold.behavior.modeling.definition import Positive, Rate
from latentbold.behavior.settings import ParameterQuestion
from latentbold.core.errors import InputError, listing, unknown
from latentbold.stats.group_design import group_design
from latentbold.tables.columns import as_text, column, find_column, place, spell
from latentbold.tables.selection import select_rows

_LEAST_IN_A_GROUP = 3


@dataclass(frozen=True)
class DesignContrast:
    """A contrast of a design's columns.

    Attributes
    ----------
    name
        Such as "control - patient"; empty for the mean.
    centre
        The row of the design around which it is a difference or a slope.
    """

    name: str
    weights: np.ndarray
    centre: np.ndarray
    is_slope: bool = False


@dataclass(frozen=True)
class People:
    """The participants of a test: their design, its comparisons, and their values of `by`."""

    design: pd.DataFrame
    comparisons: list[DesignContrast]
    by: pd.Series | None

    @property
    def may_be_groups(self) -> bool:
        """Whether a slope is taken on a few whole numbers, which could be codes of groups."""
        by = self.by
        return by is not None and by.dtype == float and 2 < by.nunique() < 5 and not any(by % 1)


def people_of(question: ParameterQuestion, table: pd.DataFrame, names: Sequence[str]) -> People:
    """Build the design, given a table with one row a participant and `participant_id`."""
    rows = table.set_index("participant_id").reindex(names).rename_axis("participant_id")
    rows = rows.reset_index().set_axis(names)
    for name in [*question.columns, *question.where]:
        require_one_spelling(column(rows, name))
    rows = rows[select_rows(rows, question.where)]
    if question.by and question.levels:
        groups = as_text(column(rows, question.by))
        if strays := [level for level in question.levels if level not in set(groups)]:
            raise unknown("level", strays[0], groups.dropna().unique(), question.by)
        rows = rows[groups.isin(question.levels) | groups.isna()]
    if len(rows) < LEAST_FOR_A_PRIOR:
        raise InputError(
            f"A model of the population needs {LEAST_FOR_A_PRIOR} participants, and this test has "
            f"{len(rows)}."
        )
    labels = {*question.categorical, question.by if question.levels else None}
    typed = {name: _typed(rows, name, name in labels) for name in question.columns}
    covariates = pd.DataFrame(typed, rows.index)
    matrix = group_design(covariates).matrix
    intercept = np.eye(matrix.shape[1])[0]
    if question.by is None:
        return People(matrix, [DesignContrast("", intercept, intercept)], None)
    by = covariates[question.by]
    if by.dtype == float:
        slope = DesignContrast(
            f"slope on {question.by}", np.eye(len(intercept))[1], intercept, True
        )
        return People(matrix, [slope], by)
    if (sizes := by.value_counts()).min() < _LEAST_IN_A_GROUP:
        rare = sizes.idxmin()
        raise InputError(
            f"{question.by} is '{rare}' only for {listing(by.index[by == rare])}, "
            f"and a group needs {_LEAST_IN_A_GROUP}. Correct it, or leave them out with `where`."
        )
    if question.sign in ("positive", "negative") and not question.levels:
        raise InputError(
            "A sign needs to know which group comes first. List them in `levels`, such as "
            f"levels = {sorted(sizes.index)} for the first less the second."
        )
    order = question.levels or sorted(sizes.index, key=str.casefold)
    own = np.arange(len(intercept)) < len(sizes)  # the intercept, and the columns of `by`
    cells = {level: matrix[by == level].to_numpy()[0] * own for level in order}
    pairs = [
        DesignContrast(f"{a} - {b}", cells[a] - cells[b], (cells[a] + cells[b]) / 2)
        for a, b in combinations(cells, 2)
    ]
    return People(matrix, pairs, by)


def require_steady(question: ParameterQuestion, events: pd.DataFrame) -> None:
    """Refuse a column that is to describe a participant, and changes among their trials."""
    for name in filter(
        None, (find_column(events, n) for n in [*question.columns, *question.where])
    ):
        cells = events[name].dropna()
        if len(counts := cells.value_counts()) > 1:
            row = cells.index[cells == counts.index[-1]][0]
            raise InputError(
                f"{place(events, row)}: '{name}' is '{spell(counts.index[-1])}', but "
                f"'{spell(counts.index[0])}' on this participant's other rows. Give each "
                "participant one value. To compare conditions, `split` the fit and use `between`."
            )


def require_one_spelling(cells: pd.Series) -> None:
    """Refuse labels of participants, the index, that differ only in case or spacing."""
    labels = as_text(cells).dropna()
    for _, alike in labels.groupby(labels.map(lambda label: "".join(label.casefold().split()))):
        if len(counts := alike.value_counts()) > 1:
            usual, rare = counts.index[0], counts.index[-1]
            raise InputError(
                f"'{cells.name}' is '{rare}' for {listing(alike.index[alike == rare], 5)}, but "
                f"'{usual}' for others. Spell each group one way."
            )


def _typed(rows: pd.DataFrame, name: str, is_label: bool) -> pd.Series:
    """Read a column as numbers or as text. Refuse gaps, and words or codes among numbers."""
    cells = column(rows, name)
    if cells.isna().any():
        raise InputError(
            f"'{name}' has no value for {listing(cells.index[cells.isna()])}. Fill it in, or leave "
            f'them out with where = {{ {name} = {{ not = "n/a" }} }}.'
        )
    if is_label:
        return as_text(cells)
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    is_code = values.isin(LARGE_CODES)
    usual = values[~is_code]
    wild = is_code & ((values - usual.median()).abs() > 1.5 * (usual.max() - usual.min()))
    if wild.any() and usual.nunique() > 1:
        raise InputError(
            f"'{name}' is {values[wild].iloc[0]:g} for {listing(values.index[wild])}, far from the "
            "other values. If it stands for no value, write n/a."
        )
    words = values.isna()
    if words.any() and values.nunique() > max(2, cells[words].nunique()):
        raise InputError(
            f"'{name}' holds numbers, but {words.idxmax()} has '{cells[words].iloc[0]}'. Write a "
            "plain number, or n/a."
        )
    return as_text(cells) if words.any() else values


def check_parameters(question: ParameterQuestion, setup: Setup, free: Iterable[str] | None) -> None:
    """Refuse parameters that cannot be tested. `free` is None until the data have named them."""
    known = list(setup.fitted if free is None else free)
    if not known:
        raise InputError(f"{setup.label} has no free parameter to test.")
    kinds = {}
    for name in question.parameters_named:
        meant = setup.parameter_meant(name)
        if meant and meant not in setup.fitted:
            raise InputError(f"{setup.label} holds {name}. To test it, list it in `free` there.")
        if meant is None or (name not in known and (free is not None or meant == name)):
            raise unknown("free parameter", name, known, setup.label)
        kinds[name] = setup.model.parameters[meant]
    if question.between and len({replace(kind, held=None) for kind in kinds.values()}) > 1:
        raise InputError(
            f"{listing(kinds)} differ in their bounds or units, so their difference means nothing."
        )
    for name, value in question.against.items():
        kind = kinds[name]
        high = kind.high if isinstance(kind, Rate) else np.inf
        if isinstance(kind, Rate | Positive) and not kind.low < value < high:
            raise InputError(
                f"{name} cannot be tested against {value:g}, which no population's median reaches. "
                f"Compare this fit with one that has set = {{ {name} = {value:g} }}."
            )
