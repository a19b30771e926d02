"""A voxel-wise test across participants, corrected for the voxels searched."""

from dataclasses import dataclass, replace
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt

from latentbold.core.errors import InputError
from latentbold.core.validation import checked
from latentbold.geometry.base import Geometry, unmask
from latentbold.group import clusters, corrections, variances
from latentbold.group.maps import Maps
from latentbold.group.search import Corrected, Search, Settings
from latentbold.stats import linear_model
from latentbold.stats.group_design import GroupDesign, one_sample

_UNDERSTATED = 1.15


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
    estimable = linear_model.is_estimable(design, ~np.isnan(maps.values))
    maps = maps.within(estimable)
    varies = np.isfinite(linear_model.fit(maps.values, design, _equal(maps)).statistic)
    maps = maps.within(varies)
    weights = _variances(maps, design, variance_groups, threads) if varies.any() else None
    fit = linear_model.fit(maps.values, design, weights)

    region = maps.mask if region is None else region & maps.mask
    searched, local = region[maps.mask], fit
    if not searched.all():
        if weights is not None and weights.shape == maps.values.shape:
            weights = weights[:, searched]
        local = linear_model.fit(maps.values[:, searched], design, weights)
    understated = variances.understatement(fit) > _UNDERSTATED
    flips = not equal_variances or (understated and design.compares_groups)
    if not equal_variances and not local.weighted:
        local = replace(local, null_residuals=variances.own_residuals(local))
    search = Search(
        local, region, fit.residuals, maps.mask, maps.geometry, radius, settings, flips, threads
    )
    correction = settings.correction
    if corrections.find(correction).NEEDS_NEIGHBOURS and not maps.geometry.is_anatomical:
        correction = "peak_permutation"
    outcome = Corrected(np.ones(0), np.zeros(0, bool))
    if searched.any():
        outcome = corrections.find(correction).correct(search)
    details = {
        "correction": correction,
        "dof": design.dof,
        "n_searched": int(searched.sum()),
        "n_constant": int((~varies).sum()),
        "n_partial": int((fit.dof < design.dof).sum()),
        "negligible": (~np.isnan(maps.values) & ~fit.present).sum(axis=1).tolist(),
        "understated": understated,
    }
    return _result(maps, fit, search, outcome, details | outcome.details)


def _check(maps: Maps, design: GroupDesign, settings: Settings) -> None:
    if len(design.matrix) != len(maps.values):
        raise InputError(f"The design has {len(design.matrix)} rows for {len(maps.values)} maps.")
    design.require_dof(settings.correction)
    if design.is_f and settings.tail != "two":
        raise InputError(f"An F test has no direction, so its tail cannot be '{settings.tail}'.")


def _equal(maps: Maps) -> np.ndarray | None:
    """Variances that only leave out those who are missing at a voxel, if anyone is."""
    missing = np.isnan(maps.values)
    return np.where(missing, np.inf, 1.0) if missing.any() else None


def _variances(
    maps: Maps, design: GroupDesign, groups: np.ndarray | None, threads: int
) -> np.ndarray | None:
    found = _equal(maps)
    if maps.variances is not None:
        within = np.where(np.isnan(maps.values), np.inf, maps.variances)
        found = within + variances.between_variance(maps.values, within, design, threads)
        if maps.min_coverage < 1:
            found = variances.without_negligible(found, design)
    if groups is not None:
        relative = variances.group_variances(linear_model.fit(maps.values, design, found), groups)
        found = relative if found is None else found * relative
    return found


def _result(
    maps: Maps,
    fit: linear_model.LinearFit,
    search: Search,
    outcome: Corrected,
    details: dict[str, Any],
) -> GroupResult:
    settings, statistic = search.settings, search.fit.statistic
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

    searched = search.region[maps.mask]
    surviving = np.where(np.isin(labels, table["cluster"][table["significant"]]), labels, 0)
    even = search.distribution.equivalent(fit.statistic, fit.dof)
    values = {"F": fit.statistic} if fit.design.is_f else {"effect": fit.effect, "t": fit.statistic}
    values |= {"z": search.distribution.z(even), "p": search.uncorrected(search.turned(even))}
    values["clusters"] = unmask(surviving, searched)
    values["thresholded"] = fit.statistic * (values["clusters"] > 0)
    if outcome.p is not None:
        values["pcorr"] = np.where(searched, unmask(outcome.p, searched), 1)
    table, peaks = table.drop(columns="voxel"), peaks.drop(columns="voxel")
    return GroupResult(maps.mask, maps.geometry, values, table, peaks, details, maps.counts)
