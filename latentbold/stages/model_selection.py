"""Which GLM the brain prefers: random-effects selection at each voxel, and in each region."""

from pathlib import Path

import pandas as pd

from latentbold import group
from latentbold.core.errors import blame
from latentbold.dataset import Dataset
from latentbold.geometry.maps import read_mask
from latentbold.group.selection import select_in_region, voxel_means
from latentbold.roi.regions import WHOLE
from latentbold.stages.analysis import Analysis
from latentbold.store import names
from latentbold.store.group import Groundwork, SelectionMaps
from latentbold.store.maps import EvidenceMaps, ParticipantMaps, ParticipantRegions
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.region_values import regional_table

_IN_NAMES = {
    "expected": "frequency",
    "exceedance": "exceedance",
    "protected": "protectedExceedance",
}


def run(
    analysis: Analysis[Dataset],
    maps: list[ParticipantMaps],
    fitted: list[ParticipantRegions],
    groundwork: Groundwork,
) -> Tables:
    """Bring each selection's maps up to date, and its rows for the whole mask and each ROI."""
    plan, space, found = analysis.plan, analysis.source.space, {}
    maps = sorted((own for own in maps if own.evidence), key=lambda own: own.participant)
    regions = {name: region.path for name, region in groundwork.regions.items()}
    for name, spec in plan.model_selection.items():
        evidence = [own.evidence[name] for own in maps]
        inputs = name, evidence, spec.glms, regions.get(spec.mask or ""), space
        with blame(f"model_selection.{name}"):
            selected = analysis.store.make(SelectionMaps.key(name), _select, *inputs)
        found[name] = selected, spec.mask or WHOLE, plan.baseline(name)
    table = regional_table(fitted, "evidence", "selection", "glm", "region", "cvlme")
    key = Tables.key("model_selection.tsv")
    return analysis.store.make(key, _in_regions, found, table, regions, space)


def _select(
    work: Work,
    name: str,
    evidence: list[EvidenceMaps],
    listed: list[str],
    averaged: Path | None,
    space: str | None,
) -> SelectionMaps:
    """The `listed` GLMs are also compared among themselves, over the region `averaged`."""
    glms = list(evidence[0].maps)
    images = [own.maps[glm] for glm in glms for own in evidence]
    maps = group.load_maps(images, [own.mask for own in evidence] * len(glms), threads=work.threads)
    values = maps.values.reshape(len(glms), len(evidence), -1).swapaxes(0, 1)
    result = group.random_effects(values, threads=work.threads)
    files: dict[str, dict[str, Path]] = {glm: {} for glm in glms}
    for index, glm in enumerate(glms):
        for statistic, word in _IN_NAMES.items():
            file = names.statmap(names.group_stem(space, selection=name, model=glm), word)
            image = maps.geometry.image(getattr(result, statistic)[index], maps.mask)
            files[glm][statistic] = work.image(file, image)
    file = f"{names.group_stem(space, selection=name)}_mask.nii.gz"
    mask, means = work.image(file, maps.geometry.mask_image(maps.mask)), {}
    if averaged:
        inside = values[:, : len(listed), read_mask(averaged)[maps.mask]]
        means = dict(zip(listed, voxel_means(inside, work.threads), strict=True))
    return SelectionMaps(maps=files, mask=mask, voxel_means=means)


def _in_regions(
    work: Work,
    selections: dict[str, tuple[SelectionMaps, str, str]],
    evidence: pd.DataFrame,
    regions: dict[str, Path],
    space: str | None,
) -> Tables:
    """Each selection comes with the region whose rows are to be first, and its baseline's name."""
    rows = []
    for name, (found, first, baseline) in selections.items():
        covered, masks = read_mask(found.mask), {WHOLE: found.mask, **regions}
        for region in dict.fromkeys([first, *masks]):
            own = evidence[(evidence["selection"] == name) & (evidence["region"] == region)]
            count = int((covered & read_mask(masks[region])).sum())
            keys = {"selection": name, "region": region, "n_voxels": count, "space": space}
            for row in select_in_region(own, list(found.maps), baseline):
                shown = found.maps[row["glm"]]["exceedance"].relative_to(work.root)
                mean = found.voxel_means.get(row["glm"]) if region == first else None
                rows.append(keys | row | {"voxel_mean": mean, "exceedance_map": str(shown)})
    columns = "selection region glm n n_voxels expected exceedance protected winner voxel_mean"
    table = pd.DataFrame(rows, columns=[*columns.split(), "space", "exceedance_map"])
    return work.tables({"model_selection.tsv": table})
