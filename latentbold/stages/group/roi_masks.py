"""Lay each of the plan's regions on the data's grid, and save it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError, blame
from latentbold.dataset import Step
from latentbold.dataset.names import parse_entities
from latentbold.geometry.spaces import is_mni
from latentbold.group.settings import Atlas
from latentbold.stages.group.model import stem
from latentbold.stages.group.study import ThisStudy
from latentbold.tables.columns import column, numbers
from latentbold.tables.files import read_table


@dataclass(frozen=True)
class SavedRegion:
    """A region's mask on the data's grid, and its size counting voxels beyond the grid."""

    path: Path
    size: int


def saved_region(this: ThisStudy, name: str) -> SavedRegion:
    """Bring a region's mask up to date."""
    spec, grid = this.plan.roi[name], this.grid
    file = stem(this, ("roi", name)) + "_mask.nii.gz"
    shape = spec.model_dump(exclude={"selected_by"})
    with blame(f"roi.{name}"):
        if spec.spheres and (not is_mni(this.space) or not grid.is_anatomical):
            raise InputError(
                f"spheres are placed by MNI coordinates, but the images are in the space "
                f"'{this.space}'. Use images in MNI space, or give the region as an image."
            )
        variant = spec.image and other_template(this, spec.image)
        with this.results.step(
            f"region {name}", shape=shape, grid=grid, file=file, variant=variant
        ) as step:
            if not step.current:
                if variant:
                    step.note(f"The ROI {name} is drawn in {variant} and used in {this.space}.")
                step.facts["size"] = _draw(this, name, file, step)
    return SavedRegion(this.root / file, step.facts["size"])


def other_template(this: ThisStudy, image: Path) -> str | None:
    """The kind of MNI space that an image names, if not the data's. Other spaces are refused."""
    entities = parse_entities(image.name.partition(".")[0])
    space = entities.get("space", entities.get("tpl"))
    if space in (None, this.space):
        return None
    if is_mni(space) and is_mni(this.space):
        return None if {space, this.space} & {None, "MNI"} else space
    raise InputError(
        f"{image} is in the space '{space}', but the data are in '{this.space or 'MNI'}'. "
        "Give an image in the data's space."
    )


def atlas_names(this: ThisStudy, atlas: Atlas) -> dict[int, str]:
    """Check an atlas's space, and read the name of each of its labels."""
    other_template(this, atlas.image)
    if atlas.names is None:
        return {}
    table = read_table(atlas.names)
    named = pd.Series(column(table, "name").to_numpy(), numbers(table, "index"))
    return {
        int(number): str(name)
        for number, name in zip(named.index, named, strict=True)
        if number > 0
    }


def _draw(this: ThisStudy, name: str, file: str, step: Step) -> int:
    from latentbold import roi

    spec, grid = this.plan.roi[name], this.grid
    if spec.image:
        region = roi.from_image(spec.image, grid, spec.labels or None, spec.threshold)
    else:
        region = roi.spheres(spec.spheres, spec.radius or 0, grid)
    if not region.mask.any():
        step.note(f"The ROI {name} lies outside the images, or between their voxels.", warn=True)
    step.image(file, grid.mask_image(region.mask))
    return region.size
