"""Run one of a plan's voxel-wise tests on its maps, and say what a reader should know of it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold.core.errors import Note, blame, listing
from latentbold.geometry.maps import read_mask
from latentbold.group.inference import GroupResult, infer
from latentbold.group.maps import Maps, load_files
from latentbold.group.model import GroupModel, VoxelTest
from latentbold.group.search import Settings
from latentbold.group.settings import Thresholding
from latentbold.stats.permutation import KINDS


def run_test(test: VoxelTest, threads: int) -> tuple[GroupResult, list[Note]]:
    """Read a test's maps, and test them."""
    with blame(test.model.title):
        return _run(test.model, test.region, test.radius, test.seed, threads)


def _run(
    model: GroupModel, region: Path | None, radius: float | None, seed: int, threads: int
) -> tuple[GroupResult, list[Note]]:
    data = load_files(model.maps, threads, model.test.min_coverage)
    result = infer(
        data,
        model.design,
        Settings(**dict(model.test.part(Thresholding)), seed=seed),
        region=read_mask(region) if region else None,
        radius=radius,
        variance_groups=model.variance_groups,
        equal_variances=model.test.mixed_effects is False,
        threads=threads,
    )
    warnings = (Note(text, True) for text in _warnings(model, data, result))
    return result, [*model.notes, *_coverage_notes(model, data, result), *warnings]


def surviving(clusters: pd.DataFrame, labels: np.ndarray, other: GroupResult) -> pd.DataFrame:
    """Count the voxels of each significant cluster that another test finds with the same sign."""
    found = other.image("thresholded").get_fdata()
    clusters = clusters[clusters["significant"] == 1].rename(columns={"peak_F": "peak_t"})
    peaks = zip(clusters["cluster"], clusters["peak_t"], strict=True)
    counts = [int((found[labels == cluster] * peak > 0).sum()) for cluster, peak in peaks]
    table = clusters[["x", "y", "z", "cluster", "n_voxels"]]
    return table.astype({"cluster": int, "n_voxels": int}).assign(n_surviving=counts)


def _coverage_notes(model: GroupModel, data: Maps, result: GroupResult) -> Iterator[Note]:
    """Tell of voxels that are tested without someone, and of those that too few have."""
    if data.counts is None or data.coverage is None or not result.mask.any():
        return
    lost = int(((data.counts > 0) & ~result.mask).sum()) - result.details["n_constant"]
    partial = int((data.counts[result.mask] < len(data.values)).sum())
    if lost or partial:
        least, typical = data.coverage.argmin(), np.median(data.coverage)
        text = (
            f"{model.title}: {partial:,} of {result.mask.sum():,} voxels are tested without those "
            f"who lack them, and {lost:,} more are not tested because too few have them. "
            f"{model.participants[least]} has the fewest: {data.coverage[least]:,}, against a "
            f"typical {typical:,.0f}."
        )
        yield Note(text, warn=min(data.mask.sum(), data.coverage[least]) < 0.8 * typical)
    counts = zip(model.participants, result.details["negligible"], strict=True)
    if imprecise := [f"{who} (at {count:,} voxels)" for who, count in counts if count]:
        yield Note(f"{model.title}: too imprecise to carry any weight: {listing(imprecise, 8)}.")


def _warnings(model: GroupModel, data: Maps, result: GroupResult) -> Iterator[str]:
    title, details, test = model.title, result.details, model.test
    if details["correction"] != test.correction:
        yield (
            f"group.{model.name}: the images are a list of regions, which form no clusters, so "
            "peak_permutation corrects over them."
        )
    if details["n_constant"]:
        yield f"{title}: {details['n_constant']:,} voxels that do not vary were left out."
    if not details["n_searched"]:
        yield f"{title} is not testable: its mask holds no voxel with data."
    rearranged = KINDS.get(details.get("rearranged", ""))
    tails = 2 if test.tail == "two" else 1
    if rearranged and rearranged.exact and tails / details["permutations"] > test.level:
        yield (
            f"group.{model.name}: {len(model.participants)} participants are too few for a "
            f"permutation test to be sure of reaching p = {test.level:g}, whatever the data."
        )
    if details["understated"] and not (rearranged and rearranged.flips):
        yield (
            f"{title}: those who weigh most in the effect are the most variable, so its p values "
            "are too small. Use the default correction, `mixed_effects` and `variance_by`."
        )
