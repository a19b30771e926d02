"""`dataset_description.json`: what an output folder holds, and whether it is finished."""

import json
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_pascal

from latentbold.core.errors import InputError
from latentbold.core.files import read_json
from latentbold.core.version import __version__
from latentbold.plan import Plan, make_plan
from latentbold.plan.migrations import as_written
from latentbold.store.folder import Store
from latentbold.store.products import Product
from latentbold.store.records import Work

DESCRIPTION = "dataset_description.json"
FORMAT = 2
LIBRARIES = ("nibabel", "nilearn", "nipype", "numba", "numpy", "pandas", "scipy")


class Description(Product):
    """The file's content. `input` says what was analysed, and `plan` has every key.

    An unfinished folder is `mixed` if its participants' maps may come from different plans.
    """

    model_config = ConfigDict(alias_generator=to_pascal, populate_by_name=True)
    KIND = DESCRIPTION

    name: str = "latentbold results"
    bids_version: str = Field("1.10.0", alias="BIDSVersion")
    dataset_type: str = "derivative"
    generated_by: list[dict[str, str]] = [{"Name": "latentbold", "Version": __version__}]
    format_version: int = FORMAT
    finished: bool
    mixed: bool = False
    input: str
    versions: dict[str, str]
    plan: dict[str, Any]

    @classmethod
    def of(cls, plan: Plan, out: Path, subject: str, finished: bool) -> "Description":
        """Describe an analysis that this software runs."""
        keys, held = plan.resolved(out), None if finished else cls.find(out)
        mixed = held is not None and held._mixes_with(keys, out)
        return cls(finished=finished, mixed=mixed, input=subject, versions=_versions(), plan=keys)

    @classmethod
    def find(cls, out: Path) -> "Description | None":
        """Read a folder's description, if it has one."""
        return cls.read(out) if (out / DESCRIPTION).exists() else None

    @classmethod
    def read(cls, out: Path) -> "Description":
        """Read a folder's description, refusing another program's and a later format."""
        content = read_json(out / DESCRIPTION)
        if not {"FormatVersion", "Plan", "Input"} <= set(content):
            raise InputError(
                f"{out / DESCRIPTION} was not written by latentbold, so {out} is another dataset. "
                "Give latentbold's output folder, which must be a folder of its own."
            )
        if content["FormatVersion"] not in range(1, FORMAT + 1):
            raise InputError(f"{out} was written by a later latentbold. Upgrade to open it.")
        return cls.model_validate(content)

    def as_plan(self, out: Path) -> Plan:
        """Return the plan of the analysis in this folder."""
        keys = as_written(self.plan, self.format_version)
        return make_plan(keys, out.absolute(), str(out / DESCRIPTION))

    def write(self, store: Store) -> None:
        """Make this the description of a store's folder."""
        store.make(Description.key(), _write, self)

    def _mixes_with(self, plan: dict[str, Any], out: Path) -> bool:
        other_source = self.finished or self.mixed or self.plan != plan
        return other_source and any(out.glob("sub-*/*_statmap.nii.gz"))


def is_finished(out: Path) -> bool:
    """Tell whether a folder holds a finished analysis."""
    held = Description.find(out)
    return held is not None and held.finished


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _write(work: Work, description: Description) -> Description:
    keys = description.model_dump(by_alias=True, exclude=None if description.mixed else {"mixed"})
    work.file(DESCRIPTION, json.dumps(keys, indent=2) + "\n")
    return description
