"""Tests of participants who differ in precision: in regions of many voxels, and in maps.

python -m benchmarks.verdicts.precision [STUDIES]   (default 10, each with 100 regions and 100 maps)
"""

import logging
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.family_wise_error import AFFINE, MASK, noise
from benchmarks.verdicts import study
from latentbold import group

QUICK = {"roi_tests": {"permutations": 20}}
GLM = {
    "events": {"offer": {"where": {}, "modulators": "value"}},
    "contrasts": {"v": "offer_x_value"},
}


def offers(rng, scale=1.0):
    values = scale * rng.normal(size=study.TRIALS)
    return pd.DataFrame({"onset": study.onsets(rng), "duration": 0.0, "value": values})


def discounter(rng):
    """Someone who discounts steeply sees little spread in value, and so has a noisy slope."""
    k, count = rng.lognormal(-3.5, 1.5), study.TRIALS
    amount, delay = rng.uniform(21, 80, count).round(), rng.choice([7, 30, 90, 180], count)
    later = rng.random(count) < special.expit(0.4 * (amount / (1 + k * delay) - 20))
    inputs = {"amount_sooner": 20, "amount_later": amount, "delay_later": delay}
    table = offers(rng).assign(**inputs, choice=later.astype(int))
    return table.assign(value=amount / (1 + k * delay))


def planted(events, slopes):
    """Give each region a participant's `slopes` on their true values."""
    shapes = [study.response(own["onset"], own["value"] - own["value"].mean()) for own in events]
    return slopes[:, :, None] * np.array(shapes)[:, None]


def three_ways(bids, plan):
    """Test by our own first level, then by `infer` with its variance maps, and then without."""
    results = study.run(bids, plan | QUICK)
    found = {"own first level": results.table("hypotheses")}
    maps = results.table("contrast_maps").merge(results.table("covariates"))
    plan = {key: plan[key] for key in ("roi", "hypothesis", "group")} | QUICK
    for name, dropped in (("variance maps", []), ("no variances", ["variance"])):
        path = results.root / "given.txt"
        maps.drop(columns=dropped).to_csv(path, sep="\t", index=False, na_rep="n/a")
        found[name] = study.infer(path, plan, bids.parent / name).table("hypotheses")
    return results, found


def discounting(folder, rng, count, spread):
    """No mean effect, with the hierarchical fit's `k` as the covariate."""
    events = [discounter(rng) for _ in range(20)]
    bids = study.write(folder, rng, events, planted(events, rng.normal(0, spread, (20, count))))
    event = {"where": {}, "modulators": {"value": "value_later"}}
    plan = {
        "behavior": {"d": {"model": "hyperbolic_discounting"}},
        "glm": {"m": GLM | {"behavior": "d", "events": {"offer": event}}},
        "group": {
            "k": {"contrasts": "m.v", "covariates": "d.k", "effect": "d.k", "permutations": 20}
        },
        "roi": study.regions(bids, count),
        "hypothesis": study.hypotheses("m.v", range(count), group="k"),
    }
    return three_ways(bids, plan)


def three_imprecise(folder, rng, count, spread, slope):
    """Three of 20 have a modulator that is 80 times smaller."""
    events = [offers(rng, 1 / 80 if number < 3 else 1) for number in range(20)]
    bids = study.write(folder, rng, events, planted(events, rng.normal(slope, spread, (20, count))))
    plan = {"glm": {"m": GLM}, "roi": study.regions(bids, count)}
    plan |= {"group": {"mean": {"permutations": 20}}}
    return three_ways(bids, plan | {"hypothesis": study.hypotheses("m.v", range(count))})


def unequal_groups(folder, rng, count, spread):
    """12 against 30, the smaller group with twice the SD, and no difference."""
    sd = np.repeat([2, 1], [12, 30])
    events = [offers(rng, 1 / own) for own in sd]
    slopes = 0.5 + spread * sd[:, None] * rng.normal(size=(42, count))
    people = {"arm": np.where(sd == 2, "a", "b")}
    bids = study.write(folder, rng, events, planted(events, slopes), people)
    plan = {
        "glm": {"m": GLM},
        "group": {"arms": {"covariates": "arm", "effect": "arm", "permutations": 20}},
        "roi": study.regions(bids, count),
        "hypothesis": study.hypotheses("m.v", range(count), group="arms"),
    }
    return three_ways(bids, plan)


def map_errors(results, rng, count, with_variances):
    """Fill maps with smooth noise as large as a study's first level found, and test `k` in each."""
    values = results.table("roi_values").groupby("participant_id")["variance"].mean()
    design = group.group_design(results.table("covariates")[["d.k"]], "d.k")
    variances, found = values.to_numpy()[:, None], []
    for seed in range(count):
        estimated = variances * rng.chisquare(160, (20, MASK.sum())) / 160
        given = estimated if with_variances else None
        maps = group.Maps(noise(rng) * np.sqrt(variances), MASK, AFFINE, given)
        settings = group.Settings(permutations=200, seed=seed)
        found.append(group.infer(maps, design, settings).clusters["significant"].any())
    return found


def t_of_the_17(results):
    values = results.table("roi_values").pivot(index="participant_id", columns="roi")["value"]
    return np.median(stats.ttest_1samp(values.iloc[3:], 0).statistic)


def main(studies=10, count=100):
    logging.disable(logging.WARNING)
    rates, ts = defaultdict(list), defaultdict(list)
    cases = {
        "k as covariate": (discounting, [0, 0.02]),
        "three imprecise, no effect": (lambda *given: three_imprecise(*given, 0), [0, 0.8]),
        "12 against 30": (unequal_groups, [0, 0.8]),
        "three imprecise": (
            lambda *given: three_imprecise(*given, 3 * np.hypot(0.4, given[3])),
            [0, 0.8],
        ),
    }
    for seed in range(int(studies)):
        for number, (name, (case, spreads)) in enumerate(cases.items()):
            for spread in spreads:
                rng = np.random.default_rng([seed, number, spread > 0])
                about = f"{name}, people {'differ' if spread else 'alike'}"
                with tempfile.TemporaryDirectory() as folder:
                    results, found = case(Path(folder), rng, count, spread)
                    for way, table in found.items():
                        if name == "three imprecise":
                            ts[about, way].append(table["t"].median())
                        else:
                            rates[about, way].append(table["verdict"] == "supported")
                    if name == "three imprecise":
                        ts[about, "the 17 alone"].append(t_of_the_17(results))
                    if case is discounting and not spread:
                        for way, known in (("variance maps", True), ("no variances", False)):
                            rates["maps, k as covariate", way].append(
                                map_errors(results, rng, count, known)
                            )
    for key, flags in rates.items():
        print(*key, study.share(flags), sep=" | ")
    for key, values in ts.items():
        print(*key, f"median t = {np.median(values):.1f}", sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
