"""What a correction for multiple comparisons is given, and what it returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from nibabel.affines import voxel_sizes

from latentbold.geometry.base import Geometry
from latentbold.group.clusters import Neighbourhood
from latentbold.group.distributions import Distribution
from latentbold.stats.linear_model import LinearFit


@dataclass(frozen=True)
class Settings:
    """How a map is tested. The fields mean what they do in a plan's `[group.*]`."""

    correction: str = "cluster_permutation"
    tail: Literal["two", "positive", "negative"] = "two"
    cluster_p: float = 0.001
    level: float = 0.05
    min_voxels: int = 1
    permutations: int = 10000
    acf: Literal["mixed", "gaussian"] = "mixed"
    seed: int = 0


@dataclass(frozen=True)
class Search:
    """A fit over the voxels searched, with the whole analysis mask's residuals for smoothness.

    `radius` is that of the search region in mm, if it is one sphere.
    """

    fit: LinearFit
    region: np.ndarray
    residuals: np.ndarray
    mask: np.ndarray
    geometry: Geometry
    radius: float | None
    settings: Settings
    threads: int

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
        """The statistic, turned so that larger is more extreme."""
        return np.abs(self.fit.statistic) if self.two_tailed else self.sign * self.fit.statistic

    @cached_property
    def threshold(self) -> float:
        """The cluster-forming height."""
        return self.distribution.threshold(self.settings.cluster_p / (1 + self.two_tailed))

    @cached_property
    def clusters(self) -> np.ndarray:
        """Each voxel's cluster above the threshold, or 0."""
        return self.neighbourhood.label(self.fit.statistic, self.height > self.threshold)

    def uncorrected(self, height: np.ndarray) -> np.ndarray:
        """The p value of each height at a single voxel."""
        return (1 + self.two_tailed) * self.distribution.tail(height)

    def by_cluster(self, p: np.ndarray, **details: Any) -> "Corrected":
        """The outcome of a test that gives each cluster, counting from 0, a p value."""
        passing = self.clusters > 0
        details = {"threshold": self.threshold, **details}
        return Corrected(np.where(passing, p[self.clusters], 1.0), passing, details)

    def by_voxel(self, p: np.ndarray, **details: Any) -> "Corrected":
        """The outcome of a test that gives each voxel a p value."""
        return Corrected(p, p <= self.settings.level, details)


@dataclass(frozen=True)
class Corrected:
    """Each voxel's corrected p (None if uncorrected), the voxels to list, and facts to report."""

    p: np.ndarray | None
    passing: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)
