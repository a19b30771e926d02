"""Estimates of the steps' peak memory in GB, with a margin, from headers, masks and the plan."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from latentbold.core import limits
from latentbold.core.errors import InputError
from latentbold.dataset import Dataset
from latentbold.geometry.images import open_image
from latentbold.geometry.maps import load_map
from latentbold.plan.first_level import Glm
from latentbold.stages.analysis import Analysis
from latentbold.stages.model_selection import run as select_models
from latentbold.stages.table import Step
from latentbold.stages.voxelwise import Tested, tests_of
from latentbold.store.designs import ParticipantDesigns
from latentbold.store.group import Circularity, Conjunctions, GroupIndex, GroupMap
from latentbold.store.maps import ParticipantMaps
from latentbold.store.products import Product
from latentbold.store.studies import SavedStudy

PROCESS = 0.3
_GB = 2**30
_DESIGN_COPIES = 10


def peak_gb(step: Step, analysis: Analysis[Any], item: Any, threads: int) -> float:
    """Estimate a task's memory. A step that holds no images or maps takes that of a process."""
    estimates: dict[type[Product], Callable[..., float]] = {
        ParticipantDesigns: designs,
        ParticipantMaps: first_level,
        GroupMap: group_test,
        **dict.fromkeys([Conjunctions, GroupIndex, Circularity], largest_test),
    }
    if step.function is select_models:
        return model_selection(analysis, item, threads)
    return estimates[step.makes](analysis, item, threads) if step.makes in estimates else PROCESS


def designs(analysis: Analysis[Dataset], participant: str, threads: int) -> float:
    """A participant's designs are built one at a time."""
    widest = max(len(glm.regressors()) for glm in analysis.plan.glm.values())
    if widest < 100:  # too small to be worth opening the headers
        return PROCESS
    return PROCESS + 8 * _DESIGN_COPIES * sum(volumes_of(analysis, participant)) * widest / _GB


def first_level(analysis: Analysis[Dataset], participant: str, threads: int) -> float:
    """It holds a few runs' series, and each GLM's design, estimates and their covariances."""
    volumes = volumes_of(analysis, participant)
    voxels = _voxels(analysis.source.runs(participant)[0].mask)
    glms = [analysis.plan.glm[variant.glm] for variant in analysis.plan.variants]
    copies = min(len({(glm.smoothing_fwhm, glm.scaling == "none") for glm in glms}), 2)
    kept = sum(len(glm.regressors()) + 2 * len(glm.contrasts) + 2 for glm in glms)
    at_once = min(threads, len(volumes), limits.RUNS_AT_ONCE)
    singles = voxels * (at_once * (copies * max(volumes) + 2 * kept + 100) + 3 * kept)
    doubles = sum(
        _DESIGN_COPIES * sum(volumes) * len(glm.regressors())
        + limits.NOISE_CLASSES * (len(volumes) + 3) * pooled_estimates(glm) ** 2
        for glm in glms
    )
    return PROCESS + 1.2 * (4 * singles + 8 * doubles) / _GB


def group_test(analysis: Analysis[Any], tested: Tested, threads: int) -> float:
    """A test takes under three times its maps, and each thread some maps of permuted statistics."""
    test, voxels = analysis.plan.group_tests[tested.name], voxels_of(analysis)
    has_variances = isinstance(analysis.source, Dataset) or analysis.source.has_variances
    each = (2 if test.paired else 1) * (
        2 if has_variances and test.mixed_effects is not False else 1
    )
    regressors = len(test.covariates or test.design) + 1
    maps = 3 * each * sample_size(analysis, test.studies) + regressors**2 + 150 * threads
    return PROCESS + 4 * maps * voxels / _GB + 0.02 * (3 + regressors) * threads


def largest_test(analysis: Analysis[Any], item: None, threads: int) -> float:
    """For the steps that may repeat any test, or read its maps again."""
    tests = {tested.name: tested for tested in tests_of(analysis)}.values()
    return max((group_test(analysis, tested, threads) for tested in tests), default=PROCESS)


def model_selection(analysis: Analysis[Any], item: None, threads: int) -> float:
    """It reads everyone's map of evidence for each GLM and the baseline."""
    models = 1 + max(len(each.glms) for each in analysis.plan.model_selection.values())
    maps = models * len(analysis.participants)
    return PROCESS + 4 * maps * (3 * voxels_of(analysis) + 50_000 * threads) / _GB


def pooled_estimates(glm: Glm) -> int:
    """Count the estimates whose covariance is kept for each run."""
    rows = sum(1 if isinstance(each, str) else len(each) for each in glm.contrasts.values())
    return len(glm.regressors()) if glm.runs == "concatenate" else rows


def volumes_of(analysis: Analysis[Dataset], participant: str) -> list[int]:
    """Give the length of each of a participant's runs."""
    return [open_image(run.bold).shape[-1] for run in analysis.source.runs(participant)]


def voxels_of(analysis: Analysis[Any]) -> int:
    """Count the voxels of the first participant's mask or map."""
    source = analysis.source
    if isinstance(source, Dataset):
        return _voxels(source.runs(analysis.participants[0])[0].mask)
    path, mask = source.table.iloc[0][["path", "mask"]]
    return _voxels(Path(mask if isinstance(mask, str) else path))


def sample_size(analysis: Analysis[Any], studies: list[str]) -> int:
    """Count this study's participants and those of the studies pooled with it."""
    count = len(analysis.participants)
    for name in studies:
        with suppress(InputError):  # the group checks tell of it
            count += len(SavedStudy(name, analysis.plan.studies[name]).people)
    return count


def _voxels(path: Path) -> int:
    with suppress(InputError, OSError):  # the step that needs the file tells of it
        return _count(path, path.stat().st_mtime_ns)
    return 0


@lru_cache(maxsize=4)
def _count(path: Path, changed: int) -> int:
    return int(np.isfinite(load_map(path)[0]).sum())
