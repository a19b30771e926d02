"""Check settings, and word their faults, in one way for plans and for Python calls."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic_core import ErrorDetails

from latentbold.core.errors import combined, unknown

Valid = TypeVar("Valid", bound=BaseModel)
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def validate(
    section: type[Valid], keys: dict[str, Any], source: str, folder: Path = Path()
) -> Valid:
    """Make a section from its keys, or raise an InputError that starts with `source`.

    Paths among the keys are relative to `folder`.
    """
    try:
        return section.model_validate(keys, context={"root": folder})
    except ValidationError as error:
        faults = _explain(section, error.errors(), keys)
        raise combined(f"{source}: {text}" for text in faults) from None


def checked(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Validate a public function's options: arguments typed as bool, Literal or Annotated."""
    signature = inspect.signature(function)

    @functools.cache
    def options() -> type[BaseModel]:
        arguments = SimpleNamespace(__annotations__=function.__annotations__ | {"return": None})
        hints = get_type_hints(arguments, function.__globals__, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], None) for name in signature.parameters if _is_option(hints[name])
        }
        return create_model("Options", __config__=ConfigDict(allow_inf_nan=False), **fields)

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        bound = signature.bind(*args, **kwargs)
        given = {k: value for k, value in bound.arguments.items() if k in options().model_fields}
        valid = validate(options(), given, function.__name__)
        bound.arguments.update({name: getattr(valid, name) for name in given})
        return function(*bound.args, **bound.kwargs)

    return call


def dataclass_of(section: type[BaseModel]) -> Any:
    """Make a base for a public dataclass, with a section's keys, defaults and checks."""

    def check(self: Any) -> None:
        given = {key: getattr(self, key) for key in section.model_fields}
        for key, value in validate(section, given, type(self).__name__):
            object.__setattr__(self, key, value)

    fields = [(key, field.annotation, field.default) for key, field in section.model_fields.items()]
    name, methods = f"{section.__name__}Fields", {"__post_init__": check}
    return dataclasses.make_dataclass(name, fields, namespace=methods, frozen=True)


def _is_option(hint: Any) -> bool:
    choices = get_args(hint) if type(None) in get_args(hint) else [hint]
    return hint is bool or any(get_origin(choice) in (Annotated, Literal) for choice in choices)


def _explain(
    section: type[BaseModel], faults: list[ErrorDetails], keys: dict[str, Any]
) -> Iterator[str]:
    """Say one thing about each faulty key. A misspelt key explains a missing one."""
    misspelt = [fault for fault in faults if fault["type"] == "extra_forbidden"]
    told: set[tuple[str | int, ...]] = set()
    for fault in misspelt or faults:
        path = _key_path(fault, keys)
        inherited = path[:1] == ("glm",) and ("first_level", *fault["loc"][2:3]) in told
        if path in told or inherited:
            continue
        told.add(path)
        if fault["type"] == "extra_forbidden":
            yield str(unknown("key", path[-1], _allowed(section, path[:-1]), _dotted(path[:-1])))
        elif fault["type"] == "missing":
            yield f"{_dotted(path)} needs the key '{fault['loc'][-1]}'."
        elif fault["type"] == "value_error":
            yield f"{_dotted(path)}: {fault['ctx']['error']}".removeprefix(": ")
        else:
            expected = fault["msg"].partition(" or instance of")[0].replace("dictionary", "table")
            expected = expected.removeprefix("Input ")
            yield f"{_dotted(path)} is {str(fault['input'])[:80]!r}, but {expected}."


def _key_path(fault: ErrorDetails, keys: Any) -> tuple[str | int, ...]:
    """Keep the steps of a fault's location that are keys in the file, not names of types."""
    path = []
    for step in fault["loc"]:
        in_list = isinstance(keys, list) and isinstance(step, int) and step < len(keys)
        if in_list or (isinstance(keys, dict) and step in keys):
            path.append(step)
            keys = keys[step]
    return tuple(path)


def _dotted(path: tuple[str | int, ...]) -> str:
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


def _allowed(section: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    """List the keys that are allowed in the table at this path."""
    hints: list[Any] = [section]
    for step in (step for step in path if isinstance(step, str)):
        tables, hints = _tables(hints), []
        for table in tables:
            if get_origin(table) is dict:
                hints.append(get_args(table)[1])
            elif step in table.model_fields:
                hints.append(table.model_fields[step].annotation)
    return [key for table in _tables(hints) for key in getattr(table, "model_fields", ())]


def _tables(hints: Iterable[Any]) -> list[Any]:
    """Find the sections and dictionaries among types, within any unions and lists."""
    found = []
    for hint in hints:
        is_table = get_origin(hint) is dict or isinstance(hint, type(BaseModel))
        found += [hint] if is_table else _tables(get_args(hint))
    return found
