"""Read a plan, and word its faults for the person who wrote it."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from latentbold.core.errors import InputError, combined, unknown
from latentbold.core.files import read_text
from latentbold.plan.schema import Plan

TOML_HINTS = {
    "“”‘’": "Use straight quotes.",
    "\\": "Write paths with / in place of \\.",
    "\xa0": "Replace the non-breaking space with a plain one.",
    "−–": "Use a plain minus sign.",
}


def load_plan(path: Path | str, overrides: dict[str, Any] | None = None) -> Plan:
    """Read and validate a plan file.

    Parameters
    ----------
    overrides
        Values that replace the file's, by dotted key, such as `{"data.task": "bandit"}`.
    """
    path = Path(path).absolute()
    plan = make_plan(override(read_toml(path), overrides or {}), path.parent, str(path))
    plan._path = path
    return plan


def override(keys: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Set dotted keys in a plan's tables."""
    for dotted, value in overrides.items():
        *tables, last = dotted.split(".")
        table = keys
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise InputError(f"'{name}' in the plan must be a table.")
        table[last] = value
    return keys


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file."""
    text = read_text(path)
    try:
        return tomllib.loads("\n".join(text.splitlines()) + "\n")
    except (ValueError, RecursionError) as error:
        lines = enumerate(text.splitlines(), start=1)
        line = next((line for number, line in lines if f"line {number}," in str(error)), "")
        hints = [hint for signs, hint in TOML_HINTS.items() if set(signs) & set(line)]
        remedy = " ".join(hints) or "Put text in quotes, use decimal points, and give a key once."
        raise InputError(
            f"{path} is not valid TOML: {error}: {line.strip()[:200]}\n{remedy}"
        ) from None


def make_plan(keys: dict[str, Any], folder: Path = Path(), source: str = "The plan") -> Plan:
    """Validate a plan given as a dictionary, whose paths are relative to `folder`."""
    try:
        return Plan.model_validate(keys, context={"root": folder})
    except ValidationError as error:
        raise combined(f"{source}: {text}" for text in _explain(error.errors(), keys)) from None


def _explain(faults: list[ErrorDetails], keys: dict[str, Any]) -> Iterator[str]:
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
            yield str(unknown("key", path[-1], _allowed(path[:-1]), _dotted(path[:-1])))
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


def _allowed(path: tuple[str | int, ...]) -> list[str]:
    """List the keys that the schema allows in the table at this path."""
    schema = Plan.model_json_schema()

    def tables(node: Any) -> Iterator[dict[str, Any]]:
        if not isinstance(node, dict):
            return
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        yield node
        for inner in [*node.get("anyOf", []), node.get("items")]:
            yield from tables(inner)

    nodes = [schema]
    for step in (step for step in path if isinstance(step, str)):
        inner = (n.get("properties", {}).get(step, n.get("additionalProperties")) for n in nodes)
        nodes = [table for node in inner for table in tables(node)]
    return list(dict.fromkeys(key for node in nodes for key in node.get("properties", {})))
