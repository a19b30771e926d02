"""Compile a model's step, inside the loop over trials, to a function of one fixed signature.

numba's cache watches only the file of the function that it stores. So the loop, the step and
each helper are copied under names that hold the model's fingerprint: an edit anywhere gives new
names, and two models never share a symbol.
"""

import hashlib
import math
import threading
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from latentbold.behavior.modeling.definition import Model
from latentbold.behavior.modeling.layout import initial_state, layout_of
from latentbold.behavior.modeling.source import fingerprint, is_own_module, names_in, own_function

SIGNATURE = types.float64(
    types.uintp, types.uintp, types.intp, types.uintp, types.uintp, types.intp
)
FLOOR = 1e-150
"""The least probability that a choice is given, so that the likelihood stays finite."""
LOG_FLOOR = -1e4
"""The same for a log density, which far from its mean must still show the way back."""

# Each copy of the loop gets its own values of these.
_STEP: Any = None
_PARAMETERS: Any = None
_TRIAL: Any = None
_STATE: Any = None
_OUT: Any = None
_INITIAL: Any = None
_N_PARAMETERS = 0
_N_OUT = 0
_IN_LOGS = False

_inline: Any = numba.njit(boundscheck=True, error_model="numpy", forceinline=True)
_compiled: dict[str, Any] = {}
_lock = threading.Lock()


def _cast(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.uintp), generate


_pointer: Any = intrinsic(_cast)  # turns an address into a pointer


def _loop(values_at: int, trials_at: int, n: int, state_at: int, out_at: int, stride: int) -> float:
    """Step through `n` trials and return their negative log-likelihood, or -inf on an exception.

    The arrays come as addresses. With `stride` 1 each trial writes its latents to its own record;
    with 0 they share the first.
    """
    values, state = _pointer(values_at), _pointer(state_at)
    records, outs = carray(_pointer(trials_at), n, _TRIAL), carray(_pointer(out_at), n, _OUT)
    memory, words = carray(state, 1, _STATE)[0], carray(state, len(_INITIAL), np.float64)
    firsts = carray(_pointer(out_at), (n, _N_OUT), np.float64)  # the same records, as words
    total, product = 0.0, 1.0
    for t in range(n):
        trial, latents = records[t], outs[t * stride]
        cell = trial._cell
        if trial._reset:
            flat = carray(values, (cell + 1) * _N_PARAMETERS, np.float64)
            for word in range(len(_INITIAL)):
                if trial._reset >= _INITIAL[word, 2]:
                    source = int(_INITIAL[word, 1])
                    words[word] = (
                        _INITIAL[word, 0] if source < 0 else flat[cell * _N_PARAMETERS + source]
                    )
        if not trial._stepped:
            continue
        parameters = carray(values, cell + 1, _PARAMETERS)[cell]
        try:
            returned = _STEP(parameters, trial, memory, latents)
        except Exception:
            return -math.inf
        if not trial._scored:
            continue
        firsts[t * stride, 0] = returned
        if _IN_LOGS:
            total -= returned if LOG_FLOOR < returned < math.inf else LOG_FLOOR
        else:
            product *= returned if returned > FLOOR else FLOOR
            if product < FLOOR:  # one logarithm serves many trials
                total -= math.log(product)
                product = 1.0
    return total - math.log(product)


def _renamed(function: Any, scope: dict[str, Any], key: str, closure: Any = None) -> FunctionType:
    scope["__name__"] = __name__  # a cached function must come from a module that can be imported
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, closure)
    copy.__qualname__ = f"{function.__name__.strip('<>')}_{key}"
    return copy


def _jitted(value: Any, names: list[str], key: str, done: dict[int, Any]) -> Any:
    """Replace the functions that a step can reach with compiled copies."""
    if is_own_module(value):
        module = ModuleType(f"{value.__name__}_{key}")
        for name in names:
            if (member := getattr(value, name, value)) is not value:
                setattr(module, name, _jitted(member, names, key, done))
        return module
    function = own_function(value)
    if function is None:
        return value
    if id(function) not in done:
        names, scope = names_in(function.__code__), dict(function.__globals__)
        closure = tuple(CellType() for _ in function.__closure__ or ())
        copy = _renamed(function, scope, f"{key}_{len(done)}", closure)
        done[id(function)] = _inline(copy)
        for name in names:
            if name in scope:
                scope[name] = _jitted(scope[name], names, key, done)
        for cell, original in zip(closure, function.__closure__ or (), strict=True):
            cell.cell_contents = _jitted(original.cell_contents, names, key, done)
    return done[id(function)]


def compiled(model: Model, n_options: int) -> Any:
    """Return a model's loop as a C callback, from memory or numba's cache where possible."""
    layout = layout_of(model, n_options)
    key = hashlib.sha256(f"{fingerprint(model)}{layout}".encode()).hexdigest()[:20]
    with _lock:
        if key not in _compiled:
            scope = {
                **globals(),
                "_STEP": _jitted(model.step, [], key, {}),
                "_PARAMETERS": layout.parameters,
                "_TRIAL": layout.trial,
                "_STATE": layout.state,
                "_OUT": layout.out,
                "_INITIAL": initial_state(model, layout),
                "_N_PARAMETERS": len(model.parameters),
                "_N_OUT": layout.out.itemsize // 8,
                "_IN_LOGS": bool(model.continuous),
            }
            _compiled[key] = numba.cfunc(SIGNATURE, cache=True)(_renamed(_loop, scope, key))
        return _compiled[key]
