"""Turn the flags of `latentbold fit` into a plan."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from latentbold.behavior.registry import builtin_models, find_model
from latentbold.core.errors import InputError, listing, unknown
from latentbold.plan import Plan, make_plan


def _number(name: str, text: float | str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f"--set {name}={text}: give a number, with a decimal point if it needs one.")


def plan_from_flags(
    models: Sequence[str],
    method: str | None,
    columns: Mapping[str, str],
    fixed: Mapping[str, float | str],
) -> Plan:
    """Make one fit a model, named after it. A column or value goes to the models that have it."""
    if not models:
        raise InputError(f"Give --model, or --plan. The models are: {listing(builtin_models())}.")
    found = {address: find_model(address) for address in models}
    roles = dict.fromkeys(role for model in found.values() for role in model.roles)
    parameters = dict.fromkeys(name for model in found.values() for name in model.parameters)
    for flag, kind, given, known in [
        ("--column", "input", columns, roles),
        ("--set", "parameter", fixed, parameters),
    ]:
        for name in given:
            if name not in known:
                raise unknown(kind, name, known, flag)
    fits: dict[str, Any] = {}
    for address, model in found.items():
        name = address.rpartition(":")[2]
        if name in fits:
            raise InputError(
                f"Two models are named {name}. Rename one, or name the fits in a plan."
            )
        fits[name] = {
            "model": address,
            "columns": {role: column for role, column in columns.items() if role in model.roles},
            "set": {
                key: _number(key, text) for key, text in fixed.items() if key in model.parameters
            },
            **({"method": method} if method else {}),
        }
    return make_plan({"behavior": fits})
