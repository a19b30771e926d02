"""How a design is fitted to images, as a plan states it."""

from typing import Annotated, Literal

from pydantic import Field

from latentbold.core.settings import Section


class Estimation(Section):
    """How images are prepared, their noise modelled, and their runs combined."""

    noise_model: Literal["ar1+white", "ar1", "ols"] = "ar1+white"
    """The model of autocorrelation."""
    smoothing_fwhm: Annotated[float, Field(ge=0, le=100)] = 0
    """Gaussian smoothing within the brain mask, in mm."""
    scaling: Literal["percent", "grand_mean", "none"] = "percent"
    """The unit of the effects: percent of each voxel's mean, percent of the run's mean over the
    mask, or the image's own."""
    runs: Literal["separate", "concatenate"] = "separate"
    """Whether runs share their task regressors."""
    combine: Literal["precision", "equal"] = "precision"
    """How runs are weighted; "equal" is as in SPM."""
