"""Follow a step to everything that it uses, so that no edit escapes a cache."""

import hashlib
from collections.abc import Iterator
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from latentbold.behavior.modeling.definition import Model

_LIBRARIES = {"math", "cmath", "numpy", "numba", "scipy", "builtins", "random", "operator"}


def own_function(value: object) -> FunctionType | None:
    """Return the Python function behind `value`, unless it belongs to a numerical library."""
    function = getattr(value, "py_func", value)
    if isinstance(function, FunctionType) and not _is_library(function.__module__):
        return function
    return None


def is_own_module(value: object) -> bool:
    """Tell whether `value` is a module of helpers rather than a numerical library."""
    return isinstance(value, ModuleType) and not _is_library(value.__name__)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def names_in(code: CodeType) -> list[str]:
    """List the global and attribute names that some code mentions."""
    nested = [name for c in code.co_consts if isinstance(c, CodeType) for name in names_in(c)]
    return sorted({*code.co_names, *nested})


def _describe(value: Any, names: list[str], seen: set[int]) -> Iterator[object]:
    if function := own_function(value):
        yield function.__name__
        if id(function) not in seen:
            seen.add(id(function))
            names = names_in(function.__code__)
            used = [function.__globals__[name] for name in names if name in function.__globals__]
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            code = function.__code__
            if function.__doc__ and code.co_consts[0] == function.__doc__:  # it computes nothing
                code = code.replace(co_consts=("", *code.co_consts[1:]))
            parts = (code, function.__defaults__, *used, *cells)
            yield from _describe(parts, names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _describe(value.co_consts, names, seen)
    elif is_own_module(value):
        members = [getattr(value, name, value) for name in names]
        yield from _describe(tuple(m for m in members if m is not value), names, seen)
    elif isinstance(value, tuple | list | frozenset):
        yield len(value)
        if hasattr(value, "_fields"):  # a named tuple, which is read by its names
            yield value._fields
        for member in sorted(value, key=repr) if isinstance(value, frozenset) else value:
            yield from _describe(member, names, seen)
    elif isinstance(value, np.ndarray):
        yield value.shape, value.dtype.str, value.tobytes()
    elif isinstance(value, type) and issubclass(value, Enum):
        yield [(name, member.value) for name, member in value.__members__.items()]
    elif isinstance(value, type) and not _is_library(value.__module__):
        yield value.__name__, getattr(value, "_fields", None)
        yield from _describe(tuple(getattr(value, "_field_defaults", {}).values()), names, seen)
    else:
        yield getattr(value, "__name__", value)


def fingerprint(model: Model) -> str:
    """Digest a model's declarations, its step, and every function and constant that it uses."""
    declared = model.parameters, model.inputs, model.state, model.latents
    parts = [declared, model.reset, model.every_trial, *_describe(model.step, [], set())]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
