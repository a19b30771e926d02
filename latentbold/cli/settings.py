"""Turn a command's options into the arguments of a Python call."""

from pathlib import Path
from typing import Any

from latentbold.authoring.plans import dataset_plan
from latentbold.cli.environment import use_writable_caches
from latentbold.core.errors import InputError
from latentbold.core.files import read_json
from latentbold.plan.data import SHORT_ENTITIES


def dataset_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a call on a BIDS dataset, with flags in place of the plan's keys."""
    bids = options["bids"].absolute()
    derivatives = options["derivatives"] and options["derivatives"].absolute()
    plan = dataset_plan(bids, options["plan"], derivatives, overrides(options))
    return {
        "bids": bids,
        "plan": plan,
        "derivatives": derivatives,
        "participants": options["labels"],
    }


def resources(out: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Return the output folder and the resources of a call, and prepare the caches for it."""
    use_writable_caches((options["work_dir"] or out / ".work").absolute())
    given = {key: options.get(key) for key in ("nprocs", "work_dir", "plugin")}
    return {"out": out, "mem_gb": options["mem_gb"] or options.get("mem"), **given}


def overrides(options: dict[str, Any]) -> dict[str, Any]:
    """Return the plan keys that flags set, as dotted names."""
    keys = {
        "seed": options.get("seed"),
        "data.task": options.get("task"),
        "data.space": options.get("space"),
        "data.session": list(options.get("session", ())) or None,
        "data.filter.desc": options.get("desc"),
    }
    if options.get("smoothing"):
        width, *rest = options["smoothing"].split(":")
        if rest not in ([], ["run"], ["l1"], ["run", "iso"], ["l1", "iso"]):
            raise InputError(
                "--smoothing takes a width in mm; only runs are smoothed, as 6:run:iso."
            )
        keys["first_level.smoothing_fwhm"] = width
    if options.get("bids_filter_file"):
        keys |= _filters(options["bids_filter_file"])
    return {key: value for key, value in keys.items() if value is not None}


def _filters(path: Path) -> dict[str, Any]:
    wanted = read_json(path).get("bold")
    if not isinstance(wanted, dict):
        raise InputError(f'{path} needs filters for "bold", as {{"bold": {{"session": "1"}}}}.')
    keys: dict[str, Any] = {}
    for name, given in wanted.items():
        key = SHORT_ENTITIES.get(name, name)
        values = [
            "none" if v is None else v for v in (given if isinstance(given, list) else [given])
        ]
        if key in ("sub", "subject"):
            raise InputError(f"{path}: choose participants with --participant-label, not here.")
        if key == "ses":
            keys["data.session"] = ["all"] if values == ["*"] else values
        elif key in ("task", "space") and len(values) == 1 and values != ["*"]:
            keys[f"data.{key}"] = values[0]
        elif key not in ("datatype", "suffix", "extension") and values != ["*"]:
            keys[f"data.filter.{key}"] = values
    return keys
