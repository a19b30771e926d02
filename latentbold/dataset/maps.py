"""Tables of participants' maps: ours, or one that a user gives to `infer`."""

import os
from functools import lru_cache
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError, listing, unknown
from latentbold.core.files import natural, participant_id, require, require_distinct_labels
from latentbold.dataset.names import space_in
from latentbold.geometry.spaces import is_mni
from latentbold.plan import Plan
from latentbold.tables.columns import column, find_column, place
from latentbold.tables.files import read_table

FILES = ["path", "variance", "mask"]
TEXT = ["participant_id", "contrast", *FILES, "space", "sweep_parameter"]
COLUMNS = [*TEXT, "dof", "sweep_value", "modulator_sd"]


class MapsTable:
    """A user's table of maps, checked, and less the participants whom the plan excludes."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.places, table = [path], read_maps(path)
        if table.empty:
            raise InputError(f"{path} lists no maps.")
        people = table["participant_id"].map(participant_id)
        excluded = set(map(participant_id, plan.data.exclude))
        if strangers := excluded - set(people):
            where = f"data.exclude and {path.name}"
            raise unknown("participant", min(strangers), people.unique(), where)
        self.table = table.assign(
            participant_id=table["participant_id"].groupby(people.to_numpy()).transform("first"),
            space=table["space"].astype(object).fillna(table["path"].map(space_in)),
        )[~people.isin(excluded)]
        _refuse_repeats(
            self.table, ["participant_id", "contrast", "sweep_parameter", "sweep_value"]
        )
        _refuse_repeats(self.table, ["path"])
        self.contrasts = list(self.table["contrast"].unique())
        require_distinct_labels(self.contrasts, f"{path.name}, column 'contrast'")
        self.participants = sorted(self.table["participant_id"].unique(), key=natural)
        if len(self.participants) < 3:
            raise InputError(
                f"Too few participants: {path.name} gives {len(self.participants)} "
                f"({listing(self.participants)}), and a group test needs at least 3."
            )
        self.has_variances = bool(self.table["variance"].notna().any())
        self.space = single_space(self.table) or plan.data.space

    def require_listable_from(self, out: Path) -> None:
        """Refuse maps whose paths from a folder could not be written in a table there."""
        for folder in {Path(path).parent for path in self.table["path"]}:
            try:
                os.path.relpath(folder, os.path.realpath(out)).encode()
            except UnicodeEncodeError:
                raise InputError(
                    f"The name of {folder} is not UTF-8, so a table cannot hold it. Rename it."
                ) from None

    def covariates(self) -> tuple[pd.DataFrame, dict[str, str]]:
        """Return the extra columns by participant, and why any of them cannot be a covariate."""
        groups = self.table.drop(columns=COLUMNS[1:]).groupby("participant_id")
        varying = groups.nunique() > 1
        unusable = {
            str(name): f"it differs between the rows of {listing(varying.index[differs])}"
            for name, differs in varying.items()
            if differs.any()
        }
        return groups.first(), unusable


def read_maps(path: Path, start: Path | None = None) -> pd.DataFrame:
    """Read a maps table, with absolute paths, all of `COLUMNS`, and any covariates after them.

    Its paths are relative to `start`, or else to its own folder.
    """
    return _parse(path, require(path).read_bytes(), os.path.realpath(start or path.parent))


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


@lru_cache(maxsize=4)
def _parse(path: Path, content: bytes, folder: str) -> pd.DataFrame:
    """Every group test asks for the table, so the same content is parsed only once."""
    table = read_table(path, TEXT)
    for name in ("participant_id", "contrast", "path"):
        if (missing := column(table, name).isna()).any():
            raise InputError(f"{place(table, missing.idxmax())}: no {name}. Fill it in.")
    table = table.rename(columns={find_column(table, name) or name: name for name in COLUMNS})
    table = table.reindex(columns=[*COLUMNS, *table.columns.drop(COLUMNS, errors="ignore")])
    for name in FILES:
        table[name] = [
            os.path.normpath(f"{folder}/{cell}" if cell[0] != "/" else cell) if cell else None
            for cell in (text.replace("\\", "/") for text in table[name].astype(object).fillna(""))
        ]
    return table


def _refuse_repeats(table: pd.DataFrame, key: list[str]) -> None:
    repeated = table.duplicated(key)
    if repeated.any():
        row = table.loc[repeated.idxmax()]
        what = f"the map {row['path']}" if key == ["path"] else f"the contrast '{row['contrast']}'"
        raise InputError(
            f"{place(table, repeated.idxmax())}: {what} is listed twice, here for "
            f"{row['participant_id']}. Each participant needs one map of their own for a contrast."
        )
