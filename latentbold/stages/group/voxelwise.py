"""Bring one voxel-wise test up to date."""

from pathlib import Path
from typing import Any

import numpy as np

from latentbold.core.errors import InputError, blame, listing
from latentbold.stages.group.model import Model, model_stem, stem
from latentbold.stages.group.roi_masks import saved_region
from latentbold.stages.group.study import ThisStudy
from latentbold.tables.columns import as_text, column

_INDEX = (
    "test contrast effect meaning n dof statistic tail correction status n_significant covariates "
    "sample space search n_searched threshold permutations rearranged smoothness resels "
    "effect_map t_map z_map p_map thresholded_map mask cluster_labels cluster_table design"
)
INDEX_COLUMNS = _INDEX.split()
# What a test's maps depend on beyond its design and images.
_SETTINGS = {
    "mixed_effects",
    "tail",
    "correction",
    "level",
    "cluster_p",
    "min_voxels",
    "permutations",
    "acf",
    "mask",
}


def run(this: ThisStudy, model: Model, threads: int) -> dict[str, Any]:
    """Write a test's maps and tables unless they are current, and return its row of the index."""
    start, described = model_stem(this, model), _describe(this, model)
    with this.results.step(
        key(model.name, model.subject),
        **inputs(this, model),
        atlas=model.test.atlas,
        described=[start, described, model.notes, list(model.covariates.index)],
    ) as step:
        if not step.current:
            from latentbold.stages.group import outputs

            with blame(f"group.{model.name}, {model.subject}"):
                step.facts.update(described | outputs.write_test(this, model, start, step, threads))
    return step.facts


def key(name: str, subject: str) -> str:
    """The name of a test's step."""
    return f"group test {name!r} of {subject!r}"


def inputs(this: ThisStudy, model: Model) -> dict[str, Any]:
    """All that a test's numbers depend on."""
    return {
        "maps": model.files,
        "design": model.design,
        "settings": model.test.model_dump(include=_SETTINGS),
        "region": search_region(this, model),
        "groups": variance_groups(model),
        "seed": this.plan.seed,
    }


def search_region(this: ThisStudy, model: Model) -> tuple[Path | None, float | None]:
    """The image of the small volume to search, and its radius if it is one sphere."""
    name = model.test.mask
    if name is None:
        return None, None
    if name in this.plan.conjunction:
        return this.root / f"{stem(this, ('conjunction', name))}_desc-clusters_dseg.nii.gz", None
    roi = this.plan.roi[name]
    return saved_region(this, name).path, roi.radius if len(roi.spheres) == 1 else None


def variance_groups(model: Model) -> np.ndarray | None:
    """Each participant's level of `variance_by`."""
    if not (name := model.test.variance_by):
        return None
    levels = as_text(column(model.covariates, name))
    if levels.isna().any():
        raise InputError(f"'{name}' has no value for {listing(levels.index[levels.isna()])}.")
    return levels.to_numpy(str)


def _describe(this: ThisStudy, model: Model) -> dict[str, Any]:
    test = model.test
    features = ("where", "studies", "paired", "mixed_effects", "variance_by")
    return {
        "test": model.name,
        "contrast": model.subject,
        "effect": model.effect,
        "meaning": model.design.meaning,
        "n": len(model.covariates),
        "statistic": "F" if model.design.is_f else "t",
        "tail": test.tail,
        "covariates": ", ".join(test.covariates or test.design) or None,
        "sample": ", ".join(name for name in features if getattr(test, name)) or "plain",
        "space": this.space,
        "search": test.mask,
    }
