"""`dataset_description.json`: what the output folder holds, and whether it is finished."""

import platform
from importlib.metadata import version
from typing import Any

from latentbold import __version__
from latentbold.core.errors import InputError
from latentbold.dataset.description import DESCRIPTION, FORMAT, read_description
from latentbold.dataset.step import foreign
from latentbold.stages.analysis import Analysis

LIBRARIES = ("nibabel", "nilearn", "nipype", "numba", "numpy", "pandas", "scipy")
REPORT = "report"


def claim(analysis: Analysis) -> None:
    """Refuse a folder whose content this run would destroy, and mark a new one as ours."""
    out = analysis.out
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the output.")
    if not (out / DESCRIPTION).exists():
        for name in ("report.html", "methods.md"):
            if (out / name).exists():
                raise foreign(out / name)
        try:
            _write(analysis, done=False)
        except PermissionError:
            raise InputError(f"{out} cannot be written to. Choose another folder.") from None
        return
    held, wanted = read_description(out)["Input"], _input(analysis)
    goes_further = held == "behaviour" and analysis.imaging
    if held != wanted and not goes_further and analysis.results.has_results:
        raise InputError(
            f"{out} holds results for {held}, which a run on {wanted} would replace. "
            "Choose another output folder."
        )


def finished(analysis: Analysis) -> None:
    """Record that all of the plan's results are there."""
    _write(analysis, done=True)


def unfinished(analysis: Analysis, certainly: bool = False) -> None:
    """After a partial run, withdraw the report unless neither plan nor results have changed."""
    held = read_description(analysis.out)
    same_plan = held["Plan"] == analysis.plan.resolved(analysis.out)
    if certainly or analysis.results.changed or not same_plan:
        analysis.results.retire(REPORT)
        _write(analysis, done=False)


def _input(analysis: Analysis) -> str:
    if analysis.imaging:
        return f"the task '{analysis.dataset.task}'"
    return "a table of maps" if analysis.maps else "behaviour"


def _write(analysis: Analysis, done: bool) -> None:
    content: dict[str, Any] = {
        "Name": "latentbold results",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "latentbold", "Version": __version__}],
        "FormatVersion": FORMAT,
        "Finished": done,
        "Input": _input(analysis),
        "Versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        "Plan": analysis.plan.resolved(analysis.out),
    }
    with analysis.results.step(DESCRIPTION, content=content) as step:
        if not step.current:
            step.json(DESCRIPTION, content)
