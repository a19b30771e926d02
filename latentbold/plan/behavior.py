"""The plan's behavioural sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from latentbold.core import limits
from latentbold.core.errors import unknown
from latentbold.plan.base import File, Many, Section, Where

Code = str | float


class ColumnOfRow(Section):
    """A model input taken from another row of the trial."""

    column: str
    """The column to read."""
    where: Where = {}
    """The row of the trial to read it from."""


class Fit(Section):
    """One learning model and how to fit it."""

    model: str
    """A built-in model's name, or `my_models.py:name`."""
    file: File | None = None
    """The Python file that defines the model; filled in from `my_models.py:name`."""
    method: Literal["hierarchical", "individual", "pooled"] = "hierarchical"
    """`hierarchical` estimates a prior from everyone and needs 5 participants; `individual` fits
    each alone; `pooled` fits one set of parameters to all."""
    prior_by: str | None = None
    """A participants.tsv column: one prior for each of its levels. "none" states outright that
    groups are to share one prior."""
    where: Where = {}
    """The rows that are trials. Default: all."""
    columns: dict[str, str | ColumnOfRow | list[str]] = {}
    """The model's inputs, where the events name them otherwise. `{ column = "key", where = {...} }`
    takes one from another row of the trial. `offered` may be a list of columns."""
    missing: dict[str, Many[Code]] = {}
    """For each input, the codes that mean no response or no value, besides n/a."""
    recode: dict[str, dict[str, Many[Code]]] = {}
    """For a categorical input, the codes that stand for each level, such as
    `{ choice = { accept = [1, 2], reject = [3, 4] } }`."""
    options: list[Code] | None = None
    """Every option of the task. Default: those that any participant chose or was offered."""
    payoffs: dict[str, str] = {}
    """For each option, the column with what it would have paid on each trial, or its chance of
    paying. Only simulations use it. Default: inferred from the outcomes that were seen."""
    reset: str | None = None
    """Learning starts afresh when this column changes; "none" for never. Default: the model's own
    rule."""
    set: dict[str, float] = {}
    """Parameters held fixed, and their values."""
    free: Many[str] = []
    """Parameters to fit that the model would otherwise hold."""
    split: dict[str, str] = {}
    """Parameters with one value for each level of a column, named `<parameter>_<level>`."""

    @model_validator(mode="before")
    @classmethod
    def _split_file(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and isinstance(keys.get("model"), str) and ":" in keys["model"]:
            file, _, name = keys["model"].rpartition(":")
            return keys | {"model": name, "file": file}
        return keys

    @property
    def address(self) -> str:
        """The model as `latentbold.behavior.find_model` takes it."""
        return f"{self.file}:{self.model}" if self.file else self.model


class BehaviorChecks(Section):
    """Checks of the fits. Each of the first four takes `true`, for every fit, or a list of fits."""

    cross_validation: bool | Many[str] = False
    """Score each participant at parameters estimated from other participants."""
    recovery: bool | Many[str] = False
    """Simulate the study from a fit, and see how well its parameters and latents come back."""
    confusion: bool | Many[str] = False
    """Simulate the study from each fit, and count how often each model wins."""
    predictive: bool | Many[str] = False
    """Compare a behavioural signature with its values in studies simulated from a fit."""
    studies: Annotated[int, Field(ge=1, le=limits.SIMULATED_STUDIES)] = 5
    """How many studies `recovery` and `confusion` simulate and refit."""
    simulations: Annotated[int, Field(ge=20, le=limits.SIMULATIONS)] = 1000
    """How many studies `predictive` simulates."""
    signature: str | None = None
    """A template whose signature `predictive` uses. Default: how often each option is chosen, and
    how often a choice is repeated after good and bad outcomes."""
    study_tests: str | None = None
    """A template whose published behavioural tests to run."""

    def fits(self, check: str, available: Mapping[str, Fit]) -> list[str]:
        """List the fits that a check applies to."""
        chosen = getattr(self, check)
        return list(available) if chosen is True else list(dict.fromkeys(chosen or ()))


class Summary(Section):
    """An average over each participant's trials, which group tests can use as a covariate."""

    value: str
    """A column, a latent (`rl.rpe`), or arithmetic on them."""
    where: Where = {}
    """The rows to average. Default: all. Each trial counts once, and n/a is left out."""
    minus: Where | None = None
    """Other rows, whose average is subtracted. The difference gets a paired t test."""
    by: Many[str] = []
    """Columns of conditions. Each cell is a summary named `<name>_<level>`, and the cells get a
    repeated-measures ANOVA."""
    against: float | None = None
    """A value, such as chance, against which each average gets a t test."""


CHECKS = ("cross_validation", "recovery", "confusion", "predictive")


def check_behavior(fits: Mapping[str, Fit], checks: BehaviorChecks) -> None:
    """Refuse a check of a fit that the plan does not have."""
    for check in CHECKS:
        for name in checks.fits(check, fits):
            if name not in fits:
                raise unknown("fit", name, fits, f"behavior_checks.{check}")
