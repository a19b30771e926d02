"""A voxel-wise test across participants, corrected for the voxels searched."""

from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from latentbold.core.errors import InputError
from latentbold.core.validation import checked
from latentbold.geometry.base import Geometry, unmask
from latentbold.group import clusters, corrections
from latentbold.group.fitting import VoxelFit
from latentbold.group.maps import Maps
from latentbold.group.search import Corrected, Search, Settings
from latentbold.stats.group_design import GroupDesign, one_sample


@dataclass(frozen=True)
class GroupResult:
    """The outcome of a voxel-wise test.

    Attributes
    ----------
    mask : ndarray
        The analysis mask: voxels that enough participants have, and that vary between them.
    values : dict of str to ndarray
        One value for each voxel of the mask: `effect` and `t` (or `F`), `z`, `p` (uncorrected),
        `pcorr` (unless uncorrected), `thresholded`, and `clusters` (the significant ones' numbers).
    clusters, peaks : DataFrame
        One row a cluster, significant or not, and one row a peak.
    details : dict
        Facts about the test, such as the number of permutations. `n_searched` is 0 if the search
        region holds none of the mask, and then nothing was tested. `n_partial` voxels were tested
        without someone, so their t or F has fewer degrees of freedom; z and p allow for that.
        `negligible` counts, for each participant, the voxels where they have next to no weight.
    counts : ndarray or None
        How many participants have each voxel of the whole image.
    """

    mask: np.ndarray
    geometry: Geometry
    values: dict[str, np.ndarray]
    clusters: pd.DataFrame
    peaks: pd.DataFrame
    details: dict[str, Any]
    counts: np.ndarray | None = None

    @property
    def affine(self) -> np.ndarray:
        """The affine of the maps."""
        return self.geometry.affine

    def image(self, name: str) -> nib.Nifti1Image:
        """One of `values` as an image: 0 outside the mask, or 1 for p values."""
        return self.geometry.image(self.values[name], self.mask, float(name in ("p", "pcorr")))


@checked
def infer(
    maps: Maps,
    design: GroupDesign | None = None,
    settings: Settings | None = None,
    *,
    region: np.ndarray | None = None,
    radius: PositiveFloat | None = None,
    variance_groups: np.ndarray | None = None,
    equal_variances: bool = False,
    threads: PositiveInt = 1,
) -> GroupResult:
    """Test an effect at every voxel. Maps that carry variances get a mixed-effects test.

    A list of regions forms no clusters, so `peak_permutation` stands in for any spatial correction.

    Parameters
    ----------
    design : GroupDesign
        Its rows in the order of the maps. Default: a one-sample test.
    region : boolean 3D array
        Search and correct within this small volume. `radius` (mm) says that it is one sphere.
    variance_groups : array
        A label for each participant; each label gets its own variance.
    equal_variances : bool
        Permute residuals where the design allows it, which assumes that participants are equally
        noisy. By default their signs are flipped, which does not.
    """
    design, settings = design or one_sample(len(maps.values)), settings or Settings()
    _check(maps, design, settings)
    fit = VoxelFit(maps, design, variance_groups, threads)
    mask = np.zeros_like(maps.mask)
    mask.flat[np.flatnonzero(maps.mask)[fit.columns]] = True
    region = mask if region is None else region & mask
    search = Search(fit, region, mask, maps.geometry, radius, settings, equal_variances, threads)
    correction = settings.correction
    if corrections.find(correction).NEEDS_NEIGHBOURS and not maps.geometry.is_anatomical:
        correction = "peak_permutation"
    outcome = Corrected(np.ones(0), np.zeros(0, bool))
    if region.any():
        outcome = corrections.find(correction).correct(search)
    details = {
        "correction": correction,
        "dof": design.dof,
        "n_searched": int(region.sum()),
        "n_constant": fit.n_constant,
        "n_partial": int((fit.dof < design.dof).sum()),
        "negligible": fit.negligible.tolist(),
        "understated": search.understated,
    }
    return _result(maps, search, outcome, details | outcome.details)


def _check(maps: Maps, design: GroupDesign, settings: Settings) -> None:
    if len(design.matrix) != len(maps.values):
        raise InputError(f"The design has {len(design.matrix)} rows for {len(maps.values)} maps.")
    design.require_dof(settings.correction)
    if design.is_f and settings.tail != "two":
        raise InputError(f"An F test has no direction, so its tail cannot be '{settings.tail}'.")


def _result(maps: Maps, search: Search, outcome: Corrected, details: dict[str, Any]) -> GroupResult:
    fit, settings, statistic = search.fit, search.settings, search.statistic
    labels = search.neighbourhood.label(statistic, outcome.passing, settings.min_voxels)
    peaks = search.neighbourhood.peaks(search.height, labels)
    for_voxel = {
        "p_corrected": np.full(len(labels), np.nan) if outcome.p is None else outcome.p,
        "peak_p_uncorrected": search.uncorrected(search.height),
    }
    table = clusters.cluster_table(peaks, labels, statistic)
    table = table.assign(**{name: values[table["voxel"]] for name, values in for_voxel.items()})
    table["significant"] = outcome.p is None or table["p_corrected"] <= settings.level
    peaks["t"] = statistic[peaks["voxel"]]

    searched = search.searched
    surviving = np.where(np.isin(labels, table["cluster"][table["significant"]]), labels, 0)
    even = search.distribution.equivalent(fit.statistic, fit.dof)
    values = {"F": fit.statistic} if fit.design.is_f else {"effect": fit.effect, "t": fit.statistic}
    values |= {"z": search.distribution.z(even), "p": search.uncorrected(search.turned(even))}
    values["clusters"] = unmask(surviving, searched)
    values["thresholded"] = fit.statistic * (values["clusters"] > 0)
    if outcome.p is not None:
        values["pcorr"] = np.where(searched, unmask(outcome.p, searched), 1)
    table, peaks = table.drop(columns="voxel"), peaks.drop(columns="voxel")
    return GroupResult(search.mask, maps.geometry, values, table, peaks, details, maps.counts)
