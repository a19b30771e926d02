"""How often the 95% intervals hold the true values, in simulated studies.

python -m benchmarks.parameters.coverage [STUDIES] [CASE ...]   (default 200 of each kind)
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.parameters import studies
from latentbold import behavior

BETA = {"beta": (1.4, 0.4)}
USUAL = {"alpha": (-0.7, 0.8), **BETA}
DIFFUSION = {"drift": (1.0, 0.4), "boundary": (0.5, 0.2), "nondecision": (-1.0, 0.25)}
NO_LAPSES = {"set": {"initial_value": 0.5, "lapse": 0}}
# Each case's model, participants, trials, and each parameter's mean and SD on its own scale.
CASES = {
    "usual": ("rescorla_wagner", 30, 80, USUAL),
    "long": ("rescorla_wagner", 30, 300, USUAL),
    "few": ("rescorla_wagner", 10, 80, USUAL),
    "many": ("rescorla_wagner", 120, 80, USUAL),
    "near 1": ("rescorla_wagner", 30, 80, {"alpha": (2.5, 0.8), **BETA}),
    "near 0": ("rescorla_wagner", 30, 80, {"alpha": (-2.8, 0.7), **BETA}),
    "two rates": (
        "rescorla_wagner_gain_loss",
        *(30, 80, {"alpha_gain": (0, 0.8), "alpha_loss": (-1, 0.8), **BETA}),
    ),
    "diffusion": ("rescorla_wagner_diffusion", 20, 80, {"alpha": (-1.2, 0.8), **DIFFUSION}),
    "predictions": (
        "delta_rule",
        *(20, 80, {"alpha": (1.5, 1.0), "noise": (2.0, 0.3), "initial_value": (50, 10)}),
    ),
}


def simulated(rng, case, spread=1):
    """Return a study's trials, its people's parameters, and how to fit it."""
    model, count, trials, population = CASES[case]
    people = pd.DataFrame(
        {
            name: studies.natural(name, rng.normal(mean, spread * sd, count))
            for name, (mean, sd) in population.items()
        }
    )
    if model == "delta_rule":
        return studies.predictors(rng, people, trials), people, {"model": model}
    keys = NO_LAPSES if "boundary" in people else studies.FROM_HALF
    return studies.learners(rng, people, trials), people, {"model": model, **keys}


def covered(case, seed):
    """Give the share of one study's intervals that hold the truth, by kind and parameter."""
    rng, population, found = np.random.default_rng([seed, 15]), CASES[case][3], {}
    for method in ("hierarchical", "individual", "pooled"):
        trials, people, keys = simulated(rng, case, spread=method != "pooled")
        fit = behavior.fit(trials, method=method, **keys)
        for name, rows in fit.intervals.groupby("parameter"):
            true = people[name].to_numpy()
            found[method, name] = ((rows["ci_low"] <= true) & (true <= rows["ci_high"])).mean()
        for row in fit.population.itertuples():
            mean, sd = population[row.parameter]
            median = studies.natural(row.parameter, mean)
            found["median", row.parameter] = row.ci_low <= median <= row.ci_high
            found["variance", row.parameter] = row.variance_ci_low <= sd**2 <= row.variance_ci_high
    return found


def main(count="200", *cases):
    for case in cases or CASES:
        rows = studies.in_parallel(covered, [(case, seed) for seed in range(int(count))])
        shares = pd.DataFrame(rows).mean()
        table = 100 * pd.Series(shares.to_numpy(), pd.MultiIndex.from_tuples(shares.index))
        print(f"\n{case}: {CASES[case][:3]}\n{table.unstack().round(1)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
