"""What a test in a region is made on: each participant's value, and what is known of its noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentbold.roi.settings import Hypothesis, RoiTests
from latentbold.roi.statistics import Precision, RegionTest, region_test
from latentbold.stats.group_design import GroupDesign

SERIES_VARIANCE, VOXEL_VARIANCE = "variance", "voxel_variance"


def precision_of(
    tables: Sequence[pd.DataFrame], options: RoiTests, groups: np.ndarray | None = None
) -> Precision:
    """Take the best variances that everyone with a value has, in one contrast or two subtracted.

    The variance of a region's mean series is exact. The mean of its voxels' variances is too large
    by an unknown factor, and a sum of two variances leaves out their covariance.
    """
    groups = None if options.pool_variances else groups
    if not options.mixed_effects:
        return Precision(groups=groups, equal=groups is None)
    present = np.all([table["value"].notna() for table in tables], axis=0)
    for name in (SERIES_VARIANCE, VOXEL_VARIANCE):
        if all(name in table for table in tables):
            variances = np.sum([table[name].to_numpy(float) for table in tables], axis=0)
            if (variances[present] > 0).all():
                return Precision(variances, name == VOXEL_VARIANCE or len(tables) > 1, groups)
    return Precision(groups=groups)


@dataclass(frozen=True)
class Evidence:
    """What a hypothesis is tested on. `participants` are in the order of the values and design."""

    hypothesis: Hypothesis
    participants: list[str]
    values: np.ndarray
    coverage: float
    design: GroupDesign | None
    precision: Precision

    @classmethod
    def of(
        cls,
        hypothesis: Hypothesis,
        tables: Sequence[pd.DataFrame],
        options: RoiTests,
        design: GroupDesign | None = None,
        groups: np.ndarray | None = None,
    ) -> "Evidence":
        """Take the region's rows by participant: those of one contrast, or of two to subtract."""
        values = tables[0]["value"] - tables[1]["value"] if len(tables) > 1 else tables[0]["value"]
        coverage, precision = tables[0]["coverage"].mean(), precision_of(tables, options, groups)
        return cls(
            hypothesis, list(values.index), values.to_numpy(float), coverage, design, precision
        )

    def test(self, permutations: int, seed: int) -> RegionTest:
        """Test the hypothesis in its direction."""
        sign, bound = self.hypothesis.sign, self.hypothesis.equivalence
        return region_test(
            self.values, self.design, sign, permutations, bound, seed, self.precision
        )
