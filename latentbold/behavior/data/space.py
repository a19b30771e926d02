"""The parameters of one fit: which are free, held or split, and in what units."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from latentbold.behavior.data.coding import Coding
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.modeling.definition import Positive, Rate
from latentbold.behavior.modeling.kernels import LINEAR, LOG, LOGIT, SINE, natural
from latentbold.core.errors import InputError


class Space:
    """Maps named parameter values, or the optimiser's vector, to the table that a step reads.

    The table has one row for each cell, a combination of the levels of the splitting columns.

    Attributes
    ----------
    free
        The model parameter behind each free one. A split gives ``alpha_<level>``.
    held
        The value of each held parameter.
    """

    def __init__(self, settings: Setup, coding: Coding) -> None:
        self._declared = settings.model.parameters
        self._units = {
            name: coding.size.get(kind.like or "", 1.0) / coding.spread.get(kind.per or "", 1.0)
            for name, kind in self._declared.items()
        }
        given = {**coding.starts, **settings.set}
        self.held = {
            name: given.get(name, (kind.held or 0.0) * self._units[name])
            for name, kind in self._declared.items()
            if name not in settings.fitted
        }
        cells = [
            dict(zip(coding.splits, levels, strict=True))
            for levels in itertools.product(*coding.splits.values())
        ]
        self._slots = [
            (f"{name}_{cell[name]}" if name in cell else name, name)
            for cell in cells
            for name in self._declared
        ]
        self.free = {
            full: name
            for name in self._declared
            for full, base in self._slots
            if base == name and name not in self.held
        }
        if len(self.free) + len(self.held) < len(set(self._slots)):
            raise InputError(f"{settings.label}: split gives two parameters the same name.")
        order = {full: position for position, full in enumerate(self.free)}
        self.index = np.array([order.get(full, -1) for full, _ in self._slots])

    def table(self, values: Mapping[str, float]) -> np.ndarray:
        """Lay values out by cell. A split parameter's plain name sets all of its levels."""
        given = {**self.held, **values}
        return np.array([given.get(name, given.get(full, math.nan)) for full, name in self._slots])

    def bounds(self) -> np.ndarray:
        """Return each free parameter's bounds, in the data's units."""
        rows = [
            np.multiply((self._declared[name].low, self._declared[name].high), self._units[name])
            for name in self.free.values()
        ]
        return np.reshape(rows, (-1, 2))

    def scales(self, *, bounded: bool) -> np.ndarray:
        """Return each free parameter's transform, offset and factor, as `natural` takes them."""
        rows = []
        for name, (low, high) in zip(self.free.values(), self.bounds(), strict=True):
            kind = self._declared[name]
            if bounded or isinstance(kind, Rate):
                rows.append((SINE if bounded else LOGIT, low, high - low))
            elif isinstance(kind, Positive):
                rows.append((LOG, low, self._units[name]))
            else:
                rows.append((LINEAR, (low + high) / 2, self._units[name]))
        return np.array(rows, dtype=float).reshape(-1, 3)

    def to_natural(self, points: np.ndarray, *, bounded: bool) -> np.ndarray:
        """Take rows of the optimiser's coordinates to parameter values."""
        scales = self.scales(bounded=bounded).tolist()
        rows = [[natural(x, *s) for x, s in zip(row, scales, strict=True)] for row in points]
        return np.reshape(rows, points.shape)

    def unconstrained(self, values: np.ndarray) -> np.ndarray:
        """Undo `to_natural`, for the coordinates of a hierarchical fit."""
        transform, offset, factor = self.scales(bounded=False).T
        share = (values - offset) / factor
        with np.errstate(all="ignore"):
            logs = np.log(share / np.where(transform == LOGIT, 1 - share, 1))
        return np.where(transform == LINEAR, share, logs)

    def usual_sds(self) -> np.ndarray:
        """Give each unconstrained parameter an SD between people that is large but not strange."""
        transform, _, factor = self.scales(bounded=False).T
        quarter = np.ptp(self.bounds(), axis=1) / factor / 4
        return np.select([transform == LINEAR, transform == LOG], [quarter, 1.5], 2.0)

    def public_scales(self) -> list[tuple[str, float, float]]:
        """Name the scale on which each population is normal, in the data's units.

        With each come the offset and factor that take a hierarchical fit's coordinate there.
        """
        found = []
        for transform, offset, factor in self.scales(bounded=False).tolist():
            if transform == LINEAR:
                found.append(("linear", offset, factor))
            elif transform == LOG:
                found.append((f"log above {offset:g}" if offset else "log", math.log(factor), 1.0))
            else:
                bounds = f" from {offset:g} to {offset + factor:g}"
                found.append(
                    ("logit" if (offset, factor) == (0, 1) else f"logit{bounds}", 0.0, 1.0)
                )
        return found

    def candidates(self, count: int) -> np.ndarray:
        """Spread points over the bounded space, more densely where positive parameters are small.

        They are the same in every fit, so a maximum-likelihood estimate needs no seed.
        """
        rng = np.random.default_rng(0)
        strata = np.tile((np.arange(count)[:, None] + 0.5) / count, len(self.free))
        powers = [2 if isinstance(self._declared[n], Positive) else 1 for n in self.free.values()]
        return rng.permuted(strata, axis=0) ** np.array(powers) * math.pi / 2

    def used(self, cells: np.ndarray) -> np.ndarray:
        """Tell which free parameters apply in any of `cells`."""
        by_cell = self.index.reshape(-1, len(self._declared))
        return np.isin(np.arange(len(self.free)), by_cell[np.unique(cells)])
