"""Nuisance columns: confounds, drift, and volumes that are taken out of the fit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from latentbold.core.errors import InputError, listing, unknown
from latentbold.core.settings import Several
from latentbold.core.validation import checked
from latentbold.regressors.design import cosine_drift
from latentbold.regressors.settings import HighPass
from latentbold.tables.columns import find_column, numbers, place, source


def _expanded(*names: str) -> list[str]:
    endings = ("", "_derivative1", "_power2", "_derivative1_power2")
    return [name + ending for name in names for ending in endings]


_MOTION = _expanded("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
STRATEGIES = {
    "motion": _MOTION,
    "wm_csf": ["csf", "white_matter"],
    "high_pass": ["cosine*"],
    "scrub": [],
    "simple": ["cosine*", *_MOTION, "csf", "white_matter"],
    "scrubbing": ["cosine*", *_MOTION, *_expanded("csf", "white_matter")],
    "compcor": ["cosine*", *_MOTION, "a_comp_cor_*"],
}
"""nilearn's names, and the columns that they stand for."""

_SCRUB_FD, _SCRUB_DVARS, _SCRUB_STRETCH = 0.5, 1.5, 5
_DIFFERENCED = re.compile("derivative|displacement|dvars|rmsd")


@dataclass
class Nuisance:
    """A run's nuisance columns.

    Attributes
    ----------
    matched : those of the names, patterns and strategies that found a column.
    notes : each automatic decision, as a sentence.
    """

    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    matched: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def is_pattern(name: str) -> bool:
    """Tell a shell pattern from a plain name."""
    return bool(re.search(r"[*?\[]", name))


def matching(table: pd.DataFrame, wanted: str) -> list[str]:
    """Give the columns that a name, a shell pattern or a strategy selects."""
    if found := find_column(table, wanted):
        return [found]
    if wanted in STRATEGIES:
        return [name for part in STRATEGIES[wanted] for name in matching(table, part)]
    if wanted == "ica_aroma":
        raise InputError(
            "The confound strategy 'ica_aroma' needs AROMA's denoised images. With ordinary "
            'preprocessed images, use confounds = ["aroma_motion_*", "wm_csf"].'
        )
    if not is_pattern(wanted):
        raise unknown("confound", wanted, table.columns, source(table))
    return [name for name in table.columns if fnmatchcase(name.casefold(), wanted.casefold())]


def non_steady(table: pd.DataFrame) -> np.ndarray:
    """Mark the volumes that fMRIPrep found to be before the steady state."""
    flags = [numbers(table, name) > 0 for name in matching(table, "non_steady_state*")]
    return np.any([np.zeros(len(table), bool), *flags], axis=0)


def measure(table: pd.DataFrame, name: str) -> np.ndarray:
    """Give a column of changes between volumes, such as framewise displacement."""
    return _filled(table, name, non_steady(table), [])


def _filled(table: pd.DataFrame, name: str, modelled: np.ndarray, notes: list[str]) -> np.ndarray:
    """Fill n/a in the first row, and in volumes whose own regressors make the value irrelevant."""
    values = numbers(table, name)
    gaps = np.isnan(values) & ~modelled
    if gaps[1:].any():
        raise InputError(
            f"{place(table, table.index[gaps[1:].argmax() + 1])}: the confound '{name}' is n/a. "
            "Only the first row may be; mend the file, or leave the column out of the plan."
        )
    differenced = _DIFFERENCED.search(name.casefold())
    if gaps[0]:
        kind = "0 in differenced confounds" if differenced else f"the mean in {name}"
        notes.append(f"the n/a of the first volume became {kind}.")
    if np.isnan(values).any():
        values[np.isnan(values)] = 0 if differenced else np.nanmean(values)
    return values


def censored(table: pd.DataFrame, confounds: Sequence[str], censor_fd: float | None) -> np.ndarray:
    """Mark the volumes with too much motion."""
    scrub = bool({"scrub", "scrubbing"} & set(confounds))
    limit = censor_fd or (_SCRUB_FD if scrub else None)
    if limit is None:
        return np.zeros(len(table), bool)
    flags = measure(table, "framewise_displacement") > limit
    if scrub:
        flags |= measure(table, "std_dvars") > _SCRUB_DVARS
        stretch = np.cumsum(flags)
        flags |= np.bincount(stretch, ~flags)[stretch] < _SCRUB_STRETCH
    return flags


@checked
def nuisance_regressors(
    table: pd.DataFrame,
    tr: PositiveFloat,
    confounds: Several[str] = (),
    high_pass_seconds: HighPass = 128.0,
    censor_fd: PositiveFloat | None = None,
) -> Nuisance:
    """Build a run's nuisance columns.

    Parameters
    ----------
    table
        fMRIPrep's confounds, a row a volume; without any, a frame of that length with no columns.
    confounds
        Column names, shell patterns, or nilearn's strategy names.
    censor_fd
        Volumes with a framewise displacement over this, in mm, get a regressor each. Volumes
        before the steady state always do.
    """
    found = Nuisance()
    early = non_steady(table)
    moved = censored(table, confounds, censor_fd) & ~early
    selected = {wanted: matching(table, wanted) for wanted in confounds}
    found.matched = [wanted for wanted, names in selected.items() if names or wanted in STRATEGIES]
    for wanted, names in selected.items():
        # The six motion columns are no news; other patterns match more in one run than another.
        if is_pattern(wanted) and not (len(names) == 3 and wanted.startswith(("trans_", "rot_"))):
            found.notes.append(f"'{wanted}' matched {listing(names, 8)}.")
    names = list(dict.fromkeys(name for names in selected.values() for name in names))
    names = [name for name in names if not name.casefold().startswith("non_steady_state")]
    names, drift = _one_drift(names, cosine_drift(len(table), tr, high_pass_seconds), found.notes)
    columns = {name: _filled(table, name, early | moved, found.notes) for name in names}
    if flat := [name for name, values in columns.items() if np.ptp(values) == 0]:
        found.notes.append(f"confounds that never change were left out: {listing(flat)}.")
    columns = {name: values for name, values in columns.items() if name not in flat}
    for kind, flags in (("non_steady_state", early), ("censored", moved)):
        for volume in np.flatnonzero(flags):
            columns[f"{kind}_{volume}"] = (np.arange(len(table)) == volume).astype(float)
        if flags.any():
            found.notes.append(
                f"{flags.sum()} {kind.replace('_', '-')} volume(s) got a regressor each."
            )
    columns.update(zip(drift.columns, drift.to_numpy().T, strict=True))
    matrix = np.array(list(columns.values())).reshape(len(columns), len(table))
    found.columns = pd.DataFrame(matrix.T, columns=list(columns))
    found.notes = list(dict.fromkeys(found.notes))
    return found


def _one_drift(
    names: list[str], drift: pd.DataFrame, notes: list[str]
) -> tuple[list[str], pd.DataFrame]:
    """Keep the selected cosines or our own. They are one series, so the longer spans both."""
    cosines = [name for name in names if re.fullmatch(r"cosine_?\d+", name.casefold())]
    if not cosines or not drift.shape[1]:
        return names, drift
    # fMRIPrep leaves out the volumes before the steady state, which can cost it one cosine.
    if len(cosines) >= drift.shape[1] - 1:
        notes.append("the confounds' cosines model the drift, so no high-pass was added.")
        return names, drift.iloc[:, :0]
    notes.append(
        "the high-pass models the drift, so the confounds' cosines, which remove less, were "
        "left out."
    )
    return [name for name in names if name not in cosines], drift
