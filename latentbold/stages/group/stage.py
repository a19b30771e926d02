"""The group stage: check first, then each voxel-wise test, then all that builds on them."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError, blame, for_each
from latentbold.geometry.images import open_image
from latentbold.stages.analysis import Analysis
from latentbold.stages.group import (
    conjunction,
    covariates,
    hypotheses,
    maps,
    model_selection,
    roi,
    rules,
    sweeps,
    voxelwise,
)
from latentbold.stages.group.model import build_model, units
from latentbold.stages.group.roi_masks import atlas_names, saved_region
from latentbold.stages.group.study import CONJUNCTIONS, COVARIATES, SAMPLE, TESTS, ThisStudy

Row = dict[str, Any]


def check(analysis: Analysis, participants: list[str]) -> None:
    """Refuse all that can be refused before any first-level fit or permutation."""
    this, plan = ThisStudy(analysis, participants), analysis.plan
    if analysis.maps and plan.model_selection:
        raise InputError("model_selection needs first-level evidence, which `infer` does not have.")
    if this.is_native:
        if analysis.maps or plan.group or plan.roi or plan.conjunction or plan.model_selection:
            raise InputError(
                f"The images are in the space '{this.space}', which is each participant's own, so "
                "neither MNI coordinates nor voxels correspond between them. Group tests and ROIs "
                "need images in a standard space."
            )
        return
    plan.check_references(this.contrasts)
    this.require_one_grid()
    checks: list[Callable[[], object]] = [
        *(partial(saved_region, this, name) for name in plan.roi),
        *(partial(_check_test, this, name, subject) for name, subject in units(this)),
        *(partial(conjunction.check, this, name) for name in plan.conjunction),
        *(partial(hypotheses.check, this, hypothesis) for hypothesis in plan.hypothesis),
    ]
    for_each(lambda one: one(), checks)


def tests(analysis: Analysis) -> list[str]:
    """Name the tests that depend on nothing but the maps."""
    return list(_independent(ThisStudy(analysis)))


def run_test(analysis: Analysis, unit: str, threads: int) -> None:
    """Bring one of `tests` up to date."""
    this = ThisStudy(analysis)
    voxelwise.run(this, build_model(this, *_independent(this)[unit]), threads)


def finish(analysis: Analysis, threads: int) -> None:
    """Conjunctions and the tests within them, model selection, regions, hypotheses and sweeps."""
    this, plan = ThisStudy(analysis), analysis.plan
    _save_sample(this)
    done: dict[tuple[str, str], Row] = {}
    for unit in _independent(this).values():
        record = this.results.record(voxelwise.key(*unit))
        done[unit] = (
            record.facts if record else voxelwise.run(this, build_model(this, *unit), threads)
        )
    finished = pd.DataFrame(list(done.values()), columns=voxelwise.INDEX_COLUMNS)
    joint = [conjunction.run(this, name, finished, threads) for name in plan.conjunction]
    index = [
        done.get(u) or voxelwise.run(this, build_model(this, *u), threads) for u in units(this)
    ]
    _write(this, TESTS, index, voxelwise.INDEX_COLUMNS)
    _write(
        this,
        CONJUNCTIONS,
        [{k: v for k, v in row.items() if k != "overlap"} for row in joint],
    )
    _write(this, "overlap.tsv", [row for facts in joint for row in facts["overlap"]])
    _write(this, "covariate_correlations.tsv", _correlations(this))
    selected = (model_selection.run(this, name, threads) for name in plan.model_selection)
    _write(this, "model_selection.tsv", [row for rows in selected for row in rows])
    if plan.roi:
        values = roi.RegionValues(this, threads)
        roi.write_tables(values)
        sweeps.write_regions(values)
        if plan.hypothesis:
            hypotheses.write_tables(values)
            sweeps.write_hypotheses(values)
    swept = (sweeps.cluster_rows(this, test, threads) for test in index)
    _write(this, "sweep_clusters.tsv", [row for rows in swept for row in rows])


def _independent(this: ThisStudy) -> dict[str, tuple[str, str]]:
    tests, masks = this.plan.group_tests, this.plan.conjunction
    return {
        f"{n}: {subject}": (n, subject) for n, subject in units(this) if tests[n].mask not in masks
    }


def _check_test(this: ThisStudy, name: str, subject: str) -> None:
    model = build_model(this, name, subject)
    test = model.test
    with blame(f"group.{name}, {subject}"):
        rules.require_prior_by(this, model)
        voxelwise.variance_groups(model)
        for study in model.studies[1:]:
            this.require_grid_of(study.rows(model.contrasts[0])["path"].iloc[0])
        if test.atlas:
            open_image(test.atlas.image)
            atlas_names(this, test.atlas)
        if test.mask:
            joint = test.mask in this.plan.conjunction
            chosen = (
                conjunction.selections(this, test.mask)
                if joint
                else [rules.selection_of(this, test.mask)]
            )
            for selection in chosen:
                rules.refuse_circular(test.mask, rules.circular_effect(selection, model))


def _write(this: ThisStudy, name: str, rows: list[Row], columns: list[str] | None = None) -> None:
    """Write a table that is already worked out; one without rows or fixed columns is left out."""
    if rows or columns:
        with this.results.step(name, rows=rows, columns=columns) as step:
            if not step.current:
                step.table(name, pd.DataFrame(rows, columns=columns))


def _save_sample(this: ThisStudy) -> None:
    """Save what a later study needs in order to build on this one."""
    marks = [" ".join(sorted(marks)) or None for marks in this.people.values()]
    tables = {SAMPLE: pd.DataFrame({"participant_id": list(this.people), "fingerprints": marks})}
    usable = this.covariates.drop(columns=list(this.unusable))
    tables[COVARIATES] = usable.reset_index()
    if this.analysis.maps:
        relative = partial(os.path.relpath, start=os.path.realpath(this.root))
        paths = {name: this.maps[name].map(relative, na_action="ignore") for name in maps.FILES}
        tables[maps.INFER_TABLE] = this.maps[maps.COLUMNS].assign(**paths, space=this.space)
    with this.results.step("sample", tables=tables, space=this.space) as step:
        if step.current:
            return
        for name, table in tables.items():
            step.table(name, table)
        if this.space is None:
            step.note("The maps do not name their space, so they are taken to be in MNI space.")
        if this.is_native:
            step.note(
                f"No group test is made in '{this.space}', each participant's own space.", True
            )
        if alike := [who for who, marks in this.people.items() if not marks]:
            step.note(
                f"These participants' files are copies of another's: {', '.join(alike)}.", True
            )


def _correlations(this: ThisStudy) -> list[Row]:
    """How each tested covariate correlates with fitted parameters and the modulator's spread."""
    rows = []
    for name, subject in units(this):
        test = this.plan.group_tests[name]
        if test.design or test.effect not in test.covariates:
            continue
        model = build_model(this, name, subject)
        if not model.design.is_f:
            table = model.covariates.assign(modulator_sd=model.parts[0]["modulator_sd"])
            fitted = [c for c in table.columns if c.rpartition(".")[0] in this.plan.behavior]
            found = covariates.correlations(table, str(test.effect), [*fitted, "modulator_sd"])
            rows += [{"test": name, "contrast": subject, **row} for row in found]
    return rows
