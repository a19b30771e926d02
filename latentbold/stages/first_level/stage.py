"""Each participant's contrast and evidence maps, and the tables that list them."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import pandas as pd

from latentbold.core import limits
from latentbold.dataset import Run, Step
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import read_volume
from latentbold.stages.analysis import Analysis
from latentbold.stages.design import exclusions
from latentbold.stages.design.stage import facts, kept_runs
from latentbold.stages.design.variants import Variant, variants

SETTINGS = {"noise_model", "smoothing_fwhm", "scaling", "runs", "combine"}
MAP_COLUMNS = [
    *("participant_id", "contrast", "path", "variance", "mask", "dof", "space"),
    *("sweep_parameter", "sweep_value", "modulator_sd"),
]
EVIDENCE_COLUMNS = ["participant_id", "selection", "glm", "path", "mask"]


def _fitted(analysis: Analysis) -> list[Variant]:
    return [v for v in variants(analysis.plan) if analysis.plan.glm[v.glm].contrasts]


def _model_inputs(analysis: Analysis, participant: str, variant: Variant) -> dict[str, Any]:
    design = facts(analysis, participant, f"design {variant.key}")
    return {
        "designs": [analysis.results.root / name for name in design["files"]],
        "task": design["task"],
        "settings": analysis.plan.glm[variant.glm].model_dump(include=SETTINGS),
    }


def fingerprint(analysis: Analysis, participant: str) -> None:
    """Hash a participant's images, in a step that an idle processor can take early."""
    images = [run.bold for run in analysis.dataset.runs(participant)]
    with analysis.results.step("images", participant, images=images):
        pass


def fit(analysis: Analysis, participant: str, threads: int = 1) -> None:
    """Bring a participant's GLMs, sweeps and model evidence up to date, from one read.

    `design.build` must have run for the participant.
    """
    runs = kept_runs(analysis, participant)
    if not runs:
        return
    fingerprint(analysis, participant)
    images = [[run.name, run.space, run.bold, run.mask] for run in runs]
    analysis.results.records(participant)  # recalls the hashes of images that have not changed
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(analysis.results.hashes, [run.bold for run in runs]))
    with ExitStack() as stack:

        def open_step(key: str, **inputs: Any) -> Step:
            step = analysis.results.step(key, participant, images=images, **inputs)
            return stack.enter_context(step)

        glms = {
            variant: open_step(
                f"maps {variant.key}",
                model=_model_inputs(analysis, participant, variant),
                contrasts=facts(analysis, participant, f"design {variant.key}")["contrasts"],
            )
            for variant in _fitted(analysis)
        }
        selections = {
            name: open_step(
                f"evidence {name}",
                models={g: _model_inputs(analysis, participant, Variant(g)) for g in chosen.glms},
            )
            for name, chosen in analysis.plan.model_selection.items()
        }
        glms = {variant: step for variant, step in glms.items() if not step.current}
        selections = {name: step for name, step in selections.items() if not step.current}
        if glms or selections:
            from latentbold.stages.first_level.maps import write_maps  # imports nilearn

            write_maps(analysis, runs, glms, selections, threads)


def memory_gb(analysis: Analysis, participant: str, threads: int = 1) -> float:
    """Estimate the peak memory of `fit`, with a margin."""
    runs: list[Run] = analysis.dataset.runs(participant)
    voxels = int((read_volume(runs[0].mask)[0] > 0).sum())
    volumes = max(open_image(run.bold).shape[-1] for run in runs)
    glms = [analysis.plan.glm[variant.glm] for variant in variants(analysis.plan)]
    copies = min(len({(glm.smoothing_fwhm, glm.scaling == "none") for glm in glms}), 2)
    kept = sum(len(glm.regressors()) + 2 * len(glm.contrasts) + 2 for glm in glms)
    at_once = min(threads, len(runs), limits.RUNS_AT_ONCE)
    numbers = at_once * (copies * volumes + 2 * kept + 100) + 3 * kept
    return 0.35 + 1.2 * 4 * voxels * numbers / 2**30


def collect(analysis: Analysis, participants: Sequence[str]) -> None:
    """Write `contrast_maps.tsv` and `evidence_maps.tsv`, which the group stage works from."""
    maps, evidence = [], []
    for name in participants:
        if not facts(analysis, name, exclusions.STEP)["kept"]:
            continue
        for variant in _fitted(analysis):
            sds = facts(analysis, name, f"design {variant.key}")["modulator_sd"]
            for contrast, found in facts(analysis, name, f"maps {variant.key}")["maps"].items():
                if "effect" in found:
                    files = [found[key] for key in ("effect", "variance", "mask", "dof", "space")]
                    sweep = [variant.parameter, variant.value]
                    maps.append([name, f"{variant.glm}.{contrast}", *files, *sweep, sds[contrast]])
        for selection in analysis.plan.model_selection:
            found = facts(analysis, name, f"evidence {selection}")
            evidence += [[name, selection, *pair, found["mask"]] for pair in found["maps"].items()]
    with analysis.results.step("first-level maps", maps=maps, evidence=evidence) as step:
        if not step.current:
            step.table("contrast_maps.tsv", pd.DataFrame(maps, columns=MAP_COLUMNS))
            if analysis.plan.model_selection:
                step.table("evidence_maps.tsv", pd.DataFrame(evidence, columns=EVIDENCE_COLUMNS))
