"""How a plan departs from its lock, and which hypotheses still stand as they were frozen."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from latentbold.core.errors import listing
from latentbold.group.settings import GroupTest
from latentbold.plan.dependencies import Latents, dependencies, of_parameter_test
from latentbold.plan.load import make_plan
from latentbold.plan.lock import code_hash, file_hash, lock_of, lock_path
from latentbold.plan.migrations import as_written
from latentbold.plan.schema import Plan

CONFIRMATORY, EXPLORATORY = "confirmatory", "exploratory"
_SELECTING = ("task", "space", "session", "filter")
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
    """A plan beside its lock. `statuses` has one entry for each of the plan's hypotheses,
    and `parameter_tests` one for each of those."""

    digest: str
    statuses: list[str]
    deviations: list[Deviation]
    parameter_tests: dict[str, str] = field(default_factory=dict)


def compare(
    plan: Plan, latents: Latents, same_data: Callable[[Plan], bool] = lambda _: False
) -> LockComparison | None:
    """Compare a plan with the lock beside it, if there is one.

    `same_data` tells whether a plan with other keys under `[data]` selects the same files.
    """
    if plan.path is None or (lock := lock_of(plan.path)) is None:
        return None
    folder, keys = plan.path.parent, as_written(lock["plan"], lock["format"])
    locked, plan = _spelt_out(make_plan(keys, folder, str(lock_path(plan.path)))), _spelt_out(plan)
    data = plan.data.model_copy(update={key: getattr(locked.data, key) for key in _SELECTING})
    if data != plan.data and same_data(as_locked := plan.model_copy(update={"data": data})):
        plan = as_locked
    by_code = {code: lock["files"][name] for name, code in lock.get("code", {}).items()}

    def hash_then(path: Path) -> str:
        return str(lock["files"][os.path.relpath(path, folder)])

    @cache
    def hash_now(path: Path) -> str:
        if path.suffix == ".py" and code_hash(path) in by_code:
            return str(by_code[code_hash(path)])
        return file_hash(path)

    then = locked.model_dump(mode="json", context={"spell_path": hash_then})
    now = plan.model_dump(mode="json", context={"spell_path": hash_now})
    models = lock["inputs"], latents
    bases = [dependencies(locked, each, *models, hash_then) for each in locked.hypothesis]
    current = [dependencies(plan, each, *models, hash_now) for each in plan.hypothesis]
    matches = [  # a rival may be added after the lock, but not dropped
        (first, second)
        for first, (old, base) in enumerate(zip(locked.hypothesis, bases, strict=True))
        for second, (new, own) in enumerate(zip(plan.hypothesis, current, strict=True))
        if base == own and set(old.rivals) <= set(new.rivals)
    ]
    kept, confirmed = ({pair[side] for pair in matches} for side in (0, 1))
    fallen = {
        hypothesis.title: dict(_flat(bases[index]))
        for index, hypothesis in enumerate(locked.hypothesis)
        if index not in kept
    }
    asked, asking = (
        {n: of_parameter_test(p, t, lock["inputs"], spell) for n, t in p.parameter_test.items()}
        for p, spell in ((locked, hash_then), (plan, hash_now))
    )
    for name, base in asked.items():
        if base not in asking.values():
            fallen[f"parameter_test.{name}"] = dict(_flat(base | {"parameter_test": {name: 0}}))
    changes = list(_differences(_by_title(then), _by_title(now)))

    def demotes(key: str) -> list[str]:
        setting = key.removeprefix("first_level")  # a shared setting acts through each GLM
        keys = [k for k, *_ in changes if k.startswith("glm.") and k.endswith(setting)]
        keys = [key] if setting == key else keys
        return [title for title in fallen if any(_rests_on(k, title, fallen[title]) for k in keys)]

    deviations = [Deviation(key, old, new, demotes(key)) for key, old, new in changes]
    labels = [CONFIRMATORY if n in confirmed else EXPLORATORY for n in range(len(current))]
    tests = {n: CONFIRMATORY if own in asked.values() else EXPLORATORY for n, own in asking.items()}
    return LockComparison(lock["digest"], labels, deviations, tests)


def standing(status: str, seen: list[str]) -> tuple[str, str | None]:
    """Give a status under a lock and its reason, given whose results were `seen` without it."""
    if status == EXPLORATORY:
        return status, "the plan has changed since"
    if seen:
        return EXPLORATORY, f"this folder held the results of {listing(seen, 3)} without it"
    return CONFIRMATORY, None


def lock_warnings(plan: Plan, lock: LockComparison | None) -> Iterator[str]:
    """Say which hypotheses will not count as confirmatory though a user may think so, and why."""
    if plan.path is None or not (plan.hypothesis or plan.parameter_test):
        return
    ending = ".preregistration.md"
    if lock is None and (others := sorted(plan.path.parent.glob(f"*{ending}"))):
        yield (
            f"{plan.path.name} has no lock of its name, so its hypotheses are exploratory. "
            f"Locked here: {listing(path.name.removesuffix(ending) for path in others)}."
        )
    for change in lock.deviations if lock else []:
        if (
            change.now == ABSENT
            and change.key.startswith(("hypothesis.", "parameter_test."))
            and change.locked[0] == "{"
        ):
            yield f"{change.key} was locked, and is no longer in the plan."
        elif change.demotes:
            told = f"{change.key} was locked as {change.locked} and is now {change.now}"
            yield f"{told}. Now exploratory: {listing(change.demotes, 5)}."


def _spelt_out(plan: Plan) -> Plan:
    """Give each default one spelling, so that writing it out is no deviation."""

    def group(test: GroupTest) -> GroupTest:
        usual = "none" if test.effect == "intercept" and not test.design else test.effect
        variance_by = None if test.variance_by == usual else test.variance_by
        keys = {"mixed_effects": test.mixed_effects is not False, "variance_by": variance_by}
        return test.model_copy(update=keys)

    fits = {
        name: fit.model_copy(update={"prior_by": fit.prior_by or "none"})
        for name, fit in plan.behavior.items()
    }
    groups = {name: group(test) for name, test in plan.group_tests.items()}
    return plan.model_copy(update={"group": groups, "behavior": fits})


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
    places = list(base)
    if "hypothesis.roi" in base:
        own = (title, f"{base['hypothesis.contrast']} in {base['hypothesis.roi']}")
        places += [f"hypothesis.{name}" for name in own]
    return any(f"{p}.".startswith(f"{key}.") or key.startswith(f"{p}.") for p in places)
