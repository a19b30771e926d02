"""Which runs can estimate a contrast, and how their estimates are to be put together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentbold.core.errors import InputError, listing, unknown
from latentbold.stats.decomposition import svd

Floats = NDArray[np.float64]
Weights = Sequence[Mapping[str, float]]
"""A contrast: weights by regressor name; one row for t, several for F."""

FEWEST_DOF = 5
_RANK = 1e-9
_ZERO = 1e-6


def _split(matrix: Floats, tolerance: float = _ZERO) -> tuple[Floats, Floats]:
    """Orthonormal rows that span the rows of ``matrix``, and rows that span the rest."""
    _, values, rows = svd(matrix, full=True)
    rank = int((values > tolerance).sum())
    return rows[:rank], rows[rank:]


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@dataclass(frozen=True)
class Share:
    """What one run adds to a pool.

    ``weights`` turns the coefficients of the run's basis into estimates, and ``of`` (orthonormal
    rows) says which combinations of the pool's parameters those estimate.
    """

    weights: Floats
    of: Floats


@dataclass
class Pooling:
    """Parameters that several runs estimate, and contrasts of those parameters."""

    how: Literal["runs", "regressors", "concatenated"]
    shares: dict[int, Share]
    contrasts: dict[str, Floats] = field(default_factory=dict)


class RunSpace:
    """One run's design, with columns divided by ``scale`` so that units do not decide its rank."""

    def __init__(self, design: pd.DataFrame, scale: Mapping[str, float]) -> None:
        self.position = {name: index for index, name in enumerate(design.columns)}
        matrix = design.to_numpy(float) / [scale[name] for name in self.position]
        left, values, right = svd(matrix, full=len(matrix) < matrix.shape[1])
        rank = int((values > _RANK).sum())
        self.basis: Floats = left[:, :rank]
        self.to_coefficients: Floats = right[:rank].T / values[:rank]
        self.null: Floats = right[rank:].T
        self.dof = len(matrix) - rank

    def functions(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """Give the estimable combinations of ``names``: as rows, and as weights on the basis."""
        present = [index for index, name in enumerate(names) if name in self.position]
        columns = [self.position[names[index]] for index in present]
        free = _split(self.null[columns].T)[1]
        return free @ np.eye(len(names))[present], free @ self.to_coefficients[columns]


class Estimability:
    """A participant's designs, one a run. A regressor that a run lacks is left out of its design.

    ``shared`` names the regressors that have one coefficient for all runs (concatenation).
    """

    def __init__(self, designs: Sequence[pd.DataFrame], shared: Sequence[str] = ()) -> None:
        self.scale: dict[str, float] = {}
        for design in designs:
            norms = np.linalg.norm(design.to_numpy(float), axis=0)
            for name, norm in zip(design.columns, norms, strict=True):
                self.scale[name] = max(self.scale.get(name, 1e-150), norm)
        self.runs = [RunSpace(design, self.scale) for design in designs]
        self.shared = [name for name in shared if name in self.scale]

    def plan(self, contrasts: Mapping[str, Weights]) -> list[Pooling]:
        """Decide how each contrast is estimated.

        Raises
        ------
        InputError
            If all the runs together cannot estimate one; it names the regressors.
        """
        within: list[Pooling] = []
        across: dict[tuple[str, ...], tuple[Pooling, Floats]] = {}
        for name, weights in contrasts.items():
            needed = list(dict.fromkeys(key for row in weights for key in row if row[key]))
            if not weights or not all(any(row.values()) for row in weights):
                raise InputError(f"The contrast {name!r} has no weight but 0: its terms cancel.")
            for key in needed:
                if key not in self.scale:
                    raise unknown("regressor", key, list(self.scale), f"the contrast {name!r}")
            if not self.shared and (found := self._within(name, weights, needed)).shares:
                within.append(found)
                continue
            names = tuple(dict.fromkeys([*self.shared, *needed]))
            if names not in across:
                across[names] = self._across(names)
            pooling, basis = across[names]
            rows = self._rows(weights, names)
            if np.abs(_unit(rows) - _unit(rows) @ basis.T @ basis).max() > _ZERO:
                raise InputError(
                    f"The contrast {name!r} cannot be estimated from these runs, because these "
                    f"regressors cannot be told apart: {listing(self._tangled(needed))}. "
                    "Remove one of them from the GLM, or change the contrast."
                )
            pooling.contrasts[name] = rows @ basis.T
        return within + [pooling for pooling, _ in across.values()]

    def _rows(self, weights: Weights, names: Sequence[str]) -> Floats:
        rows = np.array([[row.get(key, 0.0) / self.scale[key] for key in names] for row in weights])
        return rows if len(rows) == 1 else _split(_unit(rows))[0]

    def _within(self, name: str, weights: Weights, needed: Sequence[str]) -> Pooling:
        """Pool the contrast itself, over the runs that can each estimate it."""
        rows = self._rows(weights, needed)
        same = np.eye(len(rows))
        pooling = Pooling("runs", {}, {name: same})
        for index, run in enumerate(self.runs):
            if all(key in run.position for key in needed):
                columns = [run.position[key] for key in needed]
                if np.abs(_unit(rows) @ run.null[columns]).max(initial=0) < _ZERO:
                    pooling.shares[index] = Share(rows @ run.to_coefficients[columns], same)
        return pooling

    def _across(self, names: Sequence[str]) -> tuple[Pooling, Floats]:
        """Pool whatever each run can estimate of ``names``; also give the basis of all of that."""
        found = [run.functions(names) for run in self.runs]
        basis = _split(np.vstack([rows for rows, _ in found]))[0]
        shares = {
            index: Share(weights, rows @ basis.T)
            for index, (rows, weights) in enumerate(found)
            if len(rows)
        }
        return Pooling("concatenated" if self.shared else "regressors", shares), basis

    def _tangled(self, needed: Sequence[str]) -> list[str]:
        """Name the regressors that some run's design cannot tell from those in ``needed``."""
        names: dict[str, None] = {}
        for run in self.runs:
            columns = [run.position[key] for key in needed if key in run.position]
            links = np.abs(run.null @ run.null[columns].T).max(axis=1, initial=0)
            names.update({key: None for key, at in run.position.items() if links[at] > _ZERO})
        return list(names or needed)
