"""A study, read from the visible files of its results folder."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError
from latentbold.core.validation import validate
from latentbold.dataset.maps import read_maps, single_space
from latentbold.group.circularity import Selection
from latentbold.group.study import People, Study
from latentbold.roi.settings import Roi
from latentbold.stats.group_design import INTERCEPT
from latentbold.store import names
from latentbold.store.group import GroupMap
from latentbold.tables.files import read_result, read_table


class SavedStudy(Study):
    """Reads each table when it is first needed, since a replication's copy has only some."""

    def __init__(self, name: str, root: Path) -> None:
        self.name, self.root, self.unusable = name, root, {}

    @cached_property
    def maps(self) -> pd.DataFrame:
        given = self.root / names.INPUT_MAPS
        return read_maps(given if given.exists() else self.file(names.FIRST_LEVEL_MAPS))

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


def selection_of(roi: Roi) -> Selection | None:
    """Find what selected an ROI: as the plan says, or as the results folder that holds it shows."""
    if given := roi.selected_by:
        return Selection(given.contrast, given.effect, read_sample(given.sample))
    if roi.image is None or not (roi.image.parent.parent / names.TESTS).is_file():
        return None
    study = SavedStudy(roi.image.name, roi.image.parent.parent)
    for test in study.tests:
        if roi.image in dict(test).values():
            people = {who: study.people.get(who, set()) for who in tested_in(test) or study.people}
            return Selection(test.contrast, test.effect, people)
    if (study.root / names.CONJUNCTIONS).is_file():
        joint = read_table(study.root / names.CONJUNCTIONS)
        own = joint[(joint == roi.image.relative_to(study.root).as_posix()).any(axis=1)]
        if len(own):
            return Selection(str(own["of"].iloc[0]), INTERCEPT, study.people)
    return None
