"""The real power of the replications that `replicate` sizes, after a significant first study.

python -m benchmarks.verdicts.replication [STUDIES]   (default 1000 for each effect)
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

from latentbold import roi
from latentbold.authoring.findings import SMALLEST, Finding
from latentbold.roi.settings import Hypothesis

N, LEVEL = 20, 0.05
HYPOTHESIS = Hypothesis(contrast="c", roi="r", sign="positive")


def power(n, d):
    return stats.nct.sf(stats.t.isf(LEVEL, n - 1), n - 1, d * np.sqrt(n))


def sized(d, studies):
    """Size a replication of each of several first studies that supported the hypothesis."""
    tests = stats.ttest_1samp(
        np.random.default_rng(0).normal(d, 1, (N, 10 * studies)), 0, alternative="greater"
    )
    rows = [
        Finding(HYPOTHESIS, {"t": t, "n": N, "dof": N - 1}, passed_at=LEVEL).power(0.2)
        for t in tests.statistic[tests.pvalue <= LEVEL][:studies]
    ]
    table = pd.DataFrame(rows)
    return table.assign(
        naive=table["effect_size"].map(roi.sample_size), power=power(table["n_80"], d)
    )


def main(studies=1000):
    for d in (0.3, 0.4, 0.5, 0.8):
        table = sized(d, int(studies))
        print(
            f"d = {d}: needs {roi.sample_size(d)}; sized {table['n_80'].median():.0f}, "
            f"median power {table['power'].median():.0%}, "
            f"at least 80% in {(table['power'] >= 0.8).mean():.0%}, "
            f"by the smallest effect in {(table['basis'] == SMALLEST).mean():.0%}; uncorrected "
            f"{table['naive'].median():.0f}, power {np.median(power(table['naive'], d)):.0%}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
