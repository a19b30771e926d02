"""Fit a group design to maps a block of voxels at a time, so that memory stays near their size."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from latentbold.group import variances
from latentbold.group.maps import Maps
from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign
from latentbold.stats.linear_model import LinearFit

Value = TypeVar("Value")
_NUMBERS_A_BLOCK = 2**18


class _Summary(NamedTuple):
    effect: np.ndarray
    statistic: np.ndarray
    dof: np.ndarray
    negligible: np.ndarray
    shares: Any  # only an unweighted fit needs them


class VoxelFit:
    """A design fitted to every voxel that can be tested, with each participant's weight there.

    Attributes
    ----------
    columns
        The maps' voxels that enough participants have for this design, and that vary between them.
    effect, statistic, dof
        One value for each of those.
    n_constant
        How many were left out because they do not vary.
    negligible
        For each participant, the voxels where they have next to no weight.
    weighted, weights_vary
        Whether participants have weights, and whether those differ between voxels.
    understatement
        See `variances.understatement`.
    """

    def __init__(
        self, maps: Maps, design: GroupDesign, groups: np.ndarray | None, threads: int
    ) -> None:
        self.maps, self.design, self.threads = maps, design, threads
        self._total: np.ndarray | None = None  # each participant's whole variance at each voxel
        self._relative: np.ndarray | None = None  # a factor for each participant's group
        screened = self._in_blocks(self._screen, np.arange(maps.values.shape[1]))
        estimable, varies, has_gaps = map(np.concatenate, zip(*screened, strict=True))
        self.columns, self.n_constant = np.flatnonzero(varies), int((estimable & ~varies).sum())
        self.weights_vary = bool(has_gaps[varies].any())
        if varies.any() and maps.variances is not None:
            self._total, self.weights_vary = np.empty_like(maps.variances), True
            self._in_blocks(self._add_between_variance, self.columns)
        if varies.any() and groups is not None:
            self._relative = variances.group_variances(self.each(variances.pool), groups)
        self.weighted = self.weights_vary or self._relative is not None
        found = _Summary(*zip(*self._in_blocks(self._summarize, self.columns), strict=True))
        self.effect, self.statistic, self.dof = map(np.concatenate, found[:3])
        self.negligible = np.sum(found.negligible, axis=0)
        self.understatement = 1.0
        if not self.weighted:
            shares = np.sum(found.shares, axis=0)
            self.understatement = variances.understatement(design, shares, len(self.columns))

    def each(
        self, function: Callable[[LinearFit], Value], chosen: np.ndarray | None = None
    ) -> list[Value]:
        """Apply a function to the fit of each block of the voxels, or of those `chosen`."""
        columns = self.columns if chosen is None else self.columns[chosen]
        return self._in_blocks(lambda block: function(self._fit(block)), columns)

    def residuals(self) -> np.ndarray:
        """Give each voxel's residuals at unit length, shape (participants, voxels)."""
        found = np.empty((len(self.maps.values), len(self.columns)), self.maps.values.dtype)

        def fill(places: np.ndarray) -> None:
            found[:, places] = linear_model.unit(self._fit(self.columns[places]).residuals)

        self._in_blocks(fill, np.arange(len(self.columns)))
        return found

    def _in_blocks(self, work: Callable[[np.ndarray], Value], columns: np.ndarray) -> list[Value]:
        width = max(_NUMBERS_A_BLOCK >> len(self.maps.values).bit_length(), 16)  # a power of two
        blocks = np.split(columns, range(width, len(columns), width))
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, blocks))

    def _screen(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Mark the voxels that can be estimated, those of them that vary, and those with gaps."""
        values = _taken(self.maps.values, block)
        missing = np.isnan(values)
        estimable = linear_model.is_estimable(self.design, ~missing)
        varies, absent = estimable.copy(), missing.compress(estimable, axis=1)
        equal = np.where(absent, np.inf, 1.0) if absent.any() else None
        fit = linear_model.fit(values.compress(estimable, axis=1), self.design, equal)
        varies[estimable] = np.isfinite(fit.statistic)
        return estimable, varies, missing.any(axis=0)

    def _add_between_variance(self, block: np.ndarray) -> None:
        assert self._total is not None and self.maps.variances is not None
        values = _taken(self.maps.values, block)
        within = np.where(np.isnan(values), np.inf, _taken(self.maps.variances, block))
        total = within + variances.between_variance(values, within, self.design)
        if self.maps.min_coverage < 1:
            total = variances.without_negligible(total, self.design)
        self._total[:, block] = total

    def _fit(self, block: np.ndarray) -> LinearFit:
        values, found = _taken(self.maps.values, block), None
        if self._total is not None:
            found = _taken(self._total, block).astype(float)
        elif self.weights_vary:  # only by leaving out those who are missing
            found = np.where(np.isnan(values), np.inf, 1.0)
        if self._relative is not None:
            found = self._relative if found is None else found * self._relative
        return linear_model.fit(values, self.design, found)

    def _summarize(self, block: np.ndarray) -> _Summary:
        fit = self._fit(block)
        dof = np.broadcast_to(fit.dof, fit.statistic.shape)
        negligible = (~np.isnan(_taken(self.maps.values, block)) & ~fit.present).sum(axis=1)
        shares = None if self.weighted else (linear_model.unit(fit.residuals) ** 2).sum(axis=1)
        return _Summary(fit.effect, fit.statistic, dof, negligible, shares)


def _taken(values: np.ndarray, block: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values[:, block])
