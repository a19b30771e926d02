"""The lock: a plan frozen with every default, and with the content of the files that it names."""

import ast
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from latentbold.core.errors import InputError
from latentbold.core.files import read_json, require, with_neighbours
from latentbold.core.version import __version__
from latentbold.plan.dependencies import Inputs
from latentbold.plan.schema import Plan

FORMAT = 2
_DIGESTED = {1: ("plan", "files", "inputs"), 2: ("format", "plan", "files", "code", "inputs")}


def lock_path(plan: Path) -> Path:
    """Return where a plan's lock lies."""
    return plan.with_suffix(".lock")


def freeze(plan: Plan, folder: Path, inputs: Inputs) -> dict[str, Any]:
    """Return a lock: the resolved plan, its files' hashes, its models' inputs, and their digest."""
    paths = {os.path.relpath(path, folder): path for path in plan.files}
    frozen = {
        "format": FORMAT,
        "plan": plan.resolved(folder),
        "files": {name: file_hash(path) for name, path in paths.items()},
        "code": {name: code_hash(path) for name, path in paths.items() if path.suffix == ".py"},
        "inputs": inputs,
    }
    return {"latentbold": __version__, "digest": _digest(frozen), **frozen}


def lock_of(plan: Path | None) -> dict[str, Any] | None:
    """Read the lock beside a plan's file, if there is one."""
    if plan is None or not os.path.lexists(lock_path(plan)):
        return None
    path = lock_path(plan)
    lock = {"format": 1} | read_json(path)
    if lock["format"] not in list(_DIGESTED):
        raise InputError(f"{path} was written by a later latentbold. Upgrade to read it.")
    if lock.get("digest") != _digest({key: lock.get(key) for key in _DIGESTED[lock["format"]]}):
        raise InputError(f"{path} does not match its digest: it was edited. Restore the original.")
    return lock


def file_hash(path: Path) -> str:
    """Hash a file with any that it imports, or the tables at the top of another study's folder."""
    paths = sorted(path.glob("*.tsv")) if path.is_dir() else with_neighbours(require(path))
    return _sha256(each.read_bytes() for each in paths)


def code_hash(path: Path) -> str:
    """Hash a Python file and those that it imports, less their comments, docstrings and layout."""
    return _sha256(_code(each).encode() for each in with_neighbours(require(path)))


def _code(path: Path) -> str:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # running the file will say where
        return file_hash(path)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return ast.unparse(tree)


def _sha256(parts: Iterable[bytes]) -> str:
    found = hashlib.sha256()
    for part in parts:
        found.update(part)
    return f"sha256:{found.hexdigest()}"


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
