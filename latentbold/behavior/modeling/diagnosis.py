"""Find the line of a user's model that is at fault."""

import linecache
import re
import traceback
from typing import Any

import numpy as np

from latentbold.behavior.modeling.definition import Model
from latentbold.behavior.modeling.layout import Layout, initial_state
from latentbold.core.errors import InputError, listing


class _Fields:
    """A record for running a step in plain Python, which is as strict about names as numba."""

    def __init__(self, argument: str, record: Any) -> None:
        vars(self).update(_argument=argument, _record=record)

    def _check(self, name: str) -> None:
        if name not in self._record.dtype.names:
            names = [known for known in self._record.dtype.names if known[0] != "_"]
            raise AttributeError(
                f"the model's {self._argument} do not include {name!r}; they are {listing(names)}"
            )

    def __getattr__(self, name: str) -> Any:
        self._check(name)
        return self._record[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._check(name)
        self._record[name] = value


def _at(file: str, line: int, problem: str) -> InputError:
    code = linecache.getline(file, line).strip()
    return InputError(f"{file}, line {line}: {problem.rstrip('.')}.\n    {code}".rstrip())


def in_file(error: BaseException, file: str) -> InputError:
    """Restate an exception with the last line of `file` that it passed through."""
    if isinstance(error, SyntaxError):
        return _at(error.filename or file, error.lineno or 1, error.msg)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno or 1 for frame in frames if frame.filename == file]
    return _at(file, lines[-1] if lines else 1, f"{type(error).__name__}: {error}")


def replay(model: Model, layout: Layout, records: np.ndarray, values: np.ndarray) -> None:
    """Run the step uncompiled, where a mistake has a traceback, and raise it as an InputError."""
    table = values.reshape(-1, len(model.parameters))
    start, source, obeys = initial_state(model, layout).T
    state, out = np.zeros(1, layout.state), np.zeros(1, layout.out)
    out["wanted"] = 1
    for trial in records.copy():
        row = table[trial["_cell"]]
        fresh = np.where(source < 0, start, row[source.astype(int)])
        np.copyto(state.view(float)[: len(fresh)], fresh, where=trial["_reset"] >= obeys)
        if not trial["_stepped"]:
            continue
        parts = row.view(layout.parameters)[0], trial, state[0], out[0]
        names = "parameters", "inputs", "state variables", "latents"
        try:
            with np.errstate(all="ignore"):
                probability = model.step(*map(_Fields, names, parts))
        except Exception as error:
            raise in_file(error, model.step.__code__.co_filename) from error
        if not isinstance(probability, float | int | np.number):
            meaning = "log density" if model.continuous else "probability of the choice made"
            raise InputError(
                f"{model.origin}: {model.name} must return one number on every trial, the "
                f"{meaning}, but it returned {probability!r}."
            )


def not_compiled(model: Model, error: Exception) -> InputError:
    """Restate numba's complaint about a step that runs well enough in plain Python."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    file, line = model.step.__code__.co_filename, model.step.__code__.co_firstlineno
    name = re.escape(re.split(r"[/\\]", file)[-1])
    if found := re.search(rf'{name}(?:", line | \()(\d+)', text):
        line = int(found[1])
    reasons = [part.strip() for part in text.splitlines() if part.strip()]
    reason = next((part for part in reasons if not part.startswith("Failed in")), "")
    advice = "A step may use arithmetic, loops, math, most of NumPy, and functions that do likewise"
    return _at(file, line, f"numba cannot compile this ({reason[:200]}). {advice}")
