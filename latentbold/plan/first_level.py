"""The plan's first-level sections."""

from typing import Literal

from pydantic import NonNegativeFloat

from latentbold.plan.base import Many, Name, Section, Where


class FirstLevel(Section):
    """Settings for every GLM. A GLM may override any of them."""

    hrf: Literal["spm", "glover"] = "spm"
    """The haemodynamic response."""
    high_pass_seconds: NonNegativeFloat = 128
    """The cut-off period of the cosine drift basis; 0 for none."""
    noise_model: Literal["ar1+white", "ar1", "ols"] = "ar1+white"
    """The model of autocorrelation."""
    smoothing_fwhm: NonNegativeFloat = 0
    """Gaussian smoothing, in mm."""
    scaling: Literal["percent", "grand_mean", "none"] = "percent"
    """The unit of the effects."""
    confounds: Many[str] = []
    """Names or shell patterns of columns in the confounds files."""
    runs: Literal["separate", "concatenate"] = "separate"
    """Whether runs share their task regressors."""
    combine: Literal["precision", "equal"] = "precision"
    """How runs are weighted."""


class Event(Section):
    """Rows of the events that share regressors."""

    where: Where | None = None
    """The rows to take. Default: those whose `trial_type` is the event's name."""
    onset: str = "onset"
    """The column of onsets."""
    duration: NonNegativeFloat | str = "duration"
    """Seconds, or a column."""
    modulators: Many[str] = []
    """Latents or columns; each makes a regressor `<event>_x_<modulator>`."""


class Glm(FirstLevel):
    """One first-level model. Keys of `[first_level]` that it leaves out are filled in from there."""

    behavior: Many[str] = []
    """The fits whose latents join the events as columns."""
    events: dict[Name, Event]
    """The events, by name."""
    contrasts: dict[Name, str | list[str]]
    """Weighted sums of regressors; a list makes an F contrast."""
    sweep: dict[str, Many[float]] = {}
    """Other values of the learning model's parameters at which to fit the GLM again."""
