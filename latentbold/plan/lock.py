"""Freeze a plan, and tell later which hypotheses still stand as they were frozen."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from latentbold.core.errors import InputError, listing
from latentbold.core.files import read_json, require, with_neighbours
from latentbold.core.version import __version__
from latentbold.plan.dependencies import Inputs, dependencies
from latentbold.plan.load import make_plan
from latentbold.plan.schema import Plan

FORMAT = 1
ABSENT = "(absent)"


@dataclass(frozen=True)
class Deviation:
    """A setting that differs from the lock, and the locked hypotheses that rest on it."""

    key: str
    locked: str
    now: str
    demotes: list[str]


@dataclass(frozen=True)
class LockComparison:
    """A plan beside its lock. `statuses` has one entry for each of the plan's hypotheses."""

    digest: str
    statuses: list[str]
    deviations: list[Deviation]


def lock_path(plan: Path) -> Path:
    """Return where a plan's lock lies."""
    return plan.with_suffix(".lock")


def freeze(plan: Plan, folder: Path, inputs: Inputs) -> dict[str, Any]:
    """Return a lock: the resolved plan, its files' hashes, its models' inputs, and their digest."""
    files = {os.path.relpath(path, folder): _hash(path) for path in plan.files}
    frozen = {"plan": plan.resolved(folder), "files": files, "inputs": inputs}
    return {"format": FORMAT, "latentbold": __version__, "digest": _digest(frozen), **frozen}


def read_lock(path: Path) -> dict[str, Any]:
    """Read a lock, refusing one that does not match its own digest."""
    lock = read_json(path)
    if lock.get("format", FORMAT) != FORMAT:
        raise InputError(f"{path} was written by a later latentbold. Upgrade to read it.")
    if lock.get("digest") != _digest({key: lock.get(key) for key in ("plan", "files", "inputs")}):
        raise InputError(f"{path} does not match its digest: it was edited. Restore the original.")
    return lock


def compare(plan: Plan) -> LockComparison | None:
    """Compare a plan with the lock beside it, if there is one."""
    if plan.path is None or not os.path.lexists(lock_path(plan.path)):
        return None
    folder = plan.path.parent
    lock = read_lock(lock_path(plan.path))
    locked = _spelt_out(make_plan(lock["plan"], folder, str(lock_path(plan.path))))
    plan, hash_now = _spelt_out(plan), cache(_hash)

    def hash_then(path: Path) -> str:
        return str(lock["files"][os.path.relpath(path, folder)])

    then = locked.model_dump(mode="json", context={"spell_path": hash_then})
    now = plan.model_dump(mode="json", context={"spell_path": hash_now})
    bases = [dependencies(locked, each, lock["inputs"], hash_then) for each in locked.hypothesis]
    current = [dependencies(plan, each, lock["inputs"], hash_now) for each in plan.hypothesis]
    fallen = {
        hypothesis.title: dict(_flat(base))
        for hypothesis, base in zip(locked.hypothesis, bases, strict=True)
        if base not in current
    }
    changes = list(_differences(_by_title(then), _by_title(now)))

    def demotes(key: str) -> list[str]:
        setting = key.removeprefix("first_level")  # a shared setting acts through each GLM
        keys = [k for k, *_ in changes if k.startswith("glm.") and k.endswith(setting)]
        keys = [key] if setting == key else keys
        return [title for title in fallen if any(_rests_on(k, title, fallen[title]) for k in keys)]

    deviations = [Deviation(key, old, new, demotes(key)) for key, old, new in changes]
    labels = ["confirmatory" if base in bases else "exploratory" for base in current]
    return LockComparison(lock["digest"], labels, deviations)


def statuses(plan: Plan) -> list[str]:
    """Say for each hypothesis, in order, whether it is confirmatory or exploratory."""
    comparison = compare(plan)
    return comparison.statuses if comparison else ["exploratory"] * len(plan.hypothesis)


def lock_warnings(plan: Plan) -> Iterator[str]:
    """Say which hypotheses will not count as confirmatory though a user may think so, and why."""
    if plan.path is None or not plan.hypothesis:
        return
    lock, ending = compare(plan), ".preregistration.md"
    if lock is None and (others := sorted(plan.path.parent.glob(f"*{ending}"))):
        yield (
            f"{plan.path.name} has no lock of its name, so its hypotheses are exploratory. "
            f"Locked here: {listing(path.name.removesuffix(ending) for path in others)}."
        )
    for change in lock.deviations if lock else []:
        if change.demotes:
            told = f"{change.key} was locked as {change.locked} and is now {change.now}"
            yield f"{told}. Now exploratory: {listing(change.demotes, 5)}."


def _spelt_out(plan: Plan) -> Plan:
    """State the default group test and the shared prior, so that stating them is no deviation."""
    fits = {
        name: fit.model_copy(update={"prior_by": fit.prior_by or "none"})
        for name, fit in plan.behavior.items()
    }
    return plan.model_copy(update={"group": plan.group_tests, "behavior": fits})


def _hash(path: Path) -> str:
    """Hash a file with any that it imports, or the tables at the top of another study's folder."""
    paths = sorted(path.glob("*.tsv")) if path.is_dir() else with_neighbours(require(path))
    found = hashlib.sha256()
    for each in paths:
        found.update(each.read_bytes())
    return f"sha256:{found.hexdigest()}"


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _by_title(keys: dict[str, Any]) -> dict[str, Any]:
    """Key hypotheses by what they are about, so that their order is no deviation."""
    named: dict[str, Any] = {}
    for hypothesis in keys["hypothesis"]:
        title = hypothesis["name"] or f"{hypothesis['contrast']} in {hypothesis['roi']}"
        while title in named:
            title += "'"
        named[title] = hypothesis
    return keys | {"hypothesis": named}


def _flat(keys: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, str, str]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            inner = f"{key}.{name}" if key else name
            yield from _differences(old.get(name, ABSENT), new.get(name, ABSENT), inner)
    elif old != new:
        yield key, _show(old), _show(new)


def _show(value: Any) -> str:
    if isinstance(value, dict):
        value = {key: item for key, item in value.items() if item not in (None, [], {})}
    return ABSENT if value in (ABSENT, None) else json.dumps(value, ensure_ascii=False)


def _rests_on(key: str, title: str, base: dict[str, Any]) -> bool:
    own = (title, f"{base['hypothesis.contrast']} in {base['hypothesis.roi']}")
    places = [*base, *(f"hypothesis.{name}" for name in own)]
    return any(f"{p}.".startswith(f"{key}.") or key.startswith(f"{p}.") for p in places)
