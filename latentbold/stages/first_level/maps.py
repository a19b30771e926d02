"""Fit a participant's stale GLMs and comparisons, and write their maps."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from latentbold.core.errors import InputError, listing
from latentbold.core.files import label
from latentbold.dataset import Run, Step
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import read_geometry, read_volume
from latentbold.glm import Estimate, Model, fit_glms
from latentbold.glm.evidence import testable
from latentbold.stages.analysis import Analysis
from latentbold.stages.design.matrices import read_designs
from latentbold.stages.design.stage import facts
from latentbold.stages.design.variants import Variant, shared_stem
from latentbold.stages.first_level.stage import SETTINGS


def write_maps(
    analysis: Analysis,
    runs: list[Run],
    glms: Mapping[Variant, Step],
    selections: Mapping[str, Step],
    threads: int,
) -> None:
    """Read each run once, and fill these steps."""
    compared = {
        name: {
            g: _model(analysis, runs, Variant(g)) for g in analysis.plan.model_selection[name].glms
        }
        for name in selections
    }
    writer = _Writer(runs)
    fit = fit_glms(
        [open_image(run.bold) for run in runs],
        writer.mask,
        {variant: _model(analysis, runs, variant) for variant in glms},
        compared,
        threads=threads,
        scratch=analysis.results.root,
    )
    for variant, step in glms.items():
        writer.contrasts(step, variant, fit.contrasts.pop(variant))
        for run in [] if variant.parameter else fit.low_passed[variant]:
            step.note(
                f"{runs[run].bold.name} has almost no noise at high frequencies. If it was "
                "low-pass filtered, its t values are too large and its effects may be too small: "
                "analyse the unfiltered images.",
                warn=True,
            )
    for name, step in selections.items():
        writer.evidence(step, name, fit.evidence[name])
        _note_comparison(step, f"{runs[0].participant} (model selection {name})", compared[name])


def _model(analysis: Analysis, runs: list[Run], variant: Variant) -> Model:
    design = facts(analysis, runs[0].participant, f"design {variant.key}")
    settings = analysis.plan.glm[variant.glm].model_dump(include=SETTINGS)
    designs = read_designs(analysis.results.root, design)
    return Model(designs, design["contrasts"], design["task"], **settings)


class _Writer:
    """Knows a participant's voxels: those in the brain mask of every run."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        masks = [read_volume(run.mask)[0] > 0 for run in runs]
        self.geometry = read_geometry(runs[0].bold)
        self.mask = np.all(masks, axis=0)
        self.in_any = int(np.any(masks, axis=0).sum())
        if not self.mask.any():
            sizes = (f"{r.mask.name} ({m.sum():,})" for r, m in zip(runs, masks, strict=True))
            raise InputError(
                f"No voxel is in all of these masks (with their sizes): {listing(sizes)}. "
                "Mend them, or add the run at fault to data.exclude."
            )

    def contrasts(self, step: Step, variant: Variant, found: Mapping[str, Estimate]) -> None:
        step.facts["maps"] = {}
        for name, estimate in found.items():
            start = f"contrast-{label(name)}"
            files = {"mask": variant.path(self.runs, f"{start}_mask.nii.gz")}
            self._mask(step, files["mask"], estimate)
            for stat, values in estimate.maps.items():
                if not variant.parameter or stat in ("effect", "variance", "F"):
                    files[stat] = variant.path(self.runs, f"{start}_stat-{stat}_statmap.nii.gz")
                    step.image(files[stat], self.geometry.image(values, estimate.mask))
            step.facts["maps"][name] = files | {"dof": estimate.dof, "space": self.runs[0].space}
        if found and not variant.parameter:
            self._coverage(step, variant.glm, min(int(e.mask.sum()) for e in found.values()))

    def evidence(self, step: Step, selection: str, found: Mapping[str, Estimate]) -> None:
        start = f"{self.runs[0].participant}/{shared_stem(self.runs)}_selection-{label(selection)}"
        step.facts.update(mask=f"{start}_mask.nii.gz", maps={})
        self._mask(step, step.facts["mask"], next(iter(found.values())))
        for glm, estimate in found.items():
            name = step.facts["maps"][glm] = f"{start}_model-{label(glm)}_stat-cvlme_statmap.nii.gz"
            step.image(name, self.geometry.image(estimate.maps["cvlme"], estimate.mask))

    def _mask(self, step: Step, name: str, estimate: Estimate) -> None:
        if not estimate.mask.any():
            raise InputError(
                f"No voxel has usable data in all of {listing(run.bold for run in self.runs)}. "
                "Look at the images, and add the run at fault to data.exclude."
            )
        step.image(name, self.geometry.mask_image(estimate.mask))

    def _coverage(self, step: Step, glm: str, analysed: int) -> None:
        in_all = int(self.mask.sum())
        step.facts["voxels"] = {
            "in any mask": self.in_any,
            "in every mask": in_all,
            "analysed": analysed,
        }
        if analysed < self.in_any:
            step.note(
                f"{self.runs[0].participant} (GLM {glm}): of {self.in_any:,} voxels, "
                f"{self.in_any - in_all:,} lie outside some run's mask, and {in_all - analysed:,} "
                "are constant, not finite or without a positive mean in some run. They are missing "
                "from the maps.",
                warn=analysed < 0.9 * self.in_any,
            )


def _note_comparison(step: Step, about: str, models: Mapping[str, Model]) -> None:
    single = [name for m in models.values() for name in sorted(set(m.task) - set(testable(m)))]
    if single:
        step.note(
            f"{about}: regressors that occur in one fold only cannot be cross-validated, so these "
            f"were removed from the data for every GLM: {listing(dict.fromkeys(single))}."
        )
    nuisance = {
        frozenset(name for design in model.designs for name in design if name not in model.task)
        for model in models.values()
    }
    if len(nuisance) > 1:
        step.note(
            f"{about}: the GLMs differ in confounds or drift. All of those were removed for every "
            "GLM, so only the task regressors are compared.",
            warn=True,
        )
