"""How often each correction finds something in simulated maps that hold no effect.

Run: python benchmarks/family_wise_error.py [analyses [scenario [method ...]]]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from latentbold import group

SHAPE, PARTICIPANTS, PERMUTATIONS = (22, 24, 20), 20, 200
MASK = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, n) for n in SHAPE))) < 1.05
AFFINE = np.diag([3.0, 3, 3, 1])
PERMUTED = ["cluster_permutation", "cluster_mass", "peak_permutation", "tfce"]
METHODS = {
    **{name: group.Settings(name) for name in [*PERMUTED, "cluster_rft", "peak_rft", "fdr"]},
    "cluster_simulation": group.Settings("cluster_simulation"),
    "cluster_simulation, gaussian": group.Settings("cluster_simulation", acf="gaussian"),
    "none, 10 voxels": group.Settings("none", min_voxels=10),
}


def noise(random, fwhm=3.0):
    white = random.standard_normal((PARTICIPANTS, *(n + 8 for n in SHAPE)), np.float32)
    smooth = ndimage.gaussian_filter(white, (0, *[fwhm / 2.355] * 3), mode="wrap")
    return smooth[:, 4:-4, 4:-4, 4:-4][:, MASK] / smooth.std()


def mean(random):
    return group.Maps(noise(random), MASK, AFFINE), None


def with_nuisance(random, effect):
    """Age has ten times the noise's SD at each voxel, and correlates with the score at 0.7."""
    age, other = random.normal(size=(2, PARTICIPANTS))
    table = pd.DataFrame({"age": age, "score": age + other})
    values = noise(random) + 10 * (age - age.mean())[:, None] * noise(random)[0]
    return group.Maps(values, MASK, AFFINE), group.group_design(table, effect)


def long_tails(random):
    values = np.sqrt(0.6) * noise(random, 2) + np.sqrt(0.4) * noise(random, 5)
    return group.Maps(values, MASK, AFFINE), None


def mixed_effects(random):
    within = random.lognormal(0, 1, (PARTICIPANTS, 1)) * np.ones(MASK.sum())
    values = np.sqrt(0.5 + within) * noise(random)
    return group.Maps(values, MASK, AFFINE, within), None


def unequal_groups(random):
    """Six participants have twice the SD of the other fourteen."""
    noisy = np.arange(PARTICIPANTS) < 6
    design = group.group_design(pd.DataFrame({"arm": np.where(noisy, "a", "b")}), "arm")
    return group.Maps(noise(random) * (1 + noisy[:, None]), MASK, AFFINE), design


def missing_areas(random):
    """Each of four participants, two of them noisy, lacks a third of the brain."""
    values = noise(random) * np.where(np.arange(PARTICIPANTS) < 2, 3, 1)[:, None]
    for row in values[:4]:
        start = random.integers(2 * len(row) // 3)
        row[start : start + len(row) // 3] = np.nan
    return group.Maps(values, MASK, AFFINE), None


def pooled_studies(random):
    """Two studies differ in mean, and threefold in the SD of both their maps and their scores."""
    second = np.arange(PARTICIPANTS) >= 10
    study, scale = np.where(second, "b", "a"), 1 + 2 * second
    table = pd.DataFrame({"study": study, "score": scale * random.normal(size=PARTICIPANTS)})
    values = noise(random) * scale[:, None] + 5 * second[:, None]
    return group.Maps(values, MASK, AFFINE), group.group_design(table, "score", blocks=study)


SCENARIOS = {
    "mean": (mean, METHODS),
    "mean, nuisance": (lambda random: with_nuisance(random, "intercept"), METHODS),
    "slope, nuisance": (lambda random: with_nuisance(random, "score"), METHODS),
    "long tails": (long_tails, [name for name in METHODS if name != "tfce"]),
    "mixed effects": (mixed_effects, PERMUTED[:3]),
    "unequal groups": (unequal_groups, PERMUTED[:3]),
    "missing areas": (missing_areas, [*PERMUTED[:3], "cluster_rft", "peak_rft", "fdr"]),
    "pooled studies": (pooled_studies, PERMUTED[:3]),
}


def rates(scenario, analyses, chosen):
    simulate, methods = SCENARIOS[scenario][0], chosen or SCENARIOS[scenario][1]
    found = dict.fromkeys(methods, 0)
    for seed in range(analyses):
        maps, design = simulate(np.random.default_rng([seed, *scenario.encode()]))
        for name in methods:
            settings = replace(METHODS[name], permutations=PERMUTATIONS, seed=seed)
            found[name] += group.infer(maps, design, settings).clusters["significant"].any()
    return {name: 100 * count / analyses for name, count in found.items()}


def main(analyses=500, scenario=None, *methods):
    analyses, scenarios = int(analyses), [scenario] if scenario else SCENARIOS
    low, high = (100 * count / analyses for count in stats.binom.interval(0.95, analyses, 0.05))
    print(f"{PARTICIPANTS} maps of {MASK.sum()} voxels, {PERMUTATIONS} permutations, two-tailed.")
    print(f"Percentage of {analyses} analyses with any result; 5% gives {low:.1f} to {high:.1f}.")
    table = pd.DataFrame({name: rates(name, analyses, methods) for name in scenarios})
    print(table.to_string(na_rep="", float_format="{:.1f}".format))


if __name__ == "__main__":
    main(*sys.argv[1:])
