"""Run the plan's voxel-wise tests, and write their maps and tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from latentbold.dataset import MapsTable
from latentbold.geometry.maps import read_volume
from latentbold.geometry.spaces import is_native
from latentbold.group.circularity import Selection
from latentbold.group.covariates import correlations
from latentbold.group.model import GroupModel, VoxelTest, build_model, sweeps_of
from latentbold.group.study import THIS, Study, Sweep
from latentbold.plan import Plan
from latentbold.stages.sample import Imaging, studies_of
from latentbold.store import names
from latentbold.store.group import (
    PLAIN,
    Conjunctions,
    Groundwork,
    GroupIndex,
    GroupMap,
    SavedSample,
    TableRows,
)
from latentbold.store.group_files import write_result
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.selections import source_of
from latentbold.tables.files import read_table


class Tested(NamedTuple):
    """One of the plan's tests, and one contrast or difference that it takes."""

    name: str
    contrast: str

    def __str__(self) -> str:
        return f"{self.name}: {self.contrast}"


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
    source = source_of(analysis.store, sample, model.contrast, model.effect, model.maps)
    key = GroupMap.key(f"{tested.name!r} of {tested.contrast!r}")
    return analysis.store.make(key, _write_test, test, start, sample.space, source)


def finish(
    analysis: Imaging,
    sample: SavedSample,
    groundwork: Groundwork,
    tests: list[GroupMap] | None,
    conjunctions: Conjunctions | None,
) -> GroupIndex:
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
    return GroupIndex(tests=every, group_tests=written.files[names.TESTS])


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


def _write_test(
    work: Work, voxel_test: VoxelTest, start: str, space: str | None, source: Selection
) -> GroupMap:
    from latentbold.group.voxelwise import run_test

    model, test = voxel_test.model, voxel_test.model.test
    result, notes = run_test(voxel_test, work.threads)
    work.notes(notes)
    files = write_result(work, result, start, result.details["correction"], test.atlas, source)
    matrix = model.design.matrix.reset_index(names="participant_id", allow_duplicates=True)
    features = [name for name in ("where", "studies", "paired") if getattr(test, name)]
    if model.variance_groups is not None:
        features.append("variance_by")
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
    from latentbold.group.voxelwise import run_test, surviving

    found = surviving(read_table(table), read_volume(labels)[0], run_test(test, work.threads)[0])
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
