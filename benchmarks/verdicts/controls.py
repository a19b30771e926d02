"""How often regions that code a rival, or the latent itself, are supported and pass a control.

Also how often model selection names a winner where a GLM with random numbers is the other choice.

python -m benchmarks.verdicts.controls [STUDIES]   (default 20, each with 25 regions of each kind)
"""

import logging
import sys
import tempfile

import numpy as np
import pandas as pd

from benchmarks.verdicts import study

PARTICIPANTS = 20
# For each kind of region: the hypothesis that it tempts, and its signal from cues and outcomes.
KINDS = {
    "reward only": (
        "main.rpe",
        "positive",
        lambda c, o: 1.5 * study.response(o["onset"], o["reward"]),
    ),
    "prediction error": (
        "main.rpe",
        "positive",
        lambda c, o: 4 * study.response(o["onset"], o["error"]),
    ),
    "time on task, as a boxcar": (
        "main.value",
        "negative",
        lambda c, o: 2 * study.response(c["onset"], 1, c["response_time"]),
    ),
    "time on task, as a height": (
        "main.value",
        "negative",
        lambda c, o: 2 * study.response(c["onset"], c["response_time"]),
    ),
    "value": ("main.value", "positive", lambda c, o: 4 * study.response(c["onset"], c["value"])),
    "the events alone": ("main.rpe", "positive", lambda c, o: study.response(o["onset"])),
}
PLAN = {
    "data": {"trial": "trial"},
    "behavior": {"rl": {"model": "rescorla_wagner", "columns": {"outcome": "reward"}}},
    "glm": {
        "main": {
            "behavior": "rl",
            "events": {"cue": {"modulators": "chosen_value"}, "outcome": {"modulators": "rpe"}},
            "contrasts": {"rpe": "outcome_x_rpe", "value": "cue_x_chosen_value"},
        },
        "random": {"events": {"cue": {}, "outcome": {"modulators": "random"}}},
    },
    "model_selection": {"which": {"glms": ["main", "random"]}},
    "roi_tests": {"contrasts": [], "permutations": 20},
    **study.NO_MAPS,
}


def simulate(folder, seed, each):
    """Write a study with `each` regions of every kind. Return it, its plan and those kinds."""
    rng, kinds = np.random.default_rng(seed), np.repeat(list(KINDS), each)
    events = [study.bandit_events(rng) for _ in range(PARTICIPANTS)]
    events = [own.assign(random=rng.normal(size=len(own)).round(3)) for own in events]
    signals = np.array(
        [
            [
                shape(*(rows for _, rows in own.groupby("trial_type")))
                for *_, shape in KINDS.values()
            ]
            for own in events
        ]
    ).repeat(each, axis=1)
    sizes = rng.normal(1, 0.3, (*signals.shape[:2], 1))
    bids = study.write(folder, rng, events, sizes * signals)
    tested = [
        h
        for n, kind in enumerate(kinds)
        for h in study.hypotheses(KINDS[kind][0], [n], KINDS[kind][1])
    ]
    return bids, PLAN | {"roi": study.regions(bids, len(kinds)), "hypothesis": tested}, kinds


def outcomes(results, kinds):
    """Give a row for each region: its kind, its verdict, each control, and any winner."""
    verdicts = results.table("hypotheses").set_index("roi")
    passed = results.table("controls").pivot(index="roi", columns="control", values="result")
    winners = results.table("model_selection").query("winner").set_index("region")["glm"]
    table = verdicts[["t"]].assign(kind=kinds, supported=verdicts["verdict"] == "supported")
    table = table.join((passed == "passed").where(passed.notna()).astype(float))
    return table.assign(
        **{f"{glm} wins": winners.reindex(table.index) == glm for glm in PLAN["glm"]}
    )


def main(studies=20):
    logging.disable(logging.WARNING)
    found = []
    for seed in range(int(studies)):
        with tempfile.TemporaryDirectory() as folder:
            bids, plan, kinds = simulate(folder, seed, 25)
            found.append(outcomes(study.run(bids, plan), kinds))
    print(f"Mean t, and shares of {25 * len(found)} regions:")
    print(pd.concat(found).groupby("kind", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
