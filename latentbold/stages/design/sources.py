"""One participant's inputs to the first level, each read at most once and checked."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, blame, listing, unknown
from latentbold.dataset import Run
from latentbold.geometry.images import damaged, open_image
from latentbold.geometry.volumes import Grid
from latentbold.stages.analysis import Analysis
from latentbold.tables.columns import TRIAL_KEY, column, find_column, source
from latentbold.tables.expressions import derive
from latentbold.tables.syntax import names_in

MISSED = "_missed"
SECONDS_BY_CODE = {16: 1e-3, 24: 1e-6}  # NIfTI's units of time


@dataclass(frozen=True)
class Header:
    """What a run's image says of itself."""

    grid: Grid
    n_volumes: int
    t_r: float


def read_header(run: Run) -> Header:
    """Read a run's header, and check that its file and its mask fit it."""
    image = open_image(run.bold)
    kind = image.get_data_dtype()
    if len(image.shape) != 4 or image.shape[3] < 2 or kind.kind not in "fiu":
        raise InputError(
            f"{run.bold} has the shape {image.shape} and the type {kind}, and so is no series of "
            "volumes of real numbers. Give the whole preprocessed run."
        )
    if (
        run.bold.suffix == ".nii"
        and run.bold.stat().st_size < math.prod(image.shape) * kind.itemsize
    ):
        raise damaged(run.bold, "it is too small for the size in its header")
    grid, mask = Grid.of(image), Grid.of(open_image(run.mask))
    if not grid.matches(mask):
        raise InputError(
            f"{run.mask} has {mask}, but its run has {grid}. Resample the mask to the run."
        )
    unit = SECONDS_BY_CODE.get(int(image.header["xyzt_units"]) & 0b111000, 1)
    return Header(grid, image.shape[3], float(image.header["pixdim"][4]) * unit)


class Sources:
    """Reads headers, tables and latents, and never a voxel."""

    def __init__(self, analysis: Analysis, participant: str) -> None:
        self.analysis = analysis
        self.participant = participant
        self._headers: dict[int, Header] = {}
        self._confounds: dict[int, pd.DataFrame] = {}
        self._latents: dict[tuple[Any, ...], pd.DataFrame] = {}

    @cached_property
    def runs(self) -> list[Run]:
        """The runs, before any exclusion rule."""
        return self.analysis.dataset.runs(self.participant)

    @cached_property
    def events(self) -> pd.DataFrame:
        """The events of all runs."""
        return self.analysis.dataset.events(self.participant)

    def event_inputs(self, fits: Collection[str]) -> dict[str, Any]:
        """Give all that the events, joined by these fits' latents, depend on."""
        plan = self.analysis.plan
        return {
            "files": self.analysis.dataset.event_files(self.participant),
            "columns": list(plan.columns.items()),
            "trial": plan.data.trial,
            "latents": {
                fit: _behavior().latents_file(self.analysis, self.participant, fit) for fit in fits
            },
        }

    def header(self, run: Run) -> Header:
        """Give a run's header."""
        if run.number not in self._headers:
            self._headers[run.number] = read_header(run)
        return self._headers[run.number]

    def require_one_grid(self, runs: list[Run]) -> None:
        """Refuse runs whose voxels are not the same places."""
        first = self.header(runs[0]).grid
        for run in runs:
            if not (grid := self.header(run).grid).matches(first):
                raise InputError(
                    f"{run.bold} has {grid}, but {runs[0].bold.name} has {first}. "
                    "Preprocess all runs to one space and resolution."
                )

    def confounds(self, run: Run, needed: bool) -> pd.DataFrame:
        """Read a run's confounds. If none are needed and there is no file, it has no columns."""
        n_volumes = self.header(run).n_volumes
        if run.confounds is None and not needed:
            return pd.DataFrame(index=range(n_volumes))
        if run.number not in self._confounds:
            table = run.read_confounds()
            if len(table) != n_volumes:
                raise InputError(
                    f"{run.confounds} has {len(table)} rows, but {run.bold.name} has {n_volumes} "
                    "volumes. If volumes were cut from one, cut the same from the other."
                )
            self._confounds[run.number] = table
        return self._confounds[run.number]

    def latents(self, fit: str, overrides: Mapping[str, float] | None = None) -> pd.DataFrame:
        """Give a fit's latents, a row for each row of the events."""
        key = fit, *(overrides or {}).items()
        if key not in self._latents:
            self._latents[key] = _behavior().latents(
                self.analysis, self.participant, fit, overrides, self.events
            )
        return self._latents[key]

    def joined(self, latents: Mapping[str, pd.DataFrame], used: Collection[str]) -> pd.DataFrame:
        """Add latents and the columns derived from them; `used` names the columns that are read."""
        derived = self.analysis.plan.columns
        used = _with_inputs(used, derived)
        events, added = self.events, {}
        meanings: dict[str, list[str]] = {}
        for fit, table in latents.items():
            for name in table.columns:
                added[f"{fit}.{name}"] = table[name].to_numpy()
                meanings.setdefault(name, []).append(f"{fit}.{name}")
        if flags := meanings.pop("missed", []):
            added[MISSED] = np.any([added[name] for name in flags], axis=0)
            if not find_column(events, "missed") and "missed" not in derived:
                added["missed"] = added[MISSED]
        for name, full in meanings.items():
            if own := find_column(events, name):
                added[f"events.{name}"] = events[own].to_numpy()
                full = [*full, f"events.{name}"]
            if len(full) == 1 and name not in derived:
                added[name] = added[full[0]]
            elif name.casefold() in map(str.casefold, used):
                raise InputError(
                    f"'{name}' could mean {listing(full)}"
                    + (
                        f" or columns.{name}. Rename that column."
                        if name in derived
                        else ". Name it in full."
                    )
                )
        table = pd.concat([events, pd.DataFrame(added, index=events.index)], axis="columns")
        table = derive(table, derived)
        for name in derived:
            if name in used and name not in table:
                with blame(f"columns.{name}"):
                    for needed in names_in(derived[name]):
                        column(table, needed)
        absent = sorted(name for name in used if not find_column(table, name))
        if absent and self.analysis.plan.behavior and not latents and absent != ["trial_type"]:
            raise InputError(
                f"{unknown('column', absent[0], events.columns.drop(TRIAL_KEY), source(events))} "
                "If it is a latent, name its fit with `behavior` in the GLM."
            )
        return table


def _behavior() -> ModuleType:
    """Import the behavioural stage, which a plan without fits never needs."""
    from latentbold.stages import behavior

    return behavior


def _with_inputs(names: Collection[str], derived: Mapping[str, str]) -> set[str]:
    """Add the columns from which the derived ones among these are made."""
    found = set(names)
    for name in reversed(list(derived)):
        if name in found:
            found.update(names_in(derived[name]))
    return found
