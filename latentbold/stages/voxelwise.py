"""Run the plan's voxel-wise tests, and write their maps and tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from latentbold.core.errors import Note, blame
from latentbold.dataset import MapsTable
from latentbold.geometry.maps import read_volume, values_at
from latentbold.geometry.spaces import is_native
from latentbold.group.covariates import correlations
from latentbold.group.model import GroupModel, build_model, sweeps_of
from latentbold.group.settings import Atlas
from latentbold.group.study import THIS, Study, Sweep
from latentbold.plan import Plan
from latentbold.stages.sample import Imaging, studies_of
from latentbold.store import names
from latentbold.store.group import (
    PLAIN,
    Conjunctions,
    Groundwork,
    GroupMap,
    GroupMaps,
    SavedSample,
    TableRows,
)
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.tables.columns import column, numbers
from latentbold.tables.files import read_table

if TYPE_CHECKING:
    from latentbold.group.inference import GroupResult

_COLUMNS = {  # for each of a result's values, the column that lists its file
    "effect": "effect_map",
    "t": "t_map",
    "F": "t_map",
    "z": "z_map",
    "p": "p_map",
    "pcorr": "p_map",
    "thresholded": "thresholded_map",
    "clusters": "cluster_labels",
}


class Tested(NamedTuple):
    """One of the plan's tests, and one contrast or difference that it takes."""

    name: str
    contrast: str

    def __str__(self) -> str:
        return f"{self.name}: {self.contrast}"


@dataclass(frozen=True)
class VoxelTest:
    """A model, and the image of any small volume to search, with its radius if it is a sphere."""

    model: GroupModel
    seed: int
    region: Path | None = None
    radius: float | None = None

    def run(self, threads: int) -> "tuple[GroupResult, list[Note]]":
        """Read the maps, and test them."""
        from latentbold.group.voxelwise import run_test

        with blame(self.model.title):
            return run_test(self.model, self.region, self.radius, self.seed, threads)


def tests_of(analysis: Imaging) -> list[Tested]:
    """List each of the plan's tests with each contrast that it takes."""
    source, tests = analysis.source, analysis.plan.group_tests
    if is_native(source.space):
        return []
    available = source.contrasts if isinstance(source, MapsTable) else analysis.plan.t_contrasts
    return [Tested(name, each) for name, test in tests.items() for each in test.tested(available)]


def independent_tests(analysis: Imaging) -> list[Tested]:
    """List the tests that do not wait for a conjunction."""
    tests, conjunctions = analysis.plan.group_tests, analysis.plan.conjunction
    return [each for each in tests_of(analysis) if tests[each.name].mask not in conjunctions]


def model_of(
    plan: Plan, studies: dict[str, Study], name: str, contrast: str, sweep: Sweep | None = None
) -> GroupModel:
    """Build the model of one of the plan's tests."""
    test = plan.group_tests[name]
    return build_model(name, test, contrast, [studies[key] for key in (THIS, *test.studies)], sweep)


def run(
    analysis: Imaging,
    tested: Tested,
    sample: SavedSample,
    groundwork: Groundwork,
    conjunctions: Conjunctions | None = None,
) -> GroupMap:
    """Bring one test's maps and tables up to date."""
    model = model_of(analysis.plan, studies_of(analysis, sample), *tested)
    start = names.tested_stem(analysis.plan, sample.space, model.name, model.contrasts)
    test = _voxel_test(analysis.plan, model, groundwork, conjunctions)
    key = GroupMap.key(f"{tested.name!r} of {tested.contrast!r}")
    return analysis.store.make(key, _write_test, test, start, sample.space)


def finish(
    analysis: Imaging,
    sample: SavedSample,
    groundwork: Groundwork,
    tests: list[GroupMap] | None,
    conjunctions: Conjunctions | None,
) -> GroupMaps:
    """Run the tests within conjunctions and at each value of a sweep, and list all tests."""
    plan, store, studies = analysis.plan, analysis.store, studies_of(analysis, sample)
    done = {Tested(test.test, test.contrast): test for test in tests or []}
    every = [
        done.get(each) or run(analysis, each, sample, groundwork, conjunctions)
        for each in tests_of(analysis)
    ]
    swept: list[dict[str, Any]] = []
    for test in (test for test in every if test.n_significant):
        rows = []
        for sweep in sweeps_of(studies[THIS], plan.group_tests[test.test], test.contrast):
            model = model_of(plan, studies, test.test, test.contrast, sweep)
            again = _voxel_test(plan, model, groundwork, conjunctions)
            key = TableRows.key(f"sweep of {test.test!r} of {test.contrast!r} at {sweep}")
            rows += store.make(
                key, _surviving, again, sweep, test.cluster_table, test.cluster_labels
            ).rows
        failed = {row["cluster"] for row in rows if not row["n_surviving"]}
        rows.sort(key=lambda row: row["cluster"])
        swept += [row | {"holds_throughout": row["cluster"] not in failed} for row in rows]
    index = pd.DataFrame([t.saved(store.root) for t in every], columns=list(GroupMap.model_fields))
    optional = {
        "covariate_correlations.tsv": list(_correlations(plan, studies, every)),
        "sweep_clusters.tsv": swept,
    }
    tables = {names.TESTS: index} | {n: pd.DataFrame(rows) for n, rows in optional.items() if rows}
    written = store.make(Tables.key(names.TESTS), Work.tables, tables)
    return GroupMaps(tests=every, group_tests=written.files[names.TESTS])


def write_result(
    work: Work, result: "GroupResult", start: str, correction: str, atlas: Atlas | None
) -> dict[str, Path]:
    """Write a result's images and cluster tables. Return them by their columns in an index."""
    statistic = "F" if "F" in result.values else "t"
    mask = work.image(f"{start}_mask.nii.gz", result.geometry.mask_image(result.mask))
    first = ["x", "y", "z", "peak_t", "n_voxels", "p_corrected"]
    clusters = result.clusters[[*first, *result.clusters.columns.drop(first)]]
    clusters = clusters.assign(correction="uncorrected" if correction == "none" else correction)
    tables = {}
    for name, table in (("clusters", clusters), ("peaks", result.peaks)):
        table = table.rename(columns={"peak_t": f"peak_{statistic}", "t": statistic})
        if atlas:
            named, labels = (
                atlas_names(atlas),
                values_at(atlas.image, table[["x", "y", "z"]].to_numpy()),
            )
            table["region"] = [named.get(n, str(n)) if n else None for n in map(round, labels)]
        tables[name] = work.table(f"{start}_{name}.tsv", table)
    special = {
        "thresholded": names.statmap(start, f"{statistic}_desc-thresholded"),
        "clusters": f"{start}_desc-clusters_dseg.nii.gz",
    }
    images = {
        _COLUMNS[name]: work.image(
            special.get(name, names.statmap(start, name)), result.image(name)
        )
        for name in result.values
        if not (name == "p" and "pcorr" in result.values)
    }
    return {"mask": mask, "cluster_table": tables["clusters"], **images}


def atlas_names(atlas: Atlas) -> dict[int, str]:
    """Read the name of each of an atlas's labels."""
    if atlas.names is None:
        return {}
    table = read_table(atlas.names)
    named = zip(numbers(table, "index"), column(table, "name"), strict=True)
    return {int(number): str(name) for number, name in named if number > 0}


def _voxel_test(
    plan: Plan, model: GroupModel, groundwork: Groundwork, conjunctions: Conjunctions | None
) -> VoxelTest:
    name = model.test.mask
    if name is None:
        return VoxelTest(model, plan.seed)
    if conjunctions and name in conjunctions.maps:
        return VoxelTest(model, plan.seed, conjunctions.maps[name].clusters)
    radius = plan.roi[name].radius if len(plan.roi[name].spheres) == 1 else None
    return VoxelTest(model, plan.seed, groundwork.regions[name].path, radius)


def _write_test(work: Work, voxel_test: VoxelTest, start: str, space: str | None) -> GroupMap:
    model, test = voxel_test.model, voxel_test.model.test
    result, notes = voxel_test.run(work.threads)
    work.notes(notes)
    files = write_result(work, result, start, result.details["correction"], test.atlas)
    matrix = model.design.matrix.reset_index(names="participant_id", allow_duplicates=True)
    features = [name for name in ("where", "studies", "paired") if getattr(test, name)]
    if model.variance_groups is not None:
        features.append("variance_by")
    if result.counts is not None:
        everywhere = np.ones(result.counts.shape, bool)
        image = result.geometry.image(result.counts[everywhere], everywhere)
        files["count_map"] = work.image(names.statmap(start, "n"), image)
    return GroupMap(
        test=model.name,
        contrast=model.contrast,
        effect=model.effect,
        meaning=model.design.meaning,
        n=len(model.participants),
        statistic="F" if model.design.is_f else "t",
        tail=test.tail,
        status="tested" if result.details["n_searched"] else "not testable",
        n_significant=int(result.clusters["significant"].sum()),
        covariates=", ".join(test.covariates or test.design) or None,
        sample=", ".join(features) or PLAIN,
        weights="mixed effects" if model.maps[0].variances else None,
        space=space,
        search=test.mask,
        design=work.table(f"{start}_matrix.tsv", matrix),
        **result.details | files,
    )


def _surviving(work: Work, test: VoxelTest, sweep: Sweep, table: Path, labels: Path) -> TableRows:
    from latentbold.group.voxelwise import surviving

    found = surviving(read_table(table), read_volume(labels)[0], test.run(work.threads)[0])
    found = found.assign(parameter=sweep[0], parameter_value=sweep[1])
    keys = {"test": test.model.name, "contrast": test.model.contrast}
    return TableRows(rows=[keys | row for row in found.to_dict("records")])


def _correlations(
    plan: Plan, studies: dict[str, Study], tests: list[GroupMap]
) -> Iterator[dict[str, Any]]:
    """How each tested covariate correlates with fitted parameters and the modulator's spread."""
    for test in tests:
        if test.statistic == "t" and test.effect in plan.group_tests[test.test].covariates:
            model = model_of(plan, studies, test.test, test.contrast)
            spread = model.gather(lambda study, contrast: study.rows(contrast))[0]["modulator_sd"]
            table = model.covariates.assign(modulator_sd=spread)
            fitted = [name for name in table.columns if name.rpartition(".")[0] in plan.behavior]
            for row in correlations(table, test.effect, [*fitted, "modulator_sd"]):
                yield {"test": test.test, "contrast": test.contrast, **row}
