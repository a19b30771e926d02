"""Write a plan's lock, and the analysis plan as prose."""

import json
from pathlib import Path

from latentbold.behavior.registry import find_model
from latentbold.core.errors import InputError
from latentbold.core.files import write_atomic
from latentbold.core.version import __version__
from latentbold.plan import Plan
from latentbold.plan.dependencies import Latents
from latentbold.plan.deviations import compare
from latentbold.plan.lock import freeze, lock_path
from latentbold.report import methods
from latentbold.store.shelf import foreign

TITLE = "Analysis plan"


def latents_of(plan: Plan) -> Latents:
    """List each fit's latents, which only a plan with summaries needs to know for its lock."""
    fits = plan.behavior.items() if plan.summary else ()
    return {name: list(find_model(fit.address).outputs) for name, fit in fits}


def lock(plan: Plan, path: Path) -> tuple[str, Path, Path]:
    """Return the digest, the lock and the prose. An existing lock is never replaced."""
    inputs = {name: list(find_model(fit.address).roles) for name, fit in plan.behavior.items()}
    frozen = freeze(plan, path.parent, inputs)
    locked, prose = lock_path(path), path.with_suffix(".preregistration.md")
    if (earlier := compare(plan, latents_of(plan))) and earlier.digest != frozen["digest"]:
        if not earlier.deviations:  # as after a comment in a model file, or an upgrade
            return earlier.digest, locked, prose
        raise InputError(
            f"{locked} already locks another version of this plan, and the report will list the "
            f"differences. If that version was never registered, delete it and {prose.name}, "
            "and lock again."
        )
    opening = [
        f"This analysis will be run with latentbold {__version__} from the plan {path.name}, whose "
        f"lock has the SHA-256 digest {frozen['digest']}. The lock, {locked.name}, lists every "
        "setting, defaults included.",
        "The digest proves the plan's content. Only a public registry proves its date.",
    ]
    files = [f"{name}: {content}" for name, content in frozen["files"].items()]
    text = methods.markdown(TITLE, opening, methods.describe(plan), {"Frozen files": files})
    if prose.exists() and frozen["digest"].encode() not in prose.read_bytes():
        raise foreign([prose])
    for target, content in ((prose, text), (locked, json.dumps(frozen, indent=2) + "\n")):
        if not target.exists():
            write_atomic(target, content)
    return frozen["digest"], locked, prose
