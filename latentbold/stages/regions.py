"""Draw the plan's regions, read each participant's value in them, and test those."""

from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError, Note, blame
from latentbold.dataset.names import space_in
from latentbold.geometry.base import Geometry
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import read_geometry, read_mask
from latentbold.geometry.spaces import is_mni, other_template
from latentbold.group.circularity import circular_mean
from latentbold.group.model import sweeps_of
from latentbold.group.study import THIS, MapFiles, Study, Sweep
from latentbold.plan.lock import statuses
from latentbold.roi import tables, verdicts
from latentbold.roi.regions import Region, from_image, spheres
from latentbold.roi.settings import Hypothesis, Roi, RoiTests
from latentbold.roi.verdicts import Evidence
from latentbold.stages.sample import Imaging, studies_of
from latentbold.stages.voxelwise import model_of
from latentbold.store.folder import Store
from latentbold.store.group import (
    Groundwork,
    RegionMask,
    RegionTables,
    SavedSample,
    TableRows,
    Verdicts,
)
from latentbold.store.names import group_stem
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.studies import selection_of


def draw_region(analysis: Imaging, name: str, geometry: Geometry) -> RegionMask:
    """Bring a region's mask up to date."""
    spec, space = analysis.plan.roi[name], analysis.source.space
    if spec.spheres and not (is_mni(space) and geometry.is_anatomical):
        raise InputError(
            f"spheres are placed by MNI coordinates, but the images are in the space "
            f"'{space}'. Use images in MNI space, or give the region as an image."
        )
    drawn_in = require_in_space(spec.image, space) if spec.image else None
    return analysis.store.make(RegionMask.key(name), _draw, name, spec, geometry, space, drawn_in)


def require_in_space(image: Path, space: str | None) -> str | None:
    """Open an image's header, and check the space in its name as `other_template` does."""
    open_image(image)
    return other_template(image, space_in(image), space)


def run(analysis: Imaging, sample: SavedSample, groundwork: Groundwork) -> RegionTables:
    """Bring roi_values.tsv, roi_tests.tsv and sweep_rois.tsv up to date."""
    plan, this = analysis.plan, studies_of(analysis, sample)[THIS]
    if not this.contrasts:
        return RegionTables()
    values = _Values(analysis.store, groundwork.regions, {})
    table = pd.concat([values.of(this, contrast) for contrast in this.contrasts])
    selections = {name: selection_of(spec) for name, spec in plan.roi.items()}
    tested = this.contrasts if plan.roi_tests.contrasts is None else plan.roi_tests.contrasts
    circular = [
        (contrast, name)
        for contrast in tested
        for name, selection in selections.items()
        if circular_mean(selection, this, contrast)
    ]
    swept = [
        values.of(this, contrast, sweep).assign(parameter=sweep[0], parameter_value=sweep[1])
        for contrast in this.contrasts
        for sweep in this.sweeps(contrast)
    ]
    key = Tables.key("region tests")
    files = analysis.store.make(
        key, _write_tests, table, swept, plan.roi_tests, circular, plan.seed
    ).files
    return RegionTables(
        roi_values=files["roi_values.tsv"], roi_tests=files["roi_tests.tsv"], values=values.found
    )


def judge(
    analysis: Imaging, sample: SavedSample, groundwork: Groundwork, regions: RegionTables
) -> Verdicts:
    """Bring hypotheses.tsv and sweep_hypotheses.tsv up to date."""
    plan, studies = analysis.plan, studies_of(analysis, sample)
    values = _Values(analysis.store, groundwork.regions, regions.values)

    def gather(hypothesis: Hypothesis, sweep: Sweep | None = None) -> Evidence:
        def read(study: Study, contrast: str) -> pd.DataFrame:
            table = values.of(study, contrast, sweep)
            return table[table["roi"] == hypothesis.roi].set_index("participant_id")

        if hypothesis.group is None:
            return Evidence.of(hypothesis, [read(studies[THIS], hypothesis.contrast)], None)
        model = model_of(plan, studies, hypothesis.group, hypothesis.contrast)
        return Evidence.of(hypothesis, model.gather(read), model.design)

    evidence, swept, notes = [], [], {}
    for hypothesis in plan.hypothesis:
        test = plan.group_tests.get(hypothesis.group or "")
        sweeps = sweeps_of(studies[THIS], test, hypothesis.contrast)
        evidence.append(gather(hypothesis))
        swept.append([(sweep, gather(hypothesis, sweep)) for sweep in sweeps])
        if test and (test.mixed_effects or test.variance_by):
            text = f"Hypotheses on group.{hypothesis.group} give all participants one variance."
            notes[text] = Note(text)
    settings = statuses(plan), plan.roi_tests.permutations, plan.seed
    key = Verdicts.key()
    return analysis.store.make(
        key, _write_verdicts, evidence, swept, sorted(notes.values()), *settings
    )


class _Values:
    """Reads each map once for all the plan's regions. `found` has the values known so far."""

    def __init__(
        self, store: Store, regions: dict[str, RegionMask], found: dict[str, TableRows]
    ) -> None:
        self.store, self.regions, self.found = store, regions, dict(found)

    def of(self, study: Study, contrast: str, sweep: Sweep | None = None) -> pd.DataFrame:
        """One row for each participant and region. Without a covered voxel the value is NaN."""
        sweep = sweep if sweep in study.sweeps(contrast) else None
        key = TableRows.key(f"region values {study.name!r} {contrast!r} {sweep}")
        if key.name not in self.found:
            maps = MapFiles.of(study.rows(contrast, sweep))
            self.found[key.name] = self.store.make(key, _read_values, contrast, maps, self.regions)
        return pd.DataFrame(self.found[key.name].rows)


def _draw(
    work: Work, name: str, spec: Roi, geometry: Geometry, space: str | None, drawn_in: str | None
) -> RegionMask:
    if drawn_in:
        work.note(f"The ROI {name} is drawn in {drawn_in} and used in {space}.")
    if spec.image:
        region = from_image(spec.image, geometry, spec.labels or None, spec.threshold)
    else:
        region = spheres(spec.spheres, spec.radius or 0, geometry)
    if not region.mask.any():
        work.note(f"The ROI {name} lies outside the images, or between their voxels.", warn=True)
    file = f"{group_stem(space, roi=name)}_mask.nii.gz"
    return RegionMask(path=work.image(file, geometry.mask_image(region.mask)), size=region.size)


def _read_values(
    work: Work, contrast: str, maps: MapFiles, masks: dict[str, RegionMask]
) -> TableRows:
    regions = {name: Region(read_mask(mask.path), mask.size) for name, mask in masks.items()}
    geometry = read_geometry(next(iter(masks.values())).path)
    with blame(contrast):
        means = tables.region_means(maps.paths, maps.masks, regions, geometry, work.threads)
    rows = [
        {"participant_id": who, "contrast": contrast, "roi": name, "value": value}
        | {"n_voxels": count, "coverage": count / max(regions[name].size, 1)}
        for who, own in zip(maps.participants, means, strict=True)
        for name, (value, count) in own.items()
    ]
    return TableRows(rows=rows)


def _write_tests(
    work: Work,
    values: pd.DataFrame,
    swept: list[pd.DataFrame],
    options: RoiTests,
    circular: list[tuple[str, str]],
    seed: int,
) -> Tables:
    for contrast, name in circular:
        work.note(f"{contrast} is not tested in {name}: it selected that region in these data.")
    found = {
        "roi_values.tsv": values,
        "roi_tests.tsv": tables.mean_tests(values, options, circular, seed),
    }
    if swept:
        found["sweep_rois.tsv"] = tables.sweep_tests(pd.concat(swept))
    return work.tables(found, tables.coverage_notes(values))


def _write_verdicts(
    work: Work,
    evidence: list[Evidence],
    swept: list[list[tuple[Sweep, Evidence]]],
    notes: list[Note],
    statuses: list[str],
    permutations: int,
    seed: int,
) -> Verdicts:
    work.notes(notes)
    if any(swept):
        table = verdicts.judge_sweeps(evidence, list(map(dict, swept)), permutations, seed)
        work.table("sweep_hypotheses.tsv", table)
    table = verdicts.judge(evidence, permutations, seed, statuses)
    return Verdicts(hypotheses=work.table("hypotheses.tsv", table))
