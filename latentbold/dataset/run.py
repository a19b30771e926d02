"""One run's files and timing, and its confounds."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError, listing
from latentbold.core.files import read_json
from latentbold.dataset.names import stem
from latentbold.tables.files import read_table
from latentbold.tables.syntax import fold

LONGEST_TR = 30.0
OLD_CONFOUNDS = {
    "X": "trans_x",
    "Y": "trans_y",
    "Z": "trans_z",
    "RotX": "rot_x",
    "RotY": "rot_y",
    "RotZ": "rot_z",
    "CSF": "csf",
    "WhiteMatter": "white_matter",
    "GlobalSignal": "global_signal",
    "FramewiseDisplacement": "framewise_displacement",
    "stdDVARS": "std_dvars",
    "non-stdDVARS": "dvars",
    "aCompCor": "a_comp_cor_",
    "tCompCor": "t_comp_cor_",
    "Cosine": "cosine",
    "NonSteadyStateOutlier": "non_steady_state_outlier",
    "AROMAAggrComp": "aroma_motion_",
}


@dataclass(frozen=True)
class Run:
    """A preprocessed run and the files that belong to it.

    `number` is the value of the events' `run` column: the run entity where that alone tells a
    participant's runs apart, and otherwise the run's place in their order, from 1.
    """

    participant: str
    number: int
    entities: dict[str, str]
    space: str | None
    events: Path
    bold: Path
    mask: Path
    confounds: Path | None
    t_r: float
    start_time: float | None
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The start of this run's file names, such as `sub-01_task-bandit_run-1`."""
        return stem(self.entities)

    def read_confounds(self) -> pd.DataFrame:
        """Read the confounds, under the column names that fMRIPrep uses today."""
        if self.confounds is None:
            raise InputError(
                f"{self.name} has no confounds, or an empty file of them, in {self.bold.parent}. "
                "Tried *_desc-confounds_timeseries.tsv, *_desc-confounds_regressors.tsv and "
                "*_bold_confounds.tsv. Add the file, or ask for no confounds."
            )
        return read_table(self.confounds).rename(columns=_modern_name)

    def read_confounds_sidecar(self) -> dict[str, Any]:
        """Read the description of the confounds; empty where there is none."""
        sidecar = self.confounds and self.confounds.with_suffix(".json")
        return read_json(sidecar) if sidecar and (sidecar.exists() or sidecar.is_symlink()) else {}


def _modern_name(name: str) -> str:
    word = re.sub(r"\d+$", "", name)
    return OLD_CONFOUNDS.get(word, fold(word)) + name[len(word) :]


def timing(
    raw: list[Path], derived: list[Path], bold: Path
) -> tuple[float, float | None, tuple[str, ...]]:
    """Return TR, StartTime and notes from the sidecars that apply, most general first."""
    contents = {path: read_json(path) for path in raw + derived}

    def seconds(key: str, paths: list[Path]) -> tuple[float | None, Path]:
        for path in reversed(paths):
            value = contents[path].get(key)
            if value is not None:
                if not re.fullmatch(r"\d+\.?\d*([eE]-\d+)?", str(value)):
                    raise InputError(
                        f"{path}: {key} is {value!r}. Give it in seconds, such as 2.0."
                    )
                return float(value), path
        return None, bold

    t_r, stated_in = seconds("RepetitionTime", raw + derived)
    if t_r is None:
        raise InputError(
            f"No sidecar gives the RepetitionTime of {bold}. Add it, in seconds, to a JSON file "
            "of the same name (runs timed by VolumeTiming are not supported)."
        )
    if not 0 < t_r <= LONGEST_TR:
        raise InputError(f"{stated_in}: RepetitionTime is {t_r:g}. Give it in seconds, not ms.")
    start, start_in = seconds("StartTime", derived)
    if start is not None and start > t_r:
        raise InputError(
            f"{start_in}: StartTime is {start:g}, past the RepetitionTime of {t_r:g} s. "
            "Give the time, in seconds, to which slices were aligned within a volume."
        )
    raw_t_r, raw_in = seconds("RepetitionTime", raw)
    if raw_t_r is not None and abs(raw_t_r - t_r) > 1e-3:
        note = f"{raw_in.name} gives a TR of {raw_t_r:g} s; used {t_r:g} s from {stated_in.name}."
        return t_r, start, (note,)
    return t_r, start, ()


def run_names(runs: list[Run]) -> str:
    """Name runs without repeating what they share: `sub-01_task-a_run-1, run-3`."""
    first, *others = runs
    ends = (
        stem(dict(p for p in run.entities.items() if p not in first.entities.items()))
        for run in others
    )
    return listing([first.name, *ends])
