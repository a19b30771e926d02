"""Make a plan from what a user gives: a file, a BIDS Stats Model, keys, or a plan."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from latentbold.core.errors import InputError
from latentbold.plan import Plan, load_plan, make_plan

PlanLike = Path | str | Mapping[str, Any] | Plan
"""A plan's file, or its keys as TOML would give them, with paths relative to the working folder."""


def as_plan(plan: PlanLike) -> Plan:
    """Read and validate a plan, unless it is one already."""
    if isinstance(plan, Plan):
        return plan
    return make_plan(dict(plan)) if isinstance(plan, Mapping) else load_plan(plan)


def dataset_plan(
    bids: Path,
    plan: PlanLike | None,
    derivatives: Path | None = None,
    overrides: dict[str, Any] | None = None,
) -> Plan:
    """Return the plan for a dataset: by default, its own. `overrides` replace a file's keys."""
    if not bids.is_dir():
        raise InputError(f"{bids} is not a folder. Give the top of a BIDS dataset.")
    if plan is None:
        plan = bids / "code" / "latentbold.toml"
        if not plan.exists() and not plan.is_symlink():
            raise InputError(
                f"There is no plan at {plan}. Name one with --plan; `latentbold init` drafts one."
            )
    if not isinstance(plan, Path | str):
        return as_plan(plan)
    if Path(plan).suffix.lower() == ".json":
        from latentbold.authoring.translation import translated_plan

        return translated_plan(Path(plan), bids, derivatives, overrides or {})
    return load_plan(plan, overrides)
