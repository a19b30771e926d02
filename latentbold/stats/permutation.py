"""Freedman-Lane rearrangements of a fitted model, drawn a batch at a time."""

import math
from typing import NamedTuple

import numpy as np

from latentbold.stats.group_design import GroupDesign

_TIE = 1e-5  # null statistics are in single precision, and a tie counts against the effect


class Rearranging(NamedTuple):
    """Whether signs are flipped, rather than residuals permuted, and whether in every way."""

    flips: bool
    exact: bool


KINDS = {
    "permutations": Rearranging(flips=False, exact=False),
    "all permutations": Rearranging(flips=False, exact=True),
    "sign flips": Rearranging(flips=True, exact=False),
    "all sign flips": Rearranging(flips=True, exact=True),
}


class Rearrangements:
    """The ways in which the residuals of the nuisance model could have fallen under the null.

    Residuals are permuted where the nuisance model holds the mean, within the design's blocks
    where it holds each block's mean. Their signs are flipped where a mean is itself under test, or
    where participants have different variances (`flips`). The first
    rearrangement changes nothing.

    Attributes
    ----------
    count : int
        How many there are: all that exist if `exact`, and otherwise as many as were asked for.
    """

    def __init__(self, design: GroupDesign, limit: int, seed: int, flips: bool = False) -> None:
        self.seed, self.size = seed, len(design.matrix)
        self.flips = flips or design.tests_mean
        self._groups = [np.arange(self.size)]
        if design.blocks is not None:
            members = design.blocks[:, None] == np.unique(design.blocks)
            if design.is_nuisance(members.astype(float)):
                self._groups = [np.flatnonzero(column) for column in members.T]
        # Swapping two participants with the same row of the design changes nothing.
        self._kinds = np.unique(design.matrix.to_numpy(float), axis=0, return_inverse=True)[1]
        self._ways = [_arrangements(np.bincount(self._kinds[rows])) for rows in self._groups]
        possible = 2**self.size if self.flips else math.prod(self._ways)
        self.exact = possible <= limit
        self.count = min(possible, limit)

    @property
    def kind(self) -> str:
        """What tables call these rearrangements: a key of `KINDS`."""
        return next(name for name, kind in KINDS.items() if kind == (self.flips, self.exact))

    def weights(self, basis: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Rearrange a basis, one vector a row, to shape (regressors, rearrangements, participants).

        `weights @ residuals` gives the projections of the rearranged residuals.
        """
        indices = np.arange(start, min(stop, self.count))
        random = np.random.default_rng([self.seed, start])
        if self.flips:
            return np.asarray(basis[:, None] * self._signs(indices, random))
        return basis[:, self._orders(indices, random)]

    def _signs(self, indices: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self.exact:
            return 1 - 2 * (indices[:, None] >> np.arange(self.size) & 1)
        signs = 1 - 2 * random.integers(2, size=(len(indices), self.size))
        signs[indices == 0] = 1
        return signs

    def _orders(self, indices: np.ndarray, random: np.random.Generator) -> np.ndarray:
        orders = np.tile(np.arange(self.size), (len(indices), 1))
        if not self.exact:
            for rows in self._groups:
                orders[:, rows] = random.permuted(orders[:, rows], axis=1)
            orders[indices == 0] = np.arange(self.size)
            return orders
        for order, index in zip(orders, indices.tolist(), strict=True):
            for rows, ways in zip(self._groups, self._ways, strict=True):
                index, rank = divmod(index, ways)
                order[rows] = rows[_unrank(self._kinds[rows].tolist(), rank, ways)]
        return orders


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """The share of `null`, which includes the observed arrangement, at or above each value."""
    below = np.searchsorted(np.sort(null), observed - _TIE * np.maximum(np.abs(observed), 1))
    return np.asarray(np.maximum(len(null) - below, 1) / len(null))


def _arrangements(counts: np.ndarray) -> int:
    return math.factorial(int(counts.sum())) // math.prod(map(math.factorial, counts.tolist()))


def _unrank(kinds: list[int], rank: int, ways: int) -> list[int]:
    """The positions that give the `rank`-th distinct ordering of `kinds`; 0 leaves them alone."""
    left, order = list(range(len(kinds))), []
    while left:
        pool = [kinds[position] for position in left]
        for kind in dict.fromkeys(pool):
            share = ways * pool.count(kind) // len(pool)
            if rank < share:
                break
            rank -= share
        order.append(left.pop(pool.index(kind)))
        ways = share
    return order
