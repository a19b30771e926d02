"""The settings of fits, their checks and summaries, as a plan states them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from latentbold.core import limits
from latentbold.core.errors import InputError
from latentbold.core.settings import (
    File,
    Kind,
    Many,
    Probability,
    Reference,
    Section,
    TextOrInteger,
    refer,
)
from latentbold.tables.settings import Where
from latentbold.tables.syntax import names_in

Code = str | float
Method = Literal["hierarchical", "individual", "pooled"]
Studies = Annotated[int, Field(ge=1, le=limits.SIMULATED_STUDIES)]
Simulations = Annotated[int, Field(ge=20, le=limits.SIMULATIONS)]
CHECKS = ("cross_validation", "recovery", "confusion", "predictive")


class ColumnOfRow(Section):
    """A model input taken from another row of the trial."""

    column: str
    """The column to read."""
    where: Where = {}
    """The row of the trial to read it from."""


class FitOptions(Section):
    """How a model reads the trials, and which of its parameters are fitted."""

    where: Where = {}
    """The rows that are trials. Default: all."""
    columns: dict[str, str | ColumnOfRow | list[str]] = {}
    """The model's inputs, where the events name them otherwise. `{ column = "key", where = {...} }`
    takes one from another row of the trial. `offered` may be a list of columns. "none" leaves
    out an input that has a default, such as `forgone`."""
    missing: dict[str, Many[Code]] = {}
    """For each input, the codes that mean no response or no value, besides n/a."""
    recode: dict[str, dict[TextOrInteger, Many[Code]]] = {}
    """For a categorical input, the codes that stand for each level, such as
    `{ choice = { accept = [1, 2], reject = [3, 4] } }`."""
    options: list[Code] | None = None
    """Every option of the task. Default: those that any participant chose or was offered."""
    payoffs: dict[TextOrInteger, str] = {}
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

    def references(self) -> Iterator[Reference]:
        """The columns that these keys name. A model reads its other inputs by their own names."""
        yield from refer(Kind.COLUMN, [*self.where, *self.payoffs.values(), *self.split.values()])
        yield from refer(Kind.COLUMN, {*self.missing, *self.recode} - set(self.columns))
        if self.reset != "none":
            yield from refer(Kind.COLUMN, [self.reset])
        for entry in self.columns.values():
            if isinstance(entry, ColumnOfRow):
                yield from refer(Kind.COLUMN, [entry.column, *entry.where])
            elif entry != "none":
                yield from refer(Kind.COLUMN, [entry] if isinstance(entry, str) else entry)

    def columns_read(self, inputs: Iterable[str]) -> list[str]:
        """List every column that the fit reads, given those that its model reads by default."""
        return [*self.named(Kind.COLUMN), *(name for name in inputs if name not in self.columns)]


class FitSection(FitOptions):
    """One learning model and how to fit it."""

    model: str
    """A built-in model's name, or `my_models.py:name`."""
    file: File | None = None
    """The Python file that defines the model; filled in from `my_models.py:name`."""
    method: Method = "hierarchical"
    """`hierarchical` estimates a prior from everyone and needs 5 participants; `individual` fits
    each alone; `pooled` fits one set of parameters to all."""
    prior_by: str | None = None
    """A participants.tsv column: one prior for each of its levels. "none" states outright that
    groups are to share one prior."""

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

    @property
    def ignores_prior_by(self) -> bool:
        """Whether `prior_by` names a column, though the method has no prior."""
        return self.method != "hierarchical" and self.prior_by not in (None, "none")

    @property
    def groups_column(self) -> str | None:
        """The column whose levels each get a prior, if the fit has any."""
        return self.prior_by if self.method == "hierarchical" and self.prior_by != "none" else None


class BehaviorChecks(Section):
    """Checks of the fits. Each of the first four takes `true`, for every fit, or a list of fits."""

    cross_validation: bool | Many[str] = False
    """Score each participant's responses at estimates that were made without them."""
    recovery: bool | Many[str] = False
    """Simulate the study from a fit, and see how well its parameters and latents come back."""
    confusion: bool | Many[str] = False
    """Simulate the study from each fit, and count how often each model wins."""
    predictive: bool | Many[str] = False
    """Compare a behavioural signature with its values in studies simulated from a fit."""
    studies: Studies = 5
    """How many studies `recovery` and `confusion` simulate and refit."""
    simulations: Simulations = 1000
    """How many studies `predictive` simulates."""
    held_out: Literal["runs", "trials", "participants"] = "runs"
    """What `cross_validation` leaves out. `runs` falls back on trials for someone with one run.
    `participants` gives only `cv_accuracy`, at other people's estimates."""
    conditions: Many[str] = []
    """Columns by which `predictive` takes times and ratings apart. Default: those of the fit's
    splits, or else the pairs on offer, or else the evidence."""
    signature: str | None = None
    """A template whose signature `predictive` uses. Default: how often each option is chosen and
    is repeated after good and bad outcomes, and the quantiles of times and ratings."""
    study_tests: str | None = None
    """A template whose published behavioural tests to run."""

    def fits(self, check: str, available: Iterable[str]) -> list[str]:
        """List the fits that a check applies to."""
        chosen = getattr(self, check)
        return list(available) if chosen is True else list(dict.fromkeys(chosen or ()))

    def require_rivals(self, fits: Mapping[str, FitSection]) -> None:
        """Refuse a test of confusion between fits that cannot be compared."""
        rivals = self.fits("confusion", fits)
        if rivals and (len(rivals) < 2 or len({fits[name].method for name in rivals}) > 1):
            raise InputError(
                "behavior_checks.confusion: list two or more fits that share one method."
            )

    def references(self) -> Iterator[Reference]:
        for check in CHECKS:
            yield from refer(Kind.FIT, self.fits(check, ()), check)
        yield from refer(Kind.COLUMN, self.conditions)


class ParameterQuestion(Section):
    """What is asked of the population's parameters."""

    by: str | None = None
    """A participants.tsv column. Text gives differences between groups, and numbers a slope."""
    levels: list[TextOrInteger] = []
    """The groups of `by` to compare, in order: each less every later one. They may be numbers.
    Default: all, in alphabetical order."""
    between: tuple[str, str] | None = None
    """Two parameters, such as two levels of a split: the first less the second. With `by`, the
    test is of whether that difference depends on the column."""
    against: dict[str, float] = {}
    """Parameters, and the value against which the population's median of each is tested."""
    parameters: Many[str] = []
    """The parameters that `by` tests. Default: every free one."""
    covariates: Many[str] = []
    """Other participants.tsv columns to allow for."""
    categorical: Many[str] = []
    """Those of `by` and `covariates` whose numbers are labels of groups."""
    where: Where = {}
    """The participants to take, by their rows of participants.tsv. Default: all."""
    sign: Literal["positive", "negative", "either"] | None = None
    """The predicted direction. It makes the test a hypothesis, with a verdict."""
    level: Probability = 0.05
    """The significance level of that verdict, after Holm's correction over the test's rows."""

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if not (self.by or self.between or self.against):
            raise ValueError("a parameter test needs `by`, `between` or `against`")
        if self.against and (self.by or self.between):
            raise ValueError("`against` cannot go with `by` or `between`; make it a second test")
        if self.parameters and (self.between or self.against):
            raise ValueError("`between` and `against` name their own parameters; drop `parameters`")
        if self.levels and (not self.by or len(set(self.levels)) != max(len(self.levels), 2)):
            raise ValueError("`levels` lists two or more different groups of the column `by`")
        if not set(self.categorical) <= set(self.columns):
            raise ValueError("`categorical` may only list `by` and `covariates`")
        if self.between and self.between[0] == self.between[1]:
            raise ValueError("`between` needs two different parameters")
        return self

    @property
    def columns(self) -> list[str]:
        """The columns of participants.tsv in its design."""
        return list(dict.fromkeys(filter(None, [self.by, *self.covariates])))

    @property
    def parameters_named(self) -> list[str]:
        """The parameters that it names."""
        return [*self.parameters, *(self.between or ()), *self.against]


class ParameterTest(ParameterQuestion):
    """A test of a model's parameters, made in a model of the population."""

    fit: str
    """The fit whose model and trials are used, whatever its `method` and `prior_by`."""

    def references(self) -> Iterator[Reference]:
        yield Reference(Kind.FIT, self.fit, "fit")


class Summary(Section):
    """An average over each participant's trials, which group tests can use as a covariate."""

    value: str
    """A column of the events or of participants.tsv, a latent (`rl.rpe`), a parameter
    (`rl.alpha`), or arithmetic on them."""
    where: Where = {}
    """The rows to average. Default: all. Each trial counts once, and n/a is left out."""
    minus: Where | None = None
    """Other rows, whose average is subtracted. The difference gets a paired t test."""
    by: Many[str] = []
    """Columns of conditions. Each cell is a summary named `<name>_<level>`, and the cells get a
    repeated-measures ANOVA. A column with one value a participant makes groups, which are
    compared by Welch's method."""
    against: float | None = None
    """A value, such as chance, against which each average gets a t test."""

    def references(self) -> Iterator[Reference]:
        yield from refer(Kind.COLUMN, [*self.averaged, *self.where, *(self.minus or ()), *self.by])

    @property
    def averaged(self) -> list[str]:
        """The columns that `value` may mean: one of that very name, or those in its arithmetic."""
        try:
            return [self.value, *names_in(self.value)]
        except InputError:  # a name with spaces or signs
            return [self.value]
