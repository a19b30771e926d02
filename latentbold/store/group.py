"""The products of the group level."""

from pathlib import Path
from typing import Any

from latentbold.store.products import OutFile, Product

PLAIN = "plain"  # a test's `sample` where it takes everyone's maps as they are


class RegionMask(Product):
    """A region's mask on the data's grid, and its size counting voxels beyond the grid."""

    KIND = "region"
    path: OutFile
    size: int


class Groundwork(Product):
    """The group level has passed its checks, and its regions are drawn."""

    regions: dict[str, RegionMask] = {}


class SavedSample(Product):
    """The tables from which this study's maps, covariates and participants are read.

    `scans` has those of each participant's fingerprints that no change of the plan alters.
    """

    space: str | None
    tables: list[OutFile]
    scans: dict[str, list[str]]


class GroupMap(Product):
    """One voxel-wise test of one contrast: a row of `group_tests.tsv`."""

    KIND = "group test"
    test: str
    contrast: str
    effect: str
    meaning: str
    n: int
    dof: int
    statistic: str
    tail: str
    correction: str
    status: str
    n_significant: int
    covariates: str | None = None
    sample: str
    space: str | None = None
    search: str | None = None
    n_searched: int
    n_partial: int = 0
    weights: str | None = None
    threshold: float | None = None
    permutations: int | None = None
    rearranged: str | None = None
    smoothness: str | None = None
    resels: float | None = None
    effect_map: OutFile | None = None
    t_map: OutFile
    z_map: OutFile
    p_map: OutFile
    thresholded_map: OutFile
    mask: OutFile
    count_map: OutFile | None = None
    cluster_labels: OutFile
    cluster_table: OutFile
    design: OutFile

    @property
    def is_plain_mean(self) -> bool:
        """Whether it is the t test of everyone's mean, with nothing else in its design."""
        return self.statistic == "t" and self.sample == PLAIN and self.covariates is None


class GroupIndex(Product):
    """All of the plan's voxel-wise tests, and their table."""

    tests: list[GroupMap]
    group_tests: OutFile

    @property
    def group_maps(self) -> list[Path]:
        """Each test's map of t or F."""
        return [test.t_map for test in self.tests]


class ConjunctionMap(Product):
    """A conjunction's rows of `conjunctions.tsv` and `overlap.tsv`, and its labelled clusters."""

    KIND = "conjunction"
    row: dict[str, Any]
    overlaps: list[dict[str, Any]]
    clusters: OutFile


class Conjunctions(Product):
    """The plan's conjunctions, by name."""

    maps: dict[str, ConjunctionMap] = {}


class SelectionMaps(Product):
    """A model selection's maps, by GLM and then by statistic, and any means over its `mask`."""

    KIND = "model selection"
    maps: dict[str, dict[str, OutFile]]
    mask: OutFile
    voxel_means: dict[str, float]


class Circularity(Product):
    """The contrasts whose mean may not be tested in a region, each with that region."""

    KIND = "circularity"
    means: list[tuple[str, str]] = []


class TableRows(Product):
    """Rows that took work to find, and that go into a table with others."""

    rows: list[dict[str, Any]]


class RegionTables(Product):
    """The tables of regional values and tests, and this study's values by their key's name."""

    roi_values: OutFile | None = None
    roi_tests: OutFile | None = None
    values: dict[str, TableRows] = {}


class Verdicts(Product):
    """The table of hypotheses."""

    KIND = "hypotheses"
    hypotheses: OutFile
