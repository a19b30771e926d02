"""Where several effects coincide: the minimum statistic (Nichols et al., 2005)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from latentbold.core.errors import InputError, Note
from latentbold.core.settings import Probability, Several
from latentbold.core.validation import checked
from latentbold.geometry.maps import ImageLike
from latentbold.group import clusters
from latentbold.group.distributions import Distribution
from latentbold.group.inference import GroupResult, infer
from latentbold.group.maps import Maps, load_files, load_maps
from latentbold.group.resemblance import pair_correlation
from latentbold.group.search import Settings
from latentbold.group.settings import MIN_COVERAGE, Conjunction
from latentbold.group.study import MapFiles
from latentbold.group.terms import Pair, TMap

_CLEAR_CORRELATION = 0.1


@checked
def conjunction(
    t_maps: Maps,
    dofs: Several[PositiveFloat],
    null: Literal["conjunction", "global"] = "conjunction",
    p: Probability = 0.001,
    min_voxels: PositiveInt = 1,
    tail: Literal["positive", "negative"] = "positive",
) -> GroupResult:
    """Test the weakest of several t maps at each voxel, one-tailed and uncorrected.

    Rejecting the conjunction null shows that every effect is present. Rejecting the global null,
    which assumes independent maps, shows only that at least one is. Each map is judged on its own
    degrees of freedom, and the largest p value decides.
    """
    t_maps = t_maps.within(~np.isnan(t_maps.values).any(axis=0))
    sign, mask = -1 if tail == "negative" else 1, t_maps.mask
    heights = sign * t_maps.values
    largest = np.max([Distribution(d).tail(t) for d, t in zip(dofs, heights, strict=True)], axis=0)
    chance = largest ** len(dofs) if null == "global" else largest
    weakest = heights.min(axis=0)
    neighbourhood = clusters.Neighbourhood(t_maps.geometry, mask)
    labels = neighbourhood.label(weakest, chance < p, min_voxels)
    peaks = neighbourhood.peaks(weakest, labels)
    table = clusters.cluster_table(peaks, labels, sign * weakest)
    table = table.assign(
        p_corrected=np.nan, peak_p_uncorrected=chance[table["voxel"]], significant=True
    )
    peaks["t"] = sign * weakest[peaks["voxel"]]
    values = {"t": sign * weakest, "p": chance, "clusters": labels}
    values["thresholded"] = values["t"] * (labels > 0)
    table, peaks = table.drop(columns="voxel"), peaks.drop(columns="voxel")
    return GroupResult(mask, t_maps.geometry, values, table, peaks, {"n_searched": len(labels)})


def conjoin(
    sources: Sequence[TMap | MapFiles], spec: Conjunction, threads: int
) -> tuple[GroupResult, GroupResult | None, list[float]]:
    """Run one of a plan's conjunctions. Also give the degrees of freedom of its maps.

    Under the global null, the second result is that of the conjunction null, and each cluster
    counts its voxels that pass that too.
    """
    maps, dofs = _load_terms(sources, MIN_COVERAGE if spec.mixed_effects else 1, threads)
    result = conjunction(maps, dofs, spec.null, spec.p, spec.min_voxels, spec.tail)
    if spec.null == "conjunction":
        return result, None, dofs
    strict = conjunction(maps, dofs, "conjunction", spec.p, spec.min_voxels, spec.tail)
    both = result.values["clusters"][strict.values["clusters"] > 0]
    counts = np.bincount(both, minlength=len(result.clusters) + 1)[1:]
    result.clusters["n_voxels_conjunction_null"] = counts
    return result, strict, dofs


def _load_terms(
    sources: Sequence[TMap | MapFiles], min_coverage: float, threads: int
) -> tuple[Maps, list[float]]:
    """Read finished t maps, and make those of plain means. Also give their degrees of freedom."""
    found: list[tuple[ImageLike, Path | None, float, bool]] = []
    for source in sources:
        if isinstance(source, TMap):
            found.append((source.z or source.path, source.mask, source.dof, bool(source.z)))
        else:
            maps = load_files([source], threads, min_coverage)
            mean = infer(maps, settings=Settings(correction="none"), threads=threads)
            is_z = mean.details["n_partial"] > 0
            found.append((mean.image("z" if is_z else "t"), None, mean.details["dof"], is_z))
    images, masks, dofs, are_z = zip(*found, strict=True)
    maps = load_maps(images, masks, min_coverage=1)
    for row, dof, is_z in zip(maps.values, dofs, are_z, strict=True):
        if is_z:
            row[:] = Distribution(dof).equivalent(row, np.array(np.inf))
    return maps, list(dofs)


def require_independent(pair: Pair, threads: int) -> list[Note]:
    """Refuse the global null for maps whose residuals are clearly correlated."""
    r, p = pair_correlation(pair, threads)
    found = f"the residuals of {pair.titles[0]} and {pair.titles[1]} correlate at r = {r:.2f}"
    if abs(r) > _CLEAR_CORRELATION and p < 0.01:
        raise InputError(
            f'the global null assumes independent maps, but {found}. Use null = "conjunction".'
        )
    return [Note(f"The global null assumes independent maps; {found}.")] if pair.same_study else []


def overlap(first: np.ndarray, second: np.ndarray) -> tuple[int, float]:
    """The voxels that two boolean maps share, and their Dice coefficient (NaN if empty)."""
    shared, total = int((first & second).sum()), int(first.sum() + second.sum())
    return shared, 2 * shared / total if total else np.nan
