"""Which GLM the brain prefers: random-effects selection on each voxel's evidence."""

from pathlib import Path
from typing import Any

import numpy as np

from latentbold.core.errors import blame
from latentbold.dataset import Step
from latentbold.geometry.maps import read_volume
from latentbold.stages.group.model import stem
from latentbold.stages.group.roi_masks import saved_region
from latentbold.stages.group.study import ThisStudy
from latentbold.tables.files import read_table

WHOLE = "analysis mask"
_STATISTICS = {
    "expected": "frequency",
    "exceedance": "exceedance",
    "protected": "protectedExceedance",
}


def run(this: ThisStudy, name: str, threads: int) -> list[dict[str, Any]]:
    """Bring a selection's maps up to date, and return their means over the mask and each ROI."""
    spec = this.plan.model_selection[name]
    table = read_table(this.root / "evidence_maps.tsv", ["selection", "glm", "mask"])
    table = table[table["selection"] == name].sort_values("participant_id").set_index("glm")
    rows = table.loc[spec.glms]
    images, masks = ([this.root / file for file in rows[column]] for column in ("path", "mask"))
    start = stem(this, ("selection", name))
    files = {
        (
            glm,
            statistic,
        ): f"{stem(this, ('selection', name), ('model', glm))}_stat-{word}_statmap.nii.gz"
        for glm in spec.glms
        for statistic, word in _STATISTICS.items()
    }
    with (
        blame(f"model_selection.{name}"),
        this.results.step(
            f"model selection {name}", images=images, masks=masks, files=[*files.values()]
        ) as step,
    ):
        if not step.current:
            _select(spec.glms, images, masks, files, start, step, threads)

    regions: dict[str, Path] = {WHOLE: this.root / f"{start}_mask.nii.gz"}
    regions |= {roi: saved_region(this, roi).path for roi in this.plan.roi}
    saved = [this.root / file for file in files.values()]
    with this.results.step(
        f"model selection means {name}", maps=saved, regions=regions, spec=spec
    ) as step:
        if not step.current:
            step.facts["rows"] = _means(this, name, files, regions, len(images) // len(spec.glms))
    return list(step.facts["rows"])


def _select(
    glms: list[str],
    images: list[Path],
    masks: list[Path],
    files: dict[tuple[str, str], str],
    start: str,
    step: Step,
    threads: int,
) -> None:
    from latentbold import group

    maps = group.load_maps(images, masks, threads=threads)
    evidence = maps.values.reshape(len(glms), -1, maps.values.shape[1]).swapaxes(0, 1)
    result = group.random_effects(evidence, threads=threads)
    step.image(f"{start}_mask.nii.gz", maps.geometry.mask_image(maps.mask))
    for (glm, statistic), file in files.items():
        values = getattr(result, statistic)[glms.index(glm)]
        step.image(file, maps.geometry.image(values, maps.mask))


def _means(
    this: ThisStudy, name: str, files: dict[tuple[str, str], str], regions: dict[str, Path], n: int
) -> list[dict[str, Any]]:
    spec = this.plan.model_selection[name]
    volumes = {key: read_volume(this.root / file)[0] for key, file in files.items()}
    covered, main, rows = read_volume(regions[WHOLE])[0] > 0, spec.mask or WHOLE, []
    for region in dict.fromkeys([main, *regions]):
        inside = covered & (read_volume(regions[region])[0] > 0)
        for glm in spec.glms:
            row = {
                "selection": name,
                "region": region,
                "glm": glm,
                "n": n,
                "n_voxels": int(inside.sum()),
            }
            for statistic in _STATISTICS:
                row[statistic] = (
                    float(volumes[glm, statistic][inside].mean()) if inside.any() else np.nan
                )
            rows.append(row | {"space": this.space, "exceedance_map": files[glm, "exceedance"]})
    return rows
