"""An event's trials, and the amplitudes that they give to each of its regressors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from latentbold.core.errors import InputError
from latentbold.regressors.names import modulated

_NO_VARIANCE = 1e-10


@dataclass(frozen=True)
class Event:
    """One kind of event, over all of a participant's runs. Arrays have a value a trial.

    Attributes
    ----------
    onsets, durations : in seconds from the start of the trial's run. A duration of 0 is a stick.
    runs : each trial's run, counted from 0.
    modulators : each makes the regressor ``<name>_x_<modulator>``. NaN adds nothing to it.
    amplitudes : heights of the event's own regressor.
    center : subtract each modulator's mean, over the run or, if they are concatenated, all runs.
    zscore : divide each modulator by one SD for all runs.
    orthogonalize : take from each regressor what the earlier ones of this event explain.
    """

    name: str
    onsets: ArrayLike
    durations: ArrayLike = 0.0
    runs: ArrayLike = 0
    modulators: Mapping[str, ArrayLike] = field(default_factory=dict)
    amplitudes: ArrayLike = 1.0
    center: bool = True
    zscore: bool = False
    orthogonalize: bool = False

    def __post_init__(self) -> None:
        for key in ("center", "zscore", "orthogonalize"):
            if getattr(self, key) not in (True, False):
                raise InputError(f"Event: {key} is {getattr(self, key)!r}. Give True or False.")

    def _column(self, values: ArrayLike) -> np.ndarray:
        return np.broadcast_to(np.asarray(values, float), np.shape(self.onsets))

    def timing(self) -> pd.DataFrame:
        """Give the columns run, onset and duration."""
        timing = pd.DataFrame(
            {
                "run": self._column(self.runs).astype(int),
                "onset": self._column(self.onsets),
                "duration": self._column(self.durations),
            }
        )
        if not np.isfinite(timing.to_numpy()).all() or (timing["duration"] < 0).any():
            raise InputError(
                f"The event {self.name!r} needs finite onsets, and durations of 0 or more."
            )
        return timing

    def deviations(self, modulator: str, concatenate: bool) -> np.ndarray:
        """Give a modulator less its mean; exactly 0 where it does not vary, and NaN where n/a."""
        values = self._column(self.modulators[modulator]).copy()
        groups = self._column(0 if concatenate else self.runs)
        for group in np.unique(groups):
            rows = (groups == group) & ~np.isnan(values)
            if rows.any():
                own = values[rows]
                varies = np.ptp(own) > _NO_VARIANCE * np.abs(own).max()
                values[rows] = own - own.mean() if varies else 0
        return values

    def weights(self, concatenate: bool = False) -> dict[str, np.ndarray]:
        """Give each regressor's amplitude on each trial."""
        found = {self.name: self._column(self.amplitudes)}
        for modulator, raw in self.modulators.items():
            deviations = self.deviations(modulator, concatenate)
            values = deviations if self.center else self._column(raw)
            sd = spread(deviations) if self.zscore else 0
            found[modulated(self.name, modulator)] = values / (sd or 1)
        return {name: np.where(np.isnan(values), 0, values) for name, values in found.items()}


def spread(deviations: np.ndarray) -> float:
    """Give the SD of centred values, leaving out NaN."""
    known = deviations[~np.isnan(deviations)]
    return float(np.sqrt(known @ known / max(len(known) - 1, 1)))
