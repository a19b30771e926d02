"""False positives and power of parameter tests, beside a t test on individual fits.

python -m benchmarks.parameters.errors [STUDIES] [CASE ...]   (default 600 of each kind)
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.parameters import studies
from latentbold import behavior

ONE_RATE, TWO_RATES = "rescorla_wagner", "rescorla_wagner_gain_loss"
# The model, the test, the group sizes, and the second group's change in the logit of the learning
# rate, factor on its SD, and change in log beta. A slope is on a skewed score.
SIMULATED = {
    "equal groups": (ONE_RATE, "group", (20, 20), 0, 1, 0),
    "unequal groups": (ONE_RATE, "group", (30, 10), 0, 1, 0),
    "the smaller varies more": (ONE_RATE, "group", (30, 10), 0, 2, 0),
    "the smaller is noisier": (ONE_RATE, "group", (30, 12), 0, 1, -0.7),
    "slope": (ONE_RATE, "score", (15, 15), 0, 1, 0),
    "against": (ONE_RATE, "against", (15, 15), 0, 1, 0),
    "between": (TWO_RATES, "between", (15, 15), 0, 1, 0),
    "power, equal groups": (ONE_RATE, "group", (20, 20), 0.8, 1, 0),
    "power, unequal groups": (ONE_RATE, "group", (30, 10), -1.0, 1, 0),
    "power, slope": (ONE_RATE, "score", (15, 15), 0.45, 1, 0),
    "power, between": (TWO_RATES, "between", (15, 15), 0.5, 1, 0),
}
REAL = {
    "happiness": (lambda: studies.happiness(2), "happiness", {"set": {"baseline": 0}}),
    "pst": (studies.pst, "rescorla_wagner_diffusion", studies.FROM_HALF),
    "study 1": (studies.study_1, "arbitration_one_step", {}),
}
MEDIAN = -0.7


def simulated(case, seed, trials=100):
    """Return our p value for the learning rate, and that of a t test on individual fits."""
    model, kind, sizes, change, factor, noisier = SIMULATED[case]
    rng, second = np.random.default_rng([seed, 16]), np.repeat([0, 1], sizes)
    n, score = len(second), rng.gamma(2, 2**-0.5, len(second))
    own = rng.standard_t(8, n) * 0.7 * np.where(second, factor, 1)
    rate = MEDIAN + own + change * {"group": second, "score": score - score.mean()}.get(kind, 0)
    people = pd.DataFrame({"alpha": studies.natural("alpha", rate)})
    people["beta"] = np.exp(1.5 + noisier * second - 0.15 * own + rng.normal(0, 0.35, n))
    if kind == "between":
        for name, shift in (("alpha_gain", change), ("alpha_loss", 0)):
            people[name] = studies.natural(name, rate + shift + rng.normal(0, 0.4, n))
    fit = behavior.fit(
        studies.learners(rng, people, trials), model, "individual", **studies.FROM_HALF
    )
    alone, median = fit.parameters, studies.natural("alpha", MEDIAN)
    table = pd.DataFrame({"group": np.where(second, "b", "a"), "score": score}, alone.index)
    if kind == "between":
        keys = {"between": ["alpha_gain", "alpha_loss"]}
        theirs = stats.ttest_rel(alone["alpha_gain"], alone["alpha_loss"])
    elif kind == "against":
        keys, theirs = {"against": {"alpha": median}}, stats.ttest_1samp(alone["alpha"], median)
    else:
        keys = {"by": kind, "parameters": "alpha"}
        theirs = stats.pearsonr(second if kind == "group" else score, alone["alpha"])
    ours = behavior.parameter_test(fit, table.reset_index(), **keys).table
    return ours["p"].iloc[0], theirs.pvalue


@cache
def real_fit(case):
    read, model, keys = REAL[case]
    return behavior.fit(read(), model, "pooled", **keys)


def relabelled(case, seed):
    """Split real participants at random: in halves, a quarter against the rest, or by a score."""
    fit, rng = real_fit(case), np.random.default_rng([seed, 17])
    kind, n = ("halves", "quarter", "score")[seed % 3], len(fit.parameters)
    order = rng.permutation(n)
    by = np.where(order < (n // 2 if kind == "halves" else n // 4), "a", "b")
    table = pd.DataFrame({"x": rng.normal(size=n) if kind == "score" else by}, fit.parameters.index)
    return behavior.parameter_test(fit, table.reset_index(), by="x").table.assign(kind=kind)


def main(count="600", *cases):
    for case in cases or [*SIMULATED, *REAL]:
        jobs = [(case, seed) for seed in range(int(count))]
        if case in SIMULATED:
            ours, theirs = 100 * (np.array(studies.in_parallel(simulated, jobs)) < 0.05).mean(
                axis=0
            )
            print(f"{case}: {ours:.1f}% rejected; by a t test, {theirs:.1f}%", flush=True)
            continue
        rows = pd.concat(studies.in_parallel(relabelled, jobs))
        rows["rejected"] = 100 * (rows["p"] < 0.05)
        table = rows.pivot_table("rejected", "kind", "parameter", margins=True).round(1)
        print(f"{case}, relabelled; {rows['converged'].mean():.0%} converged\n{table}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
