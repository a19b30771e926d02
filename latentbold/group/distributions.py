"""Tail probabilities of the statistics that maps hold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


@dataclass(frozen=True)
class Distribution:
    """Student's t with `dof`; F if `rank` is given too; the standard normal if neither is."""

    dof: float | np.ndarray | None = None
    rank: int | None = None

    def tail(self, value: ArrayLike) -> np.ndarray:
        """The chance of exceeding `value`."""
        value = np.asarray(value, float)
        if self.dof is None:
            return np.asarray(special.ndtr(-value))
        if self.rank is None:
            return np.asarray(special.stdtr(self.dof, -value))
        return np.asarray(special.fdtrc(self.rank, self.dof, value))

    def threshold(self, p: float) -> float:
        """The value that is exceeded with chance `p`."""
        if self.dof is None:
            return float(-special.ndtri(p))
        if self.rank is None:
            return float(-special.stdtrit(self.dof, p))
        return float(special.fdtri(self.rank, self.dof, 1 - p))

    def equivalent(self, value: np.ndarray, dof: np.ndarray) -> np.ndarray:
        """Give values that have their own `dof` the same tail probabilities under this one's."""
        dof, value = np.broadcast_to(dof, value.shape), value.copy()
        other = dof != self.dof
        tail = Distribution(dof[other], self.rank).tail(np.abs(value[other])).clip(1e-100)
        if self.rank is None:
            value[other] = -special.stdtrit(self.dof, tail) * np.sign(value[other])
        else:
            value[other] = 1 / special.fdtri(self.dof, self.rank, tail)
        return value

    def z(self, value: np.ndarray) -> np.ndarray:
        """The normal deviate with the same tail probability."""
        size = -special.ndtri(self.tail(np.abs(value)).clip(1e-300, 1 - 1e-16))
        return np.asarray(np.where(value < 0, -size, size))
