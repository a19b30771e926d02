"""Draw the plan's regions, read each participant's value in them, and test those."""

from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError
from latentbold.dataset.names import space_in
from latentbold.geometry.base import Geometry
from latentbold.geometry.images import open_image
from latentbold.geometry.spaces import is_mni, other_template
from latentbold.group.study import THIS
from latentbold.roi import tables
from latentbold.roi.regions import from_spec
from latentbold.roi.settings import Roi, RoiTests
from latentbold.stages.sample import Imaging, studies_of
from latentbold.store.group import (
    Circularity,
    Groundwork,
    RegionMask,
    RegionTables,
    SavedSample,
)
from latentbold.store.maps import ParticipantRegions
from latentbold.store.names import group_stem
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.region_values import RegionValues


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


def run(
    analysis: Imaging,
    sample: SavedSample,
    groundwork: Groundwork,
    fitted: list[ParticipantRegions] | None,
    circularity: Circularity,
) -> RegionTables:
    """Bring roi_values.tsv, roi_tests.tsv and sweep_rois.tsv up to date."""
    plan, this = analysis.plan, studies_of(analysis, sample)[THIS]
    if not this.contrasts:
        return RegionTables()
    values = RegionValues(analysis.store, groundwork.regions, fitted, {})
    table = pd.concat([values.of(this, contrast) for contrast in this.contrasts])
    swept = [
        values.of(this, contrast, sweep).assign(parameter=sweep[0], parameter_value=sweep[1])
        for contrast in this.contrasts
        for sweep in this.sweeps(contrast)
    ]
    key, circular = Tables.key("region tests"), circularity.means
    files = analysis.store.make(
        key, _write_tests, table, swept, plan.roi_tests, circular, plan.seed
    ).files
    return RegionTables(
        roi_values=files["roi_values.tsv"], roi_tests=files["roi_tests.tsv"], values=values.found
    )


def _draw(
    work: Work, name: str, spec: Roi, geometry: Geometry, space: str | None, drawn_in: str | None
) -> RegionMask:
    if drawn_in:
        work.note(f"The ROI {name} is drawn in {drawn_in} and used in {space}.")
    region = from_spec(spec, geometry)
    if not region.mask.any():
        work.note(f"The ROI {name} lies outside the images, or between their voxels.", warn=True)
    file = f"{group_stem(space, roi=name)}_mask.nii.gz"
    return RegionMask(path=work.image(file, geometry.mask_image(region.mask)), size=region.size)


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
        found["sweep_rois.tsv"] = tables.sweep_tests(pd.concat(swept), options)
    return work.tables(found, tables.coverage_notes(values))
