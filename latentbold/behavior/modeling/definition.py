"""What a model is made of: parameters, inputs, state, latents and one trial's step."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from latentbold.core.errors import InputError

Record: TypeAlias = Any
"""A step's argument: its fields are the names that the model declares."""

Step: TypeAlias = Callable[[Record, Record, Record, Record], float]

_RESERVED = {
    "inputs": {"offered", "forced"},
    "latents": {"wanted", "p_choice", "missed", "participant_id", "fit", "run", "trial"},
}


@dataclass(frozen=True)
class Parameter:
    """A parameter's range. Use `Rate`, `Positive` or `Real`.

    Attributes
    ----------
    low, high
        Bounds of a maximum-likelihood fit.
    held
        If given, the value that the parameter keeps unless it is freed.
    per, like
        A numeric input that sets the units. With `per`, the bounds and `held` are divided by that
        input's spread; with `like`, they are multiplied by its largest size.
    or_midpoint
        Whether a fit may hold it midway instead, if that explains the choices better: in the middle
        of the input that it is `like`, or else of its bounds.
    """

    low: float
    high: float
    held: float | None = None
    per: str | None = None
    like: str | None = None
    or_midpoint: bool = False


@dataclass(frozen=True)
class Rate(Parameter):
    """A parameter that never leaves its bounds. Its population is normal on the logit scale."""

    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True)
class Positive(Parameter):
    """A parameter above zero. Its population is log-normal, and is not bounded."""

    low: float = 0.0
    high: float = 50.0


@dataclass(frozen=True)
class Real(Parameter):
    """A parameter of either sign. Its population is normal, and is not bounded."""

    low: float = -5.0
    high: float = 5.0


@dataclass(frozen=True, kw_only=True)
class Input:
    """A column that a model reads. Use `Choice`, `ResponseTime`, `Rating`, `Label` or `Number`.

    Attributes
    ----------
    optional
        Whether it may be n/a on an answered trial. The step then sees NaN, or -1 for a label.
    after
        The choices and labels that it results from, so that simulated agents get their own.
    when
        A label input and one of its levels: it is read on those trials alone.
    """

    optional: bool = False
    after: str | tuple[str, ...] = ()
    when: tuple[str, str] | None = None

    @property
    def causes(self) -> tuple[str, ...]:
        """`after`, always as a tuple."""
        return (self.after,) if isinstance(self.after, str) else tuple(self.after)


@dataclass(frozen=True, kw_only=True)
class Number(Input):
    """A numeric input.

    Attributes
    ----------
    signed
        Whether it may be negative.
    default
        Its value where the table has no such column.
    forgone
        An earlier number that results from `choice`. This one is what it would have been had the
        other option been chosen, so the two change places for an agent who chooses that.
    """

    signed: bool = True
    default: float | None = None
    forgone: str | None = None


@dataclass(frozen=True, kw_only=True)
class ResponseTime(Number):
    """The seconds that a choice took, which the model predicts together with that choice.

    Attributes
    ----------
    of
        The choice.
    """

    of: str = "choice"


@dataclass(frozen=True, kw_only=True)
class Rating(Number):
    """A number that the model predicts, such as a rating or a prediction.

    Where it is n/a the trial was missed, unless it is `optional`: asked for on some trials only.
    """


@dataclass(frozen=True, kw_only=True)
class Label(Input):
    """A categorical input, which the step sees as the index of its level.

    Attributes
    ----------
    levels
        Their names, or how many there must be. By default they are found in the data.
    aliases, missing
        With named levels: their other spellings, and the spellings of n/a.
    unavailable
        A label input with the same levels, which names the one that this input cannot take.
    """

    levels: tuple[str, ...] | int | None = None
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    missing: Sequence[str] = ()
    unavailable: str | None = None


@dataclass(frozen=True, kw_only=True)
class Choice(Label):
    """A choice that the model predicts. Where it is n/a, the trial was missed.

    Attributes
    ----------
    between_two
        Whether every trial must offer just two of the options.
    """

    between_two: bool = False


@dataclass(frozen=True)
class State:
    """Something that a learner remembers.

    Attributes
    ----------
    initial
        A number, or the name of a parameter.
    size
        The length of an array, or ``"options"`` for one element an option. By default, one number.
    kept
        Whether it survives a reset.
    """

    initial: float | str = 0.0
    size: int | Literal["options"] | None = None
    kept: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    """A model of behaviour. The `model` decorator makes one."""

    name: str
    step: Step
    parameters: Mapping[str, Parameter]
    inputs: Mapping[str, Input]
    state: Mapping[str, State]
    latents: tuple[str, ...]
    description: str
    reset: str | None = None
    every_trial: bool = False
    reference: str | None = None

    @property
    def choices(self) -> list[str]:
        """The choices that the model predicts."""
        return [role for role, kind in self.inputs.items() if isinstance(kind, Choice)]

    @property
    def responses(self) -> list[str]:
        """The choices and ratings that it predicts, `choice` first. A time goes with its choice."""
        roles = [role for role, kind in self.inputs.items() if isinstance(kind, Choice | Rating)]
        return sorted(roles, key=lambda role: role != "choice")

    @property
    def times(self) -> dict[str, str]:
        """By choice, the response time that it predicts with it."""
        kinds = self.inputs.items()
        return {kind.of: role for role, kind in kinds if isinstance(kind, ResponseTime)}

    @property
    def continuous(self) -> list[str]:
        """The times and ratings that it predicts. With any, the step returns a log density."""
        kinds = self.inputs.items()
        return [role for role, kind in kinds if isinstance(kind, ResponseTime | Rating)]

    @property
    def returned(self) -> str:
        """The name of the latent that holds what the step returns."""
        return "log_density" if self.continuous else "p_choice"

    @property
    def roles(self) -> list[str]:
        """Every input that a column can supply, the optional `offered` and `forced` included."""
        choice = self.inputs.get("choice")
        open_ended = isinstance(choice, Choice) and choice.levels is None
        return [*self.inputs, *(("offered", "forced") if open_ended else ())]

    @property
    def outputs(self) -> tuple[str, ...]:
        """Its latents, any `log_density`, and `p_choice`: the probability of the choice made."""
        both = ["p_choice"] if self.continuous and self.choices else []
        return (*self.latents, self.returned, *both)

    @property
    def origin(self) -> str:
        """Where the step is written, for messages."""
        return f"{self.step.__code__.co_filename}, line {self.step.__code__.co_firstlineno}"


def model(
    *,
    parameters: Mapping[str, Parameter],
    inputs: Mapping[str, Input],
    state: Mapping[str, State] | None = None,
    latents: Sequence[str] = (),
    reset: str | None = None,
    every_trial: bool = False,
    reference: str | None = None,
) -> Callable[[Step], Model]:
    """Make a model of a function ``step(p, trial, state, out)``.

    The step reads the parameters from `p` and the inputs from `trial`, updates `state`, writes
    latents to `out`, and returns the probability of the choice that was made. If the inputs have
    a `ResponseTime` or a `Rating`, it returns the log density of all the trial's responses.

    Parameters
    ----------
    parameters, inputs, state, latents
        The fields of the step's four arguments. The inputs must include ``"choice": Choice()``
        or a `Rating`.
    reset
        A column, usually ``"run"``, at whose changes the state starts afresh. By default, never.
    every_trial
        Whether the step also runs on trials without a response, where ``trial.choice`` is -1 and
        a rating is NaN.
    reference
        A citation, for the methods text.
    """

    def define(step: Step) -> Model:
        summary = (inspect.getdoc(step) or step.__name__).split("\n\n")[0].replace("\n", " ")
        made = Model(
            step.__name__,
            step,
            dict(parameters),
            dict(inputs),
            dict(state or {}),
            (latents,) if isinstance(latents, str) else tuple(latents),
            summary,
            reset,
            every_trial,
            reference,
        )
        if fault := _fault_of_kind(made) or _fault_of_reference(made):
            raise InputError(f"{made.origin}: in the model {made.name}, {fault}.")
        return made

    return define


def _fault_of_kind(made: Model) -> str | None:
    if made.step.__code__.co_argcount != 4:
        return "the step must take four arguments: p, trial, state and out"
    parts: list[tuple[str, Mapping[str, object], tuple[type, ...]]] = [
        ("parameters", made.parameters, (Rate, Positive, Real)),
        ("inputs", made.inputs, (Choice, Label, Number)),
        ("state", made.state, (State,)),
        ("latents", dict.fromkeys(made.latents, ""), (str,)),
    ]
    for part, members, kinds in parts:
        for name, member in members.items():
            if not name.isidentifier() or name[0] == "_" or name in _RESERVED.get(part, ()):
                return f"{name!r} cannot name one of the {part}: choose another name"
            if not isinstance(member, kinds):
                wanted = " or ".join(f"{kind.__name__}(...)" for kind in kinds)
                return f"{name!r} in {part} must be {wanted}"
    has_choice = isinstance(made.inputs.get("choice"), Choice)
    if not has_choice and (made.choices or "choice" in made.inputs or not made.responses):
        return 'the inputs must include "choice": Choice(), unless it predicts only a Rating()'
    if made.returned in made.latents:
        return f"{made.returned!r} cannot name one of the latents: choose another name"
    if len(set(made.latents)) < len(made.latents):
        return "a latent is listed twice"
    return None if made.parameters else "there must be at least one parameter"


def _fault_of_reference(made: Model) -> str | None:
    numbers = {role for role, kind in made.inputs.items() if isinstance(kind, Number)}
    for name, parameter in made.parameters.items():
        if not -math.inf < parameter.low < parameter.high < math.inf:
            return f"{name} needs finite bounds, with low under high"
        if strays := {parameter.per, parameter.like} - numbers - {None}:
            return f"{name} takes its units from {strays.pop()!r}, which is not a Number input"
    for name, memory in made.state.items():
        if isinstance(memory.initial, str) and memory.initial not in made.parameters:
            return f"{name} starts at {memory.initial!r}, which is not a parameter"
    earlier: set[str] = set()
    for role, kind in made.inputs.items():
        named = {*kind.causes, *(kind.when or ())[:1], getattr(kind, "unavailable", None)}
        if strays := named - (earlier - numbers) - {None}:
            return f"{role} depends on {strays.pop()!r}, which must be a Choice or Label before it"
        if isinstance(kind, ResponseTime) and kind.of not in earlier.intersection(made.choices):
            return f"{role} is the time of {kind.of!r}, which must be a Choice before it"
        if isinstance(kind, ResponseTime) and made.times[kind.of] != role:
            return f"{kind.of!r} has two response times"
        if role in made.continuous and kind.causes:
            return f"{role} is a response, so it cannot have `after`"
        if isinstance(kind, Number) and kind.forgone:
            taken = made.inputs[kind.forgone].causes if kind.forgone in earlier & numbers else ()
            if not taken == kind.causes == ("choice",):
                return f'{role} and a Number {kind.forgone!r} before it both need after="choice"'
        earlier.add(role)
    return None
