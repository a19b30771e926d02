"""Tables of participants' maps: ours, or one that a user gives to `infer`."""

import os
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError, listing, unknown
from latentbold.core.files import label, participant_id, require
from latentbold.dataset.names import parse_entities
from latentbold.geometry.spaces import is_mni
from latentbold.tables.columns import column, find_column, place
from latentbold.tables.files import read_table

FILES = ["path", "variance", "mask"]
TEXT = ["participant_id", "contrast", *FILES, "space", "sweep_parameter"]
COLUMNS = [*TEXT, "dof", "sweep_value", "modulator_sd"]
FIRST_LEVEL_TABLE = "contrast_maps.tsv"
INFER_TABLE = "input_maps.tsv"


def study_maps(path: Path, exclude: Collection[str] | None = None) -> pd.DataFrame:
    """Read our maps table or, given `exclude`, a user's. Every test asks, so it is parsed once."""
    return _parsed(path, require(path).read_bytes(), None if exclude is None else tuple(exclude))


def single_space(table: pd.DataFrame) -> str | None:
    """The space that the maps name, if any. Those that name none are taken to be in MNI."""
    named = table["space"].dropna().unique()
    if len(named) == 0:
        return None
    if len(named) > 1 or (table["space"].isna().any() and not is_mni(named[0])):
        groups = table.groupby(table["space"].fillna("none named"))["participant_id"].unique()
        described = "; ".join(f"{space}: {listing(who, 6)}" for space, who in groups.items())
        raise InputError(f"The maps are in different spaces ({described}). Bring them into one.")
    return str(named[0])


def files(rows: pd.DataFrame, name: str) -> list[Path | None]:
    """One of a table's columns of files."""
    return [Path(cell) if isinstance(cell, str) else None for cell in rows[name]]


@lru_cache(maxsize=4)
def _parsed(path: Path, content: bytes, exclude: tuple[str, ...] | None) -> pd.DataFrame:
    return _read(path) if exclude is None else _read_users(path, exclude)


def _read(path: Path) -> pd.DataFrame:
    """Read a maps table, with absolute paths, all of `COLUMNS`, and any covariates after them."""
    table = read_table(path, TEXT)
    for name in ("participant_id", "contrast", "path"):
        if (missing := column(table, name).isna()).any():
            raise InputError(f"{place(table, missing.idxmax())}: no {name}. Fill it in.")
    table = table.rename(columns={find_column(table, name) or name: name for name in COLUMNS})
    table = table.reindex(columns=[*COLUMNS, *table.columns.drop(COLUMNS, errors="ignore")])
    folder = os.path.realpath(path.parent)
    for name in FILES:
        table[name] = [
            os.path.normpath(f"{folder}/{cell}" if cell[0] != "/" else cell) if cell else None
            for cell in (text.replace("\\", "/") for text in table[name].astype(object).fillna(""))
        ]
    return table


def _read_users(path: Path, exclude: Collection[str]) -> pd.DataFrame:
    """Read and check a user's maps table, less the participants whom the plan excludes."""
    table = _read(path)
    if table.empty:
        raise InputError(f"{path} lists no maps.")
    people = table["participant_id"].map(participant_id)
    table["participant_id"] = table["participant_id"].groupby(people.to_numpy()).transform("first")
    for name in sorted(set(map(participant_id, exclude)) - set(people)):
        raise unknown("participant", name, people.unique(), f"data.exclude and {path.name}")
    table = table[~people.isin(list(map(participant_id, exclude)))]
    table = table.assign(space=table["space"].astype(object).fillna(table["path"].map(_space_in)))
    _refuse_repeats(table, ["participant_id", "contrast", "sweep_parameter", "sweep_value"])
    _refuse_repeats(table, ["path"])
    seen: dict[str, str] = {}
    for name in table["contrast"].unique():
        if (other := seen.setdefault(label(name).casefold(), name)) != name:
            raise InputError(
                f"{path.name}: the contrasts '{other}' and '{name}' would share file names, which "
                "keep only letters and digits. Spell one contrast one way, or rename one of them."
            )
    if (count := table["participant_id"].nunique()) < 3:
        raise InputError(
            f"Too few participants: {path.name} gives {count} "
            f"({listing(table['participant_id'].unique())}), and a group test needs at least 3."
        )
    return table


def _space_in(path: str) -> str | None:
    return parse_entities(Path(path).name.partition(".")[0]).get("space")


def _refuse_repeats(table: pd.DataFrame, key: list[str]) -> None:
    repeated = table.duplicated(key)
    if repeated.any():
        row = table.loc[repeated.idxmax()]
        what = f"the map {row['path']}" if key == ["path"] else f"the contrast '{row['contrast']}'"
        raise InputError(
            f"{place(table, repeated.idxmax())}: {what} is listed twice, here for "
            f"{row['participant_id']}. Each participant needs one map of their own for a contrast."
        )
