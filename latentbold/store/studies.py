"""A study, read from the visible files of its results folder, or put together from its inputs."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError
from latentbold.core.validation import validate
from latentbold.dataset.maps import read_maps, single_space
from latentbold.group.study import THIS, People, Study, distinctive
from latentbold.store import names
from latentbold.store.folder import DRAFT, Store
from latentbold.store.group import GroupMap
from latentbold.tables.files import read_result, read_table


class SavedStudy(Study):
    """Reads each table when it is first needed, since a replication's copy has only some."""

    def __init__(self, name: str, root: Path) -> None:
        self.name, self.root, self.unusable = name, root, {}

    @cached_property
    def maps(self) -> pd.DataFrame:
        given = self.root / names.INPUT_MAPS
        if not given.exists():
            return read_maps(self.file(names.FIRST_LEVEL_MAPS))
        return read_maps(given, self.root.parent if self.root.name == DRAFT else None)

    @cached_property
    def space(self) -> str | None:  # type: ignore[override]
        return single_space(self.maps)

    @cached_property
    def covariates(self) -> pd.DataFrame:
        return read_table(self.file(names.COVARIATES)).set_index("participant_id")

    @cached_property
    def people(self) -> People:  # type: ignore[override]
        return read_sample(self.file(names.SAMPLE))

    @cached_property
    def tests(self) -> list[GroupMap]:
        """The finished voxel-wise tests."""
        path = self.file(names.TESTS)
        rows = (row.dropna().to_dict() for _, row in read_result(path).iterrows())
        return [validate(GroupMap, row, str(path), self.root) for row in rows]

    def file(self, name: str) -> Path:
        """Return one of the folder's tables, which must be there."""
        if not (self.root / name).is_file():
            raise InputError(
                f"studies.{self.name}: {self.root} has no {name}. Give the results folder of a "
                "finished `latentbold ... group` or `latentbold infer`."
            )
        return self.root / name


class InputStudy(Study):
    """This study, as its inputs give it. `fingerprints` has those of a participant's own data."""

    def __init__(
        self,
        store: Store,
        space: str | None,
        maps: pd.DataFrame,
        participants: list[str],
        covariates: list[pd.DataFrame],
        fingerprints: Callable[[str], set[str]],
    ) -> None:
        self.name, self.space, self.maps = THIS, space, maps
        self._store, self.fingerprints = store, fingerprints
        index = pd.Index(participants, name="participant_id")
        joined = pd.concat(
            [pd.DataFrame(index=index), *(t.reindex(index) for t in covariates)], axis=1
        )
        twice = joined.columns.duplicated()
        reason = "participants.tsv and the behavioural results both have that name"
        self.covariates, self.unusable = (
            joined.loc[:, ~twice],
            dict.fromkeys(joined.columns[twice], reason),
        )

    @cached_property
    def people(self) -> People:  # type: ignore[override]
        """Labels say nothing, since every study has a sub-01, so people are told by their files."""
        self._store.recall_hashes()
        found = {who: self.fingerprints(who) for who in self.covariates.index}
        rows = self.maps[self.maps["sweep_parameter"].isna()].dropna(subset="path")
        for who, path in zip(rows["participant_id"], rows["path"], strict=True):
            found[who].add(self._store.hash(Path(path))[:16])
        return distinctive(found)


def read_sample(path: Path) -> People:
    """Read a `sample.tsv`."""
    table = read_table(path, ["fingerprints"])
    if not {"participant_id", "fingerprints"} <= set(table.columns):
        raise InputError(f"{path} is not the {names.SAMPLE} of a results folder.")
    marks = (
        set(cell.split()) if isinstance(cell, str) else set() for cell in table["fingerprints"]
    )
    return dict(zip(table["participant_id"], marks, strict=True))


def tested_in(test: GroupMap) -> list[str] | None:
    """List a finished test's participants, unless its design was left behind."""
    return list(read_table(test.design)["participant_id"]) if test.design.is_file() else None
