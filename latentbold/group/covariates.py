"""A group test's design, from what is known about each participant."""

from typing import Any

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, listing
from latentbold.group.settings import GroupEffect
from latentbold.stats.group_design import INTERCEPT, GroupDesign, group_design
from latentbold.tables.columns import as_text, column, find_column
from latentbold.tables.expressions import evaluate
from latentbold.tables.syntax import names_in, weights

STUDY = "study"


def design_of(test: GroupEffect, table: pd.DataFrame) -> GroupDesign:
    """A test's design, from the covariates of its participants."""
    blocks = table[STUDY].to_numpy(str) if test.studies else None
    if not test.design:
        names = dict.fromkeys([*test.covariates, *([STUDY] if test.studies else [])])
        chosen = {name: _covariate(table, name, name in test.categorical) for name in names}
        covariates = pd.DataFrame(chosen, index=table.index)
        design = group_design(covariates, str(test.effect), test.uncentered, blocks)
        if test.effect in covariates and not pd.api.types.is_numeric_dtype(covariates[test.effect]):
            _refuse_lone_level(covariates[test.effect])
        return design
    matrix = pd.DataFrame({n: evaluate(e, table) for n, e in test.design.items()}, table.index)
    rows = effect_weights(test)
    contrast = np.array([[row.get(name, 0.0) for name in test.design] for row in rows])
    ranks = [np.linalg.matrix_rank(contrast[: count + 1]) for count in range(len(contrast))]
    contrast = contrast[np.diff(ranks, prepend=0) > 0]  # redundant rows add nothing
    return GroupDesign(matrix, contrast, " or ".join(test.effects), blocks)


def effect_weights(test: GroupEffect) -> list[dict[str, float]]:
    """Give each of a test's effects as weights on the columns of its `design`."""
    return [weights(effect, list(test.design), "design column") for effect in test.effects]


def _refuse_lone_level(levels: pd.Series) -> None:
    """A misspelt group would otherwise turn a two-group test into an F test of three."""
    lone = levels.drop_duplicates(keep=False)
    if len(lone):
        who, level = lone.index[0], lone.iloc[0]
        raise InputError(
            f"{who} alone has {levels.name} = '{level}' (of {listing(levels.unique())}). "
            "Mend its spelling, or leave them out with `where`."
        )


def names_groups(table: pd.DataFrame, name: str) -> bool:
    """Whether a covariate sorts participants into groups: it is text, or has only two values."""
    values = column(table, name)
    return not pd.api.types.is_numeric_dtype(values) or values.nunique() == 2


def correlations(table: pd.DataFrame, name: str, others: list[str]) -> list[dict[str, Any]]:
    """How one covariate correlates with others. Two groups count as +1 and -1, as in the design."""
    values = column(table, name)
    if not pd.api.types.is_numeric_dtype(values):
        values = 2.0 * (values == values.min()) - 1
    rows = []
    for other in others:
        pair = pd.DataFrame({"x": values, "y": pd.to_numeric(table[other], "coerce")}).dropna()
        if other != find_column(table, name) and len(pair) > 2 and pair.nunique().min() > 1:
            r = pair["x"].corr(pair["y"])
            rows.append({"covariate": name, "with": other, "n": len(pair), "r": r})
    return rows


def _covariate(table: pd.DataFrame, name: str, categorical: bool) -> pd.Series:
    values = column(table, name)
    if categorical:
        return as_text(values)
    numeric = pd.to_numeric(values, errors="coerce")
    words = values[numeric.isna()].dropna()
    if words.empty:
        return numeric
    if len(words) < numeric.count():
        raise InputError(
            f"The covariate '{name}' is a number for most participants, but '{words.iloc[0]}' for "
            f"{words.index[0]}. Write a plain number or n/a, or list it under `categorical`."
        )
    levels = pd.Series(words.unique()).astype(str)
    if (alike := levels.str.casefold().duplicated(keep=False)).any():
        raise InputError(
            f"The covariate '{name}' has levels that differ only in case "
            f"({listing(levels[alike])}). Spell each level one way."
        )
    return as_text(values)


def tested_factors(test: GroupEffect, design: GroupDesign, table: pd.DataFrame) -> list[str]:
    """List the covariates whose groups a test compares."""
    names = [] if test.effect == INTERCEPT else [str(test.effect)]
    if test.design:
        weighted = [] if design.tests_mean else design.matrix.columns[design.contrast.any(axis=0)]
        names = [name for column in weighted for name in names_in(test.design[column])]
    return [n for n in dict.fromkeys(names) if n in test.categorical or names_groups(table, n)]
