"""A study as the group stage sees it: its maps, its covariates, and who took part."""

import os
from collections import Counter
from functools import cached_property
from pathlib import Path

import pandas as pd
import xxhash

from latentbold.core.errors import InputError, for_each, unknown
from latentbold.core.files import natural, require
from latentbold.geometry.base import Geometry, require_one_geometry
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import read_geometry
from latentbold.geometry.volumes import Grid
from latentbold.stages.analysis import Analysis
from latentbold.stages.group import covariates, maps
from latentbold.tables.files import read_table

SAMPLE = "sample.tsv"
COVARIATES = "covariates.tsv"
TESTS = "group_tests.tsv"
CONJUNCTIONS = "conjunctions.tsv"
NATIVE_SPACES = (
    "T1w",
    "T2w",
    "anat",
    "func",
    "boldref",
    "sbref",
    "individual",
    "native",
    "scanner",
)

Sweep = tuple[str, float]
People = dict[str, set[str]]


class Study:
    """Another study, read from the visible files of its results folder."""

    def __init__(self, name: str, root: Path) -> None:
        self.name, self.root = name, root
        self.unusable: dict[str, str] = {}

    @cached_property
    def maps(self) -> pd.DataFrame:
        """The maps table."""
        own = self.root / maps.INFER_TABLE
        return maps.study_maps(own if own.exists() else self._file(maps.FIRST_LEVEL_TABLE))

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """One row a participant, indexed by label."""
        return read_table(self._file(COVARIATES)).set_index("participant_id")

    @cached_property
    def people(self) -> People:
        """Each participant's fingerprints. Two who share one are the same person."""
        return read_sample(self._file(SAMPLE))

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The index of finished group tests."""
        return read_table(self._file(TESTS), ["test", "effect", "space"])

    @property
    def contrasts(self) -> list[str]:
        """The contrasts that have maps."""
        return list(self.maps["contrast"].unique())

    def rows(self, contrast: str, sweep: Sweep | None = None) -> pd.DataFrame:
        """One contrast's maps, indexed by participant in the order of their labels."""
        rows = self.maps[self.maps["contrast"] == contrast]
        if rows.empty:
            raise unknown("contrast", contrast, self.contrasts, f"The study '{self.name}'")
        chosen = rows["sweep_parameter"].isna()
        if sweep in self.sweeps(contrast):
            chosen = (rows["sweep_parameter"] == sweep[0]) & (rows["sweep_value"] == sweep[1])
        rows = rows[chosen].set_index("participant_id")
        return rows.loc[sorted(rows.index, key=lambda name: (natural(name), name))]

    def sweeps(self, contrast: str) -> list[Sweep]:
        """The other parameter values at which a contrast was estimated."""
        rows = self._swept[self._swept["contrast"] == contrast]
        return sorted(zip(rows["sweep_parameter"], rows["sweep_value"], strict=True))

    @cached_property
    def _swept(self) -> pd.DataFrame:
        return self.maps[["contrast", "sweep_parameter", "sweep_value"]].dropna().drop_duplicates()

    def _file(self, name: str) -> Path:
        if not (self.root / name).is_file():
            raise InputError(
                f"studies.{self.name}: {self.root} has no {name}. Give the results folder of a "
                "finished `latentbold ... group` or `latentbold infer`."
            )
        return self.root / name


class ThisStudy(Study):
    """The study in hand. With `planned` participants, it stands for maps still to come."""

    def __init__(self, analysis: Analysis, planned: list[str] | None = None) -> None:
        super().__init__("this", analysis.results.root)
        self.analysis, self.plan, self.results = analysis, analysis.plan, analysis.results
        self.planned = None if analysis.maps else planned
        self.others = {name: Study(name, root) for name, root in self.plan.studies.items()}

    @cached_property
    def maps(self) -> pd.DataFrame:
        """The user's table, the first level's, or the rows that the first level will write."""
        if self.analysis.maps:
            return maps.study_maps(self.analysis.maps, self.plan.data.exclude)
        if self.planned is None:
            return maps.study_maps(self.root / maps.FIRST_LEVEL_TABLE)
        rows = [(who, name) for who in self.planned for name in self.plan.t_contrasts]
        table = pd.DataFrame(rows, columns=["participant_id", "contrast"])
        return table.reindex(columns=maps.COLUMNS).assign(space=self.space)

    @cached_property
    def participants(self) -> list[str]:
        """Everyone who has a map."""
        found = self.planned or sorted(self.maps["participant_id"].unique(), key=natural)
        return found or self.analysis.dataset.participants  # a plan may have no t contrast

    @cached_property
    def space(self) -> str | None:
        """The space that the images name."""
        if self.analysis.maps:
            return maps.single_space(self.maps) or self.plan.data.space
        return self.analysis.dataset.space

    @property
    def is_native(self) -> bool:
        """Whether each participant's images are in a space of their own."""
        return self.space in NATIVE_SPACES

    @cached_property
    def grid(self) -> Geometry:
        """The grid of the maps, from one header."""
        first = (
            self.maps["path"].iloc[0] if self.analysis.maps else self._bold(self.participants[0])[0]
        )
        return read_geometry(first)

    def require_grid_of(self, image: Path | str) -> None:
        """Refuse another study's image that is on a different grid."""
        require_one_geometry(
            {"this study's": self.grid, str(image): Grid.of(open_image(Path(image)))}
        )

    def require_one_grid(self) -> None:
        """Compare every map's header, or that of one run of each participant."""
        if self.planned is not None:
            _compare_grids([(who, self._bold(who)[0]) for who in self.planned])
            return
        named = self.maps.melt("participant_id", maps.FILES).dropna().drop_duplicates("value")
        images = list(zip(named["participant_id"], map(Path, named["value"]), strict=True))
        for_each(require, (path for _, path in images if not path.is_file()))
        with self.results.step("grids", images=images) as step:
            if not step.current:
                _compare_grids(images)

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """The maps table's covariates, or participants.tsv with the behavioural results."""
        tables = []
        if self.analysis.maps:
            table, self.unusable = covariates.from_maps(self.maps)
            tables.append(table)
        elif (self.analysis.dataset.root / "participants.tsv").exists():
            tables.append(self.analysis.dataset.participant_table.set_index("participant_id"))
        if self.plan.behavior and not self.analysis.maps:
            tables += covariates.from_behavior(self.root)
        index = pd.Index(self.participants, name="participant_id")
        joined = pd.concat([pd.DataFrame(index=index), *(t.reindex(index) for t in tables)], axis=1)
        for name in joined.columns[joined.columns.duplicated()]:
            self.unusable[name] = "participants.tsv and the behavioural results both have that name"
        return joined.loc[:, ~joined.columns.duplicated()]

    @cached_property
    def people(self) -> People:
        """Fingerprints of the maps, the BOLD files, and events that record responses.

        Labels say nothing, since every study has a sub-01. Neither does a file that several
        participants have, such as a fixed schedule of events.
        """
        found: People = {who: set() for who in self.participants}
        if self.planned is None:
            self.results.records()  # they remember the hashes of large maps
            rows = self.maps[self.maps["sweep_parameter"].isna()]
            for who, path in zip(rows["participant_id"], rows["path"], strict=True):
                found[who].add(self.results.hashes(Path(path))[:16])
        for who in [] if self.analysis.maps else self.participants:
            found[who].update(map(_fingerprint, self._bold(who)))
            for path in self.analysis.dataset.event_files(who):
                if b"response_time" in path.read_bytes()[:4096].lower():
                    found[who].add(self.results.hashes(path)[:16])
        owners = Counter(mark for marks in found.values() for mark in marks)
        return {who: {mark for mark in marks if owners[mark] == 1} for who, marks in found.items()}

    def named(self, name: str | None) -> Study:
        """One of the plan's other studies, or for None this one."""
        return self if name is None else self.others[name]

    def _bold(self, participant: str) -> list[Path]:
        return [run.bold for run in self.analysis.dataset.runs(participant)]


def read_sample(path: Path) -> People:
    """Read a `sample.tsv`."""
    table = read_table(path, ["fingerprints"])
    if not {"participant_id", "fingerprints"} <= set(table.columns):
        raise InputError(f"{path} is not the {SAMPLE} of a results folder.")
    marks = (
        set(cell.split()) if isinstance(cell, str) else set() for cell in table["fingerprints"]
    )
    return dict(zip(table["participant_id"], marks, strict=True))


def same_people(first: People, second: People) -> list[tuple[str, str]]:
    """Pair the labels of those who are in both samples."""
    owner = {mark: who for who, marks in second.items() for mark in marks}
    found = ((who, owner[mark]) for who, marks in first.items() for mark in marks & owner.keys())
    return sorted(set(found))


def _compare_grids(images: list[tuple[str, Path]]) -> None:
    grids = for_each(lambda entry: Grid.of(open_image(entry[1])), images)
    require_one_geometry(
        {f"{who} ({path})": g for (who, path), g in zip(images, grids, strict=True)}
    )


def _fingerprint(path: Path) -> str:
    """Hash scattered stretches of a BOLD file, which is enough to tell it from another."""
    size, digest = path.stat().st_size, xxhash.xxh3_64()
    with path.open("rb") as stream:
        for part in range(1, 17):  # irrational steps never keep time with the volumes
            digest.update(os.pread(stream.fileno(), 4096, int(size * (part * 2**0.5 % 1))))
    return digest.hexdigest()
