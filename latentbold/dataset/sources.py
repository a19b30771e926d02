"""Inputs that a step can hash without reading them, and that are then read at most once."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError
from latentbold.dataset.bids import Dataset
from latentbold.dataset.run import Run
from latentbold.dataset.trials import TrialsTable
from latentbold.geometry.images import damaged, open_image
from latentbold.geometry.maps import read_geometry
from latentbold.geometry.volumes import geometry_of

SECONDS_BY_CODE = {16: 1e-3, 24: 1e-6}  # NIfTI's units of time


@dataclass(frozen=True)
class EventSource:
    """One participant's events. A file's name counts too, since it numbers the run."""

    participant: str
    files: list[tuple[str, Path]]
    trial_column: str | None
    read: Callable[[], pd.DataFrame] = field(compare=False)

    @classmethod
    def of(cls, source: Dataset | TrialsTable, participant: str) -> "EventSource":
        """Find a participant's events."""
        files = [(path.name, path) for path in source.event_files(participant)]
        read = cache(partial(source.events, participant))
        return cls(participant, files, source.plan.data.trial, read)


class RunSource:
    """A run, with what its image's header says, checked against its file and its mask."""

    def __init__(self, run: Run) -> None:
        image = open_image(run.bold)
        kind = image.get_data_dtype()
        if len(image.shape) != 4 or image.shape[3] < 2 or kind.kind not in "fiu":
            raise InputError(
                f"{run.bold} has the shape {image.shape} and the type {kind}, and so is no series "
                "of volumes of real numbers. Give the whole preprocessed run."
            )
        size = math.prod(image.shape) * kind.itemsize
        if run.bold.suffix == ".nii" and run.bold.stat().st_size < size:
            raise damaged(run.bold, "it is too small for the size in its header")
        self.run, self.geometry, self.n_volumes = run, geometry_of(image), image.shape[3]
        if not self.geometry.matches(mask := read_geometry(run.mask)):
            raise InputError(
                f"{run.mask} has {mask}, but its run has {self.geometry}. "
                "Resample the mask to the run."
            )
        unit = SECONDS_BY_CODE.get(int(image.header["xyzt_units"]) & 0b111000, 1)
        self.header_t_r = float(image.header["pixdim"][4]) * unit

    @property
    def identity(self) -> list[Any]:
        """All that is known of the run, short of its voxels and its events."""
        known = vars(self.run) | {"bold": self.run.bold.name, "mask": None, "events": None}
        sidecar = self._sidecar if self._sidecar and self._sidecar.exists() else None
        return [known, sidecar, self.n_volumes, self.header_t_r]

    @property
    def warnings(self) -> list[str]:
        """Doubts about the run's timing."""
        run = self.run
        if abs(self.header_t_r - run.t_r) <= 1e-3:
            return list(run.notes)
        stated = f"The header of {run.bold.name} gives a TR of {self.header_t_r:g} s"
        return [*run.notes, f"{stated}; used {run.t_r:g} s from the sidecar."]

    def confounds(self, needed: bool, compcor: bool = False) -> pd.DataFrame:
        """Read the confounds. If none are needed and there is no file, they have no columns.

        With `compcor`, leave out the components of separate masks, which older versions of fMRIPrep
        name like those of the combined mask.
        """
        if self.run.confounds is None and not needed:
            return pd.DataFrame(index=range(self.n_volumes))
        described = self.run.read_confounds_sidecar() if compcor else {}
        apart = [
            name
            for name, entry in described.items()
            if name.startswith("a_")
            and isinstance(entry, dict)
            and entry.get("Mask") in ("CSF", "WM")
        ]
        return self._confounds.drop(columns=apart, errors="ignore") if apart else self._confounds

    @property
    def _sidecar(self) -> Path | None:
        return self.run.confounds and self.run.confounds.with_suffix(".json")

    @cached_property
    def _confounds(self) -> pd.DataFrame:
        table = self.run.read_confounds()
        if len(table) != self.n_volumes:
            raise InputError(
                f"{self.run.confounds} has {len(table)} rows, but {self.run.bold.name} has "
                f"{self.n_volumes} volumes. If volumes were cut from one, cut the same from the "
                "other."
            )
        return table


def require_one_grid(runs: list[RunSource]) -> None:
    """Refuse a participant's runs whose voxels are not the same places."""
    for each in runs:
        if not each.geometry.matches(runs[0].geometry):
            raise InputError(
                f"{each.run.bold} has {each.geometry}, but {runs[0].run.bold.name} has "
                f"{runs[0].geometry}. Preprocess all runs to one space and resolution."
            )
