"""What a correction for multiple comparisons is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes
from pydantic import NonNegativeInt

from latentbold.core.validation import dataclass_of
from latentbold.geometry.base import Geometry
from latentbold.group import smoothness
from latentbold.group.clusters import Neighbourhood
from latentbold.group.distributions import Distribution
from latentbold.group.fitting import VoxelFit
from latentbold.group.permutation import NullModel
from latentbold.group.random_fields import RandomField, resel_counts, sphere_resels
from latentbold.group.settings import Thresholding
from latentbold.stats.permutation import Rearrangements, p_values

_UNDERSTATED = 1.15


class _Seeded(Thresholding):
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class Settings(dataclass_of(_Seeded)):  # type: ignore[misc]
    """How a map is tested. The fields mean what they do in a plan's `[group.*]`."""


@dataclass(frozen=True)
class Search:
    """A fit over the analysis `mask`, and the `region` of it that is searched.

    `radius` is that of the region in mm, if it is one sphere. With `equal_variances`, residuals are
    permuted where they can be; otherwise their signs are flipped.
    """

    fit: VoxelFit
    region: np.ndarray
    mask: np.ndarray
    geometry: Geometry
    radius: float | None
    settings: Settings
    equal_variances: bool
    threads: int

    @cached_property
    def searched(self) -> np.ndarray:
        """Which of the mask's voxels are searched."""
        return self.region[self.mask]

    @cached_property
    def statistic(self) -> np.ndarray:
        """t or F at the voxels searched."""
        return self.fit.statistic[self.searched]

    @property
    def understated(self) -> bool:
        """Whether assuming equal variances would clearly understate that of the effect."""
        return self.fit.understatement > _UNDERSTATED

    @cached_property
    def distribution(self) -> Distribution:
        """The statistic's distribution at one voxel, under the null."""
        design = self.fit.design
        return Distribution(design.dof, len(design.contrast) if design.is_f else None)

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        """Which of the voxels searched touch one another."""
        return Neighbourhood(self.geometry, self.region)

    @property
    def voxel_mm(self) -> np.ndarray:
        """The voxel's size along each axis."""
        return voxel_sizes(self.geometry.affine)

    @property
    def two_tailed(self) -> bool:
        """Whether both signs are searched."""
        return self.settings.tail == "two" and not self.fit.design.is_f

    @property
    def sign(self) -> int:
        """-1 where only negative effects are searched, otherwise 1."""
        return -1 if self.settings.tail == "negative" else 1

    @cached_property
    def height(self) -> np.ndarray:
        """The statistic, turned so that larger is more extreme, as if no one were missing."""
        return self.turned(
            self.distribution.equivalent(self.statistic, self.fit.dof[self.searched])
        )

    def turned(self, statistic: np.ndarray) -> np.ndarray:
        """Turn values so that larger is more extreme."""
        return np.abs(statistic) if self.two_tailed else self.sign * statistic

    @cached_property
    def threshold(self) -> float:
        """The cluster-forming height."""
        return self.distribution.threshold(self.settings.cluster_p / (1 + self.two_tailed))

    @cached_property
    def clusters(self) -> np.ndarray:
        """Each voxel's cluster above the threshold, or 0."""
        return self.neighbourhood.label(self.statistic, self.height > self.threshold)

    def uncorrected(self, height: np.ndarray) -> np.ndarray:
        """The p value of each height at a single voxel."""
        return (1 + self.two_tailed) * self.distribution.tail(height)

    def as_t(self, statistic: np.ndarray | float) -> np.ndarray:
        """Take the root of F, which has the scale of t. Permutations work on that scale."""
        return np.asarray(np.sqrt(statistic) if self.fit.design.is_f else statistic)

    def permute(
        self, observed: np.ndarray, measure: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Give observed values their p values, against a measure of each rearranged map."""
        fit, settings = self.fit, self.settings
        unequal = not self.equal_variances
        flips = unequal or fit.weighted or (self.understated and fit.design.compares_groups)
        ways = Rearrangements(fit.design, settings.permutations, settings.seed, flips)
        null = NullModel(fit, self.searched, unequal).distribution(ways, measure, self.sign)
        # The arrangement observed, and any mirror image of it, must tie with it despite rounding.
        null[np.isclose(null, null[0], rtol=1e-6)] = observed.max()
        return p_values(observed, null), {"permutations": ways.count, "rearranged": ways.kind}

    def permute_clusters(self, by_mass: bool) -> "Corrected":
        """Test each cluster's extent, or its mass above the threshold, by permutation."""
        threshold, neighbourhood = float(self.as_t(self.threshold)), self.neighbourhood
        excess = (self.as_t(self.height) - threshold).clip(0) if by_mass else self.clusters > 0
        p, details = self.permute(
            np.bincount(self.clusters, excess),
            lambda maps: neighbourhood.largest_cluster(maps, threshold, self.two_tailed, by_mass),
        )
        return self.by_cluster(p, **details)

    def random_field(self) -> tuple[RandomField, np.ndarray, dict[str, Any]]:
        """Estimate the field over the search region, and its FWHM in voxels."""
        fwhm = smoothness.spm_fwhm(self.fit.residuals(), self.mask)
        if self.radius is None:
            resels = resel_counts(self.region, fwhm)
        else:
            resels = sphere_resels(self.radius, fwhm * self.voxel_mm)
        field = RandomField(self.distribution, resels, len(self.height), 1 + self.two_tailed)
        described = smoothness.describe(fwhm * self.voxel_mm)
        return field, fwhm, {"smoothness": described, "resels": resels[3]}

    def by_cluster(self, p: np.ndarray | None, **details: Any) -> "Corrected":
        """The outcome of a test that gives each cluster, counting from 0, a p value, or none."""
        passing = self.clusters > 0
        details = {"threshold": self.threshold, **details}
        return Corrected(
            None if p is None else np.where(passing, p[self.clusters], 1.0), passing, details
        )

    def by_voxel(self, p: np.ndarray, **details: Any) -> "Corrected":
        """The outcome of a test that gives each voxel a p value."""
        return Corrected(p, p <= self.settings.level, details)


@dataclass(frozen=True)
class Corrected:
    """Each voxel's corrected p (None if uncorrected), the voxels to list, and facts to report."""

    p: np.ndarray | None
    passing: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)
