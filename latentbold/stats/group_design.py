"""Designs across participants: a named matrix, and the effect to test in it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from latentbold.core.errors import InputError, listing, unknown

INTERCEPT = "intercept"


@dataclass(frozen=True)
class GroupDesign:
    """A design with one row for each participant. Creating one checks that it can be fitted.

    Attributes
    ----------
    matrix : DataFrame
        One named column a regressor, used as given; the index names the participants.
    contrast : ndarray, shape (rows, regressors)
        One row makes a t test, several an F test.
    meaning : str
        What a positive effect means, in words.
    blocks : ndarray or None
        A label for each participant; permutations stay within a label.
    """

    matrix: pd.DataFrame
    contrast: np.ndarray
    meaning: str = "the contrast"
    blocks: np.ndarray | None = None

    def __post_init__(self) -> None:
        _refuse_missing(self.matrix)
        count, width = self.matrix.shape
        if count <= width:
            raise InputError(
                f"Too few participants: a design with the columns {listing(self.matrix.columns)} "
                f"needs at least {width + 1}, and has {count} ({listing(self.matrix.index)})."
            )
        _refuse_dependent(self.matrix)
        if self.contrast.ndim != 2 or self.contrast.shape[1] != width:
            raise InputError(f"The contrast must have shape (rows, {width}).")
        if np.linalg.matrix_rank(self.contrast) < len(self.contrast):
            raise InputError(
                f"The effect ({self.meaning}) is zero, or one of its rows follows from the others. "
                "Remove the redundant row."
            )

    @property
    def dof(self) -> int:
        """Residual degrees of freedom."""
        return len(self.matrix) - self.matrix.shape[1]

    @property
    def is_f(self) -> bool:
        """Whether several effects are tested at once."""
        return len(self.contrast) > 1

    @property
    def tests_mean(self) -> bool:
        """Whether adding a constant to everyone's data would change the effect."""
        return not self.is_nuisance(np.ones((len(self.matrix), 1)))

    @property
    def compares_groups(self) -> bool:
        """Whether the tested columns only sort participants into groups, and hold no score."""
        return bool(self.matrix.loc[:, self.contrast.any(axis=0)].nunique().max() <= 3)

    def partition(self) -> tuple[np.ndarray, np.ndarray]:
        """The same model as (tested, nuisance): the tested columns' weights are the effects."""
        return self._partition

    @cached_property
    def _partition(self) -> tuple[np.ndarray, np.ndarray]:
        matrix = self.matrix.to_numpy(float)
        size = np.linalg.norm(matrix, axis=0)
        matrix, contrast = matrix / size, self.contrast / size
        untested = np.linalg.svd(contrast)[2][len(contrast) :]
        return matrix @ np.linalg.pinv(contrast), matrix @ untested.T

    def is_nuisance(self, columns: np.ndarray) -> bool:
        """Whether the untested part of the design accounts for all of `columns`."""
        nuisance = self.partition()[1]
        return bool(np.allclose(nuisance @ np.linalg.lstsq(nuisance, columns)[0], columns))

    def require_dof(self, correction: str) -> None:
        """Refuse random field theory where its Euler characteristic would not fall with height."""
        if correction.endswith("_rft") and self.dof < 4:
            raise InputError(
                f"Too few participants ({listing(self.matrix.index)}): random field theory needs 4 "
                f"degrees of freedom, and the design leaves {self.dof}. Use a permutation test."
            )

    def rows(self, keep: np.ndarray) -> "GroupDesign":
        """The design for a boolean selection of the participants."""
        blocks = None if self.blocks is None else self.blocks[keep]
        return GroupDesign(self.matrix[keep], self.contrast, self.meaning, blocks)


def group_design(
    covariates: pd.DataFrame,
    effect: str = INTERCEPT,
    uncentered: Collection[str] = (),
    blocks: ArrayLike | None = None,
) -> GroupDesign:
    """An intercept and covariates, coded so that the intercept is the mean.

    Numeric covariates are centred, unless named in `uncentered`. Others are sum-coded, with their
    levels in sorted order. The effect of two levels is the first minus the second; that of more
    is an F test.

    Parameters
    ----------
    covariates : DataFrame
        One row a participant. With no columns, the design is a one-sample test.
    effect : str
        "intercept", or the covariate to test.
    """
    _refuse_missing(covariates)
    if INTERCEPT in covariates:
        raise InputError(f"A covariate cannot be named '{INTERCEPT}'. Rename it.")
    parts = {INTERCEPT: pd.DataFrame({INTERCEPT: 1.0}, index=covariates.index)}
    zeros = [name for name in covariates if name in uncentered]
    meanings = {INTERCEPT: "the mean" + (f" at zero {listing(zeros)}" if zeros else "")}
    for name in covariates.columns:
        parts[name], meanings[name] = _coded(covariates[name], name not in uncentered)
    if effect not in parts:
        raise unknown("effect", effect, list(parts), "the group design")
    owners = np.array([name for name, part in parts.items() for _ in part.columns])
    contrast = np.eye(len(owners))[owners == effect]
    if effect != INTERCEPT and _is_categorical(covariates[effect]):
        contrast *= 2  # the two levels sit at +1 and -1
    matrix = pd.concat(parts.values(), axis=1)
    labels = None if blocks is None else np.asarray(blocks)
    return GroupDesign(matrix, contrast, meanings[effect], labels)


def one_sample(count: int) -> GroupDesign:
    """The design that tests the mean of `count` participants."""
    return group_design(pd.DataFrame(index=pd.RangeIndex(count)))


def _is_categorical(values: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(values)


def _coded(values: pd.Series, centre: bool) -> tuple[pd.DataFrame, str]:
    name = values.name
    if values.nunique() == 1 and len(values) > 1:
        raise InputError(
            f"The group design is rank-deficient: the covariate '{name}' is {values.iloc[0]} for "
            "every participant. Remove it."
        )
    if not _is_categorical(values):
        numbers = values.astype(float)
        meaning = f"the change for one unit more of {name}"
        if values.nunique() == 2 and numbers.max() - numbers.min() == 1:
            meaning = f"{name} {numbers.max():g} minus {name} {numbers.min():g}"
        return (numbers - centre * numbers.mean()).to_frame(), meaning
    if not centre:
        raise InputError(f"'{name}' is categorical, so it has no zero. Take it out of uncentered.")
    text = values.astype(str)
    *levels, last = sorted(set(text))
    if len(levels) + 1 == len(values) > 2:
        raise InputError(
            f"The covariate '{name}' is text, with a different value for every participant "
            f"({listing(text)}). If it should be numeric, correct the values that are not numbers."
        )
    columns = {
        f"{name}[{level}]": (text == level).astype(float) - (text == last) for level in levels
    }
    meaning = f"any difference between the levels of {name}"
    if len(levels) == 1:
        meaning = f"{name} {levels[0]} minus {name} {last}"
    return pd.DataFrame(columns, index=values.index), meaning


def _refuse_missing(table: pd.DataFrame) -> None:
    for name, values in table.items():
        missing = values.isna() | values.isin([np.inf, -np.inf])
        if missing.any():
            raise InputError(
                f"The covariate '{name}' has no value for {listing(table.index[missing])}. "
                "Fill it in, or leave them out with `where` or `exclude`."
            )


def _refuse_dependent(matrix: pd.DataFrame) -> None:
    values = matrix.to_numpy(float)
    size = np.linalg.norm(values, axis=0)
    _, singular, directions = np.linalg.svd(values / np.where(size > 0, size, 1), False)
    dependent = (np.abs(directions[singular < 1e-7]) > 1e-4).any(axis=0)
    if dependent.any():
        raise InputError(
            f"The group design is rank-deficient: the columns {listing(matrix.columns[dependent])} "
            "are zero or follow from one another (they are collinear). Remove one of them."
        )
