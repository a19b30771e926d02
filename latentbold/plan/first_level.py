"""The plan's `[first_level]` and `[glm.*]`: a design, how it is fitted, and what is checked."""

from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from latentbold.core.settings import Many
from latentbold.glm.settings import Estimation
from latentbold.regressors.settings import DesignOptions, DesignSpec


class FirstLevel(Estimation, DesignOptions):
    """Settings for every GLM. A GLM may override any of them."""

    max_vif: Annotated[float, Field(ge=1)] | None = None
    """Stop before any fit if a regressor's or a contrast's VIF is over this."""


class GlmModel(Estimation, DesignSpec):
    """All that decides a GLM's maps."""


class Glm(GlmModel, FirstLevel):
    """One first-level model. Keys of `[first_level]` that it leaves out come from there."""

    sweep: dict[str, Many[float]] = {}
    """Other values of the learning model's parameters at which to fit the GLM again, one parameter
    at a time. It is set in all of the GLM's fits, unless named in full (`"rl.alpha"`)."""

    def swept(self, key: str) -> tuple[list[str], str]:
        """Give the fits and the parameter that a key of `sweep` means."""
        for fit in self.behavior:
            if key.startswith(f"{fit}."):
                return [fit], key.removeprefix(f"{fit}.")
        return self.behavior, key

    @model_validator(mode="after")
    def _check_sweep(self) -> Self:
        if self.sweep and not self.behavior:
            raise ValueError("a sweep needs a fit. Name one in `behavior`")
        return self


class Variant(NamedTuple):
    """A GLM at the fitted parameters, or at one value of its sweep."""

    glm: str
    parameter: str | None = None
    value: float | None = None

    def __str__(self) -> str:
        return f"{self.glm} at {self.parameter} = {self.value}" if self.parameter else self.glm
