"""Read a plan, and word its faults for the person who wrote it."""

import tomllib
from pathlib import Path
from typing import Any

from latentbold.core.errors import InputError
from latentbold.core.files import read_text
from latentbold.core.validation import validate
from latentbold.plan.lock import lock_of
from latentbold.plan.migrations import as_locked
from latentbold.plan.schema import Plan

TOML_HINTS = {
    "“”‘’": "Use straight quotes.",
    "\\": "Write paths with / in place of \\.",
    "\xa0": "Replace the non-breaking space with a plain one.",
    "−–": "Use a plain minus sign.",
}


def load_plan(path: Path | str, overrides: dict[str, Any] | None = None) -> Plan:
    """Read and validate a plan file. A lock beside it keeps the defaults that it was made under.

    Parameters
    ----------
    overrides
        Values that replace the file's, by dotted key, such as `{"data.task": "bandit"}`.
    """
    path = Path(path).absolute()
    keys = override(read_toml(path), overrides or {})
    if lock := lock_of(path):
        keys = as_locked(keys, lock["plan"], lock["format"])
    plan = make_plan(keys, path.parent, str(path))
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
    return validate(Plan, keys, source, folder)
