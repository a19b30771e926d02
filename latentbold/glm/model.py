"""What a GLM is, and what fitting one gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentbold.core.validation import dataclass_of
from latentbold.glm.settings import Estimation
from latentbold.stats.estimability import Floats, Weights


@dataclass(frozen=True)
class _Regressors:
    designs: Sequence[pd.DataFrame]
    contrasts: Mapping[str, Weights] = field(default_factory=dict)
    task: Sequence[str] = ()


@dataclass(frozen=True)
class Model(dataclass_of(Estimation), _Regressors):  # type: ignore[misc]
    """One participant's GLM.

    Attributes
    ----------
    designs : one data frame a run, with a named column for each regressor and a constant.
    contrasts : by name, rows of weights by regressor name. One row makes t, several make F.
    task : the regressors that concatenated runs share and that model evidence is about.
    noise_model, smoothing_fwhm, scaling, runs, combine : as in a plan.
    """


@dataclass(frozen=True)
class Estimate:
    """A contrast over all runs.

    Attributes
    ----------
    mask : the voxels with usable data in every run that the contrast draws on.
    maps : values at ``volume[mask]``: effect, variance, t and z; or F and z.
    dof : residual degrees of freedom.
    """

    mask: NDArray[np.bool_]
    maps: dict[str, Floats]
    dof: int

    def volume(self, name: str) -> Floats:
        """Return one of the maps as a 3D array, with NaN outside the mask."""
        volume = np.full(self.mask.shape, np.nan)
        volume[self.mask] = self.maps[name]
        return volume

    @classmethod
    def gather(
        cls, mask: NDArray[np.bool_], usable: NDArray[np.bool_], maps: dict[str, Floats], dof: int
    ) -> Estimate:
        """Keep the ``usable`` of the values, which are in the Fortran order of ``mask``."""
        position = np.full(mask.shape, -1)
        position.T[mask.T] = np.where(usable, np.arange(len(usable)), -1)
        kept = position >= 0
        order = position[kept]
        return cls(kept, {name: values[order] for name, values in maps.items()}, dof)
