"""State, in today's keys, the analysis that a plan meant under an earlier format's defaults."""

from copy import deepcopy
from typing import Any

Keys = dict[str, Any]

_BANDITS = {  # the built-in models of format 1 that started at zero, and read no `forgone`
    *("rescorla_wagner", "rescorla_wagner_gain_loss", "rescorla_wagner_forgetting"),
    *("rescorla_wagner_perseveration", "model_free", "model_based", "pearce_hall", "kalman_filter"),
}


def as_written(stored: Keys, version: int) -> Keys:
    """Bring up to date a plan that a lock or a results folder of this format holds in full."""
    return as_locked(as_drafted(stored, version), stored, version)


def as_drafted(stored: Keys, version: int) -> Keys:
    """Take from a stored plan the values that were only that format's defaults."""
    keys = deepcopy(stored)
    for holder in (keys, keys["replication"]) if version == 1 else ():
        for test in holder["group"].values():
            test["mixed_effects"] = test["mixed_effects"] or None
    return keys


def as_locked(keys: Keys, locked: Keys, version: int) -> Keys:
    """Fill in the keys whose defaults have changed since a lock, wherever a plan leaves them out.

    Sections that were added after the lock take today's defaults.
    """
    if version > 1:
        return keys
    keys = deepcopy(keys)
    keys.setdefault("roi_tests", {})
    _fill(keys, ["roi_tests"], mixed_effects=False, pool_variances=True)
    if not locked["group"] and not keys.get("group"):
        keys["group"] = {"mean": {}}
    for name, test in (locked["group"] or {"mean": {}}).items():
        mixed, groups = test.get("mixed_effects", False), test.get("variance_by") or "none"
        _fill(keys, ["group", name], mixed_effects=mixed, variance_by=groups, min_coverage=1.0)
    for name in locked["conjunction"]:
        _fill(keys, ["conjunction", name], mixed_effects=False)
    for name in locked["behavior"]:
        fit = _table(keys, ["behavior", name])
        freed = "initial_value" in f"{fit.get('free')} {list(_table(fit, ['split']))}"
        if str(fit.get("model")) not in _BANDITS or fit.get("file"):
            continue
        fit.setdefault("columns", {})
        _fill(fit, ["columns"], forgone="none")
        if not freed:
            fit.setdefault("set", {})
            _fill(fit, ["set"], initial_value=0.0)
    return keys


def _table(keys: Any, place: list[str]) -> Keys:
    """Find a table. The keys are not yet checked, so it may be absent, or not be a table."""
    for name in place:
        keys = keys.get(name) if isinstance(keys, dict) else None
    return keys if isinstance(keys, dict) else {}


def _fill(keys: Keys, place: list[str], **values: object) -> None:
    table = _table(keys, place)
    table.update({key: value for key, value in values.items() if table.get(key) is None})
