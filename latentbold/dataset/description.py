"""Read the description of a results folder."""

from pathlib import Path
from typing import Any

from latentbold.core.errors import InputError
from latentbold.core.files import read_json
from latentbold.plan import Plan, make_plan

DESCRIPTION = "dataset_description.json"
FORMAT = 1


def read_description(out: Path) -> dict[str, Any]:
    """Read the description, refusing another program's folder and a later format."""
    content = read_json(out / DESCRIPTION)
    if not {"FormatVersion", "Plan", "Input"} <= set(content):
        raise InputError(
            f"{out / DESCRIPTION} was not written by latentbold, so {out} is another dataset. "
            "Results need a folder of their own."
        )
    if content["FormatVersion"] != FORMAT:
        raise InputError(f"{out} was written by a later latentbold. Upgrade to open it.")
    return content


def finished_plan(out: Path) -> Plan:
    """Return the plan of a finished analysis."""
    content = read_description(out)
    if not content["Finished"]:
        raise InputError(f"The analysis in {out} is not finished. Run its group level first.")
    return make_plan(content["Plan"], out.absolute(), str(out / DESCRIPTION))
