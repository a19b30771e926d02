"""Turn a command's options into a plan and an analysis."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from latentbold.cli.environment import use_writable_caches
from latentbold.core.errors import InputError
from latentbold.core.files import read_json
from latentbold.plan import Plan, load_plan
from latentbold.plan.data import SHORT_ENTITIES

if TYPE_CHECKING:
    from latentbold.stages.analysis import Analysis
    from latentbold.workflows.graph import Goal


def dataset_analysis(options: dict[str, Any]) -> "Analysis":
    """Load the plan, with the flags that stand for its keys, for a run on a BIDS dataset."""
    bids = options["bids"].absolute()
    if not bids.is_dir():
        raise InputError(f"{bids} is not a folder. Give the top of a BIDS dataset.")
    path = options["plan"] or bids / "code" / "latentbold.toml"
    if not options["plan"] and not path.exists() and not path.is_symlink():
        raise InputError(
            f"There is no plan at {path}. Name one with --plan; `latentbold init` drafts one."
        )
    derivatives = options["derivatives"] and options["derivatives"].absolute()
    if path.suffix.lower() == ".json":
        from latentbold.authoring.translation import translated_plan

        plan = translated_plan(path, bids, derivatives, overrides(options))
    else:
        plan = load_plan(path, overrides(options))
    return analysis(plan, options["out"], bids=bids, derivatives=derivatives)


def analysis(plan: Plan, out: Path, **inputs: Any) -> "Analysis":
    """Make an analysis. This is where the heavy imports begin."""
    from latentbold.stages.analysis import Analysis

    return Analysis(plan, out.absolute(), **inputs)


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


def execute(analysis: "Analysis", goal: "Goal", options: dict[str, Any]) -> list[str]:
    """Run an analysis with the resources that the options give, and return its participants."""
    work = (options.get("work_dir") or analysis.out / ".work").absolute()
    use_writable_caches(work)
    from latentbold.workflows.resources import Resources, allotted_memory_gb, allotted_processors
    from latentbold.workflows.run import run

    resources = Resources(
        options.get("nprocs") or allotted_processors(),
        options.get("mem_gb") or options.get("mem") or allotted_memory_gb(),
        work,
        options.get("plugin"),
    )
    labels = list(options.get("labels", ()))
    return run(analysis, goal, labels, resources, draw=not options.get("no_report"))
