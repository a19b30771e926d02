"""How a model meets a table: the keys of a plan's [behavior.<name>], checked against the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from latentbold.behavior.modeling.definition import Label, Model, Number, Positive, Rate
from latentbold.core.errors import InputError, unknown


@dataclass(frozen=True)
class Settings:
    """A model, where its inputs are, and which of its parameters are fitted.

    Attributes
    ----------
    where
        The rows that are trials, as for `select_rows`. By default, all.
    columns
        For each input named otherwise, its column, or ``{"column": ..., "where": ...}`` to take
        it from another row of the trial. `offered` may be a list of columns.
    missing
        For each input, the codes that stand for n/a.
    recode
        For each categorical input, its levels and the codes that stand for each.
    options
        The options of the task. By default, those found in the data.
    payoffs
        For each option, the column with its outcome or its chance of paying, for simulations.
    reset
        A column at whose changes learning starts afresh, or "none". By default, the model's rule.
    set, free, split
        Parameters to hold at a value, held ones to fit, and ones to fit for each level of a column.
    name
        What tables and messages call this fit.
    """

    model: Model
    where: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, Any] = field(default_factory=dict)
    missing: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    recode: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)
    options: Sequence[Any] | None = None
    payoffs: Mapping[str, str] = field(default_factory=dict)
    reset: str | None = None
    set: Mapping[str, float] = field(default_factory=dict)
    free: Sequence[str] = ()
    split: Mapping[str, str] = field(default_factory=dict)
    name: str = "fit"

    def __post_init__(self) -> None:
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
