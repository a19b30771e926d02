"""How a model meets a table: the keys of a plan's [behavior.<name>], checked against the model."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import PlainValidator

from latentbold.behavior.modeling.definition import Label, Model, Number, Positive, Rate
from latentbold.behavior.modeling.source import fingerprint
from latentbold.behavior.settings import FitOptions
from latentbold.core.errors import InputError, unknown
from latentbold.core.validation import validate


class Setup(FitOptions):
    """A model together with its options. `name` is what tables and messages call the fit."""

    model: Annotated[Model, PlainValidator(lambda model: model)]
    name: str

    @classmethod
    def of(cls, model: Model, **options: Any) -> "Setup":
        """Check options as a plan's are checked, and then against the model."""
        name = options.pop("name", model.name)
        given = {key: value for key, value in options.items() if value is not None}
        valid = validate(FitOptions, given, f"behavior.{name}")
        setup = cls.model_construct(model=model, name=name, **dict(valid))
        setup._check()
        return setup

    @cached_property
    def identity(self) -> list[Any]:
        """All that a fit depends on besides the data, with the model's code as a digest."""
        return [fingerprint(self.model), self.name, self.part(FitOptions).model_dump()]

    @property
    def open_starts(self) -> list[str]:
        """The parameters that may be held at a midpoint, and of which the options say nothing."""
        stated = {*self.set, *self.free, *self.split}
        kinds = self.model.parameters.items()
        return [name for name, kind in kinds if kind.or_midpoint and name not in stated]

    @property
    def fitted(self) -> list[str]:
        """The model's parameters that are fitted, whether whole or split."""
        freed, kinds = {*self.free, *self.split}, self.model.parameters.items()
        return [n for n, kind in kinds if n not in self.set and (kind.held is None or n in freed)]

    def parameter_meant(self, name: str) -> str | None:
        """Find the model's parameter that has this name, or of which it may name one level."""
        if name in self.model.parameters:
            return name
        return next((each for each in self.split if name.startswith(f"{each}_")), None)

    @property
    def columns_used(self) -> list[str]:
        """Every column that the fit reads, besides those that put the trials in order."""
        return [*self.columns_read(self.model.roles), *filter(None, [self.reset_column])]

    def _check(self) -> None:
        model = self.model
        labels = [role for role, kind in model.inputs.items() if isinstance(kind, Label)]
        for key, kind, known in [
            ("columns", "input", model.roles),
            ("missing", "input", model.roles),
            ("recode", "categorical input", labels),
            *((key, "parameter", list(model.parameters)) for key in ("set", "free", "split")),
        ]:
            for name in getattr(self, key):
                if name not in known:
                    raise unknown(f"{model.name} {kind}", name, known, f"{self.label}.{key}")
        for name, value in self.set.items():
            if name in self.free or name in self.split:
                raise InputError(f"{self.label}: {name} cannot be both set and fitted. Keep one.")
            self.check_value(name, value)
        for role, entry in self.columns.items():
            if isinstance(entry, list | tuple) and role != "offered":
                raise InputError(f"{self.label}.columns: {role} takes one column, not a list.")
        outcome = model.inputs.get("outcome")
        if self.payoffs and not (isinstance(outcome, Number) and outcome.causes == ("choice",)):
            raise InputError(
                f"{self.label}.payoffs: {model.name} has no `outcome` that follows from `choice` "
                "alone. Remove the key."
            )
        if self.options is not None and isinstance(self.levels("choice"), tuple):
            raise InputError(
                f"{self.label}.options: {model.name} has its own options, "
                f"{self.levels('choice')}. Map your codes to them with recode."
            )

    def check_value(self, name: str, value: float) -> None:
        """Refuse a value that a parameter cannot have."""
        kind = self.model.parameters[name]
        if isinstance(kind, Rate) and not kind.low <= value <= kind.high:
            allowed = f"from {kind.low:.10g} to {kind.high:.10g}"
        elif isinstance(kind, Positive) and not value >= 0:
            allowed = "0 or more"
        else:
            return
        raise InputError(f"{self.label}: {name} must be {allowed}, not {value:g}.")

    def levels(self, role: str) -> tuple[str, ...] | int | None:
        """Return the levels that the model declares for an input."""
        kind = self.model.inputs[role]
        return kind.levels if isinstance(kind, Label) else None

    @property
    def label(self) -> str:
        """The fit's place in a plan."""
        return f"behavior.{self.name}"

    @property
    def reset_column(self) -> str | None:
        """The column at whose changes the learner starts afresh, if any."""
        return None if self.reset == "none" else self.reset or self.model.reset
