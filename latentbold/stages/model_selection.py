"""Which GLM the brain prefers: random-effects selection on each voxel's evidence."""

from pathlib import Path

import numpy as np
import pandas as pd

from latentbold import group
from latentbold.core.errors import blame
from latentbold.dataset import Dataset
from latentbold.geometry.maps import read_mask, read_volume
from latentbold.stages.analysis import Analysis
from latentbold.store import names
from latentbold.store.group import Groundwork, SelectionMaps
from latentbold.store.maps import EvidenceMaps, ParticipantMaps
from latentbold.store.products import Tables
from latentbold.store.records import Work

WHOLE = "analysis mask"
_IN_NAMES = {
    "expected": "frequency",
    "exceedance": "exceedance",
    "protected": "protectedExceedance",
}


def run(analysis: Analysis[Dataset], maps: list[ParticipantMaps], groundwork: Groundwork) -> Tables:
    """Bring each selection's maps up to date, and their means over the mask and each ROI."""
    space, found = analysis.source.space, {}
    maps = sorted((own for own in maps if own.evidence), key=lambda own: own.participant)
    for name, spec in analysis.plan.model_selection.items():
        evidence = [own.evidence[name] for own in maps]
        with blame(f"model_selection.{name}"):
            selected = analysis.store.make(SelectionMaps.key(name), _select, name, evidence, space)
        found[name] = selected, spec.mask or WHOLE
    regions = {name: region.path for name, region in groundwork.regions.items()}
    return analysis.store.make(Tables.key("model_selection.tsv"), _means, found, regions, space)


def _select(
    work: Work, name: str, evidence: list[EvidenceMaps], space: str | None
) -> SelectionMaps:
    glms = list(evidence[0].maps)
    images = [own.maps[glm] for glm in glms for own in evidence]
    maps = group.load_maps(
        images, [own.mask for own in evidence] * len(glms), threads=work.threads, min_coverage=1
    )
    values = maps.values.reshape(len(glms), len(evidence), -1).swapaxes(0, 1)
    result = group.random_effects(values, threads=work.threads)
    files: dict[str, dict[str, Path]] = {glm: {} for glm in glms}
    for index, glm in enumerate(glms):
        for statistic, word in _IN_NAMES.items():
            file = names.statmap(names.group_stem(space, selection=name, model=glm), word)
            image = maps.geometry.image(getattr(result, statistic)[index], maps.mask)
            files[glm][statistic] = work.image(file, image)
    file = f"{names.group_stem(space, selection=name)}_mask.nii.gz"
    mask = work.image(file, maps.geometry.mask_image(maps.mask))
    return SelectionMaps(maps=files, mask=mask, n=len(evidence))


def _means(
    work: Work,
    selections: dict[str, tuple[SelectionMaps, str]],
    regions: dict[str, Path],
    space: str | None,
) -> Tables:
    """Each selection comes with the region whose rows are to be first."""
    rows = []
    for name, (found, first) in selections.items():
        covered, masks = read_mask(found.mask), {WHOLE: found.mask, **regions}
        volumes = {
            path: read_volume(path)[0] for own in found.maps.values() for path in own.values()
        }
        for region in dict.fromkeys([first, *masks]):
            inside = covered & read_mask(masks[region])
            count = int(inside.sum())
            for glm, files in found.maps.items():
                row = {
                    "selection": name,
                    "region": region,
                    "glm": glm,
                    "n": found.n,
                    "n_voxels": count,
                }
                for statistic, path in files.items():
                    row[statistic] = float(volumes[path][inside].mean()) if count else np.nan
                shown = str(files["exceedance"].relative_to(work.root))
                rows.append(row | {"space": space, "exceedance_map": shown})
    return work.tables({"model_selection.tsv": pd.DataFrame(rows)})
