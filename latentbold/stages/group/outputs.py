"""Compute a voxel-wise test from its images, and write what it found."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from latentbold import group, roi
from latentbold.dataset import Step
from latentbold.geometry.maps import read_volume
from latentbold.group import corrections
from latentbold.group.settings import Atlas
from latentbold.stages.group import maps
from latentbold.stages.group.model import Model
from latentbold.stages.group.roi_masks import atlas_names
from latentbold.stages.group.study import ThisStudy
from latentbold.stages.group.voxelwise import search_region, variance_groups

_FILES = {  # a result's values: the index's column, and the end of the file's name
    "effect": ("effect_map", "stat-effect_statmap"),
    "t": ("t_map", "stat-t_statmap"),
    "F": ("t_map", "stat-F_statmap"),
    "z": ("z_map", "stat-z_statmap"),
    "p": ("p_map", "stat-p_statmap"),
    "pcorr": ("p_map", "stat-pcorr_statmap"),
    "thresholded": ("thresholded_map", "stat-{statistic}_desc-thresholded_statmap"),
    "clusters": ("cluster_labels", "desc-clusters_dseg"),
}


def load(parts: list[pd.DataFrame], with_variances: bool, threads: int) -> group.Maps:
    """Read one contrast's maps, or the differences between two contrasts'."""
    rows = pd.concat(parts)
    variances = list(rows["variance"]) if with_variances else None
    loaded = group.load_maps(list(rows["path"]), maps.files(rows, "mask"), variances, threads)
    if len(parts) == 1:
        return loaded
    first, second = np.split(loaded.values, 2)
    return replace(loaded, values=first.astype(float) - second)


def compute(this: ThisStudy, model: Model, data: group.Maps, threads: int) -> group.GroupResult:
    """Run a test on its loaded maps."""
    keys = model.test.model_dump(include={field.name for field in fields(group.Settings)})
    keys.update(seed=this.plan.seed, correction=_correction(model, data))
    settings = group.Settings(**keys)
    image, radius = search_region(this, model)
    return group.infer(
        data,
        model.design,
        settings,
        region=read_volume(image)[0] > 0 if image else None,
        radius=radius,
        variance_groups=variance_groups(model),
        threads=threads,
    )


def write_test(
    this: ThisStudy, model: Model, start: str, step: Step, threads: int
) -> dict[str, Any]:
    """Write a test's maps, tables and design, and return the facts for the index."""
    data = load(model.parts, model.test.mixed_effects, threads)
    result = compute(this, model, data, threads)
    correction = _correction(model, data)
    if "pcorr" in result.values:
        del result.values["p"]
    facts = write_result(this, result, start, step, correction, model.test.atlas)
    facts["design"] = f"{start}_matrix.tsv"
    step.table(
        facts["design"],
        model.design.matrix.reset_index(names="participant_id", allow_duplicates=True),
    )
    for note in [*model.notes, *_notes(model, data, result)]:
        step.note(note, warn=not note.endswith("`where`."))
    status = "tested" if result.details["n_searched"] else "not testable"
    return facts | result.details | {"correction": correction, "status": status}


def write_result(
    this: ThisStudy,
    result: group.GroupResult,
    start: str,
    step: Step,
    correction: str,
    atlas: Atlas | None,
) -> dict[str, Any]:
    """Write a result's images and cluster tables, and return where they are."""
    statistic = "F" if "F" in result.values else "t"
    facts: dict[str, Any] = {
        "mask": f"{start}_mask.nii.gz",
        "cluster_table": f"{start}_clusters.tsv",
    }
    step.image(facts["mask"], result.geometry.mask_image(result.mask))
    for name in result.values:
        column, ending = _FILES[name]
        facts[column] = f"{start}_{ending.format(statistic=statistic)}.nii.gz"
        step.image(facts[column], result.image(name))
    first = ["x", "y", "z", "peak_t", "n_voxels", "p_corrected"]
    clusters = result.clusters[[*first, *result.clusters.columns.drop(first)]]
    clusters = clusters.assign(correction="uncorrected" if correction == "none" else correction)
    for file, table in ((facts["cluster_table"], clusters), (f"{start}_peaks.tsv", result.peaks)):
        table = table.rename(columns={"peak_t": f"peak_{statistic}", "t": statistic})
        step.table(file, _with_regions(this, table, atlas) if atlas else table)
    return facts | {"n_significant": int(clusters["significant"].sum())}


def _correction(model: Model, data: group.Maps) -> str:
    spatial = corrections.find(model.test.correction).NEEDS_NEIGHBOURS
    return (
        "peak_permutation" if spatial and not data.geometry.is_anatomical else model.test.correction
    )


def _with_regions(this: ThisStudy, table: pd.DataFrame, atlas: Atlas) -> pd.DataFrame:
    values, grid = read_volume(atlas.image)
    labels = np.nan_to_num(roi.sample(values, grid.affine, table[["x", "y", "z"]].to_numpy()))
    names = atlas_names(this, atlas)
    return table.assign(region=[names.get(n, str(n)) if n else None for n in map(round, labels)])


def _notes(model: Model, data: group.Maps, result: group.GroupResult) -> list[str]:
    title, details, test = f"group.{model.name}, {model.subject}", result.details, model.test
    notes = []
    if _correction(model, data) != test.correction:
        notes.append(
            f"group.{model.name}: the images are a list of regions, which form no clusters, so "
            "peak_permutation corrects over them."
        )
    if data.coverage is not None and data.mask.sum() < 0.8 * np.median(data.coverage):
        least = model.covariates.index[data.coverage.argmin() % len(model.covariates)]
        notes.append(
            f"{title}: only {data.mask.sum():,} voxels have data in everyone, against "
            f"{np.median(data.coverage):,.0f} in a typical participant. {least} has the fewest."
        )
    if details["n_constant"]:
        notes.append(f"{title}: {details['n_constant']:,} voxels that do not vary were left out.")
    if not details["n_searched"]:
        notes.append(f"{title} is not testable: its mask holds no voxel with data.")
    fewest = (1 + (test.tail == "two")) / details.get("permutations", np.inf)
    if details.get("rearranged", "").startswith("all") and fewest > test.level:
        notes.append(
            f"group.{model.name}: {len(model.covariates)} participants are too few for a "
            f"permutation test to be sure of reaching p = {test.level:g}, whatever the data."
        )
    if details["understated"]:
        remedy = "The corrected p values allow for that, by flipping signs in place of permuting."
        if "rearranged" not in details:
            remedy = "Its p values are too small: use `variance_by`, or a permutation correction."
        notes.append(f"{title}: the smaller group is the more variable. {remedy}")
    return notes
