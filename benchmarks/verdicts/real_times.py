"""The Charpentier template's `chosen_value`, on Study 1's real choices and response times.

The BOLD is simulated: regions follow either time on task alone, or the fitted chosen value.

python -m benchmarks.verdicts.real_times [STUDIES]   (default 4, each with 100 regions of each kind)
"""

import logging
import sys
import tempfile
import tomllib

import numpy as np
import pandas as pd

from benchmarks.common import SHARED
from benchmarks.verdicts import study
from latentbold.bids_templates.catalog import PLAN, Template
from latentbold.tables.files import read_table

VOLUMES, EACH, TEMPLATE = 215, 100, Template("charpentier2020")


def signals(run):
    """Time on task from the prompt and from the machines; then value, with the template's sign."""
    play = run[(run["trial_kind"] == "play") & run["choice"].notna()]
    prompt, machines = (play[play["trial_type"] == kind] for kind in ("response", "machines"))
    times = [study.response(r["onset"], 3, r["response_time"], VOLUMES) for r in (prompt, machines)]
    return [
        *times,
        study.response(machines["onset"], -3 * machines["true_chosen_value"], None, VOLUMES),
    ]


def one_study(folder, rng, trials):
    events = [TEMPLATE.task.screens(own, rng) for _, own in trials.groupby("participant_id")]
    sizes = rng.normal(1, 0.3, (len(events), 3 * EACH, 1))
    for number in range(1, 9):
        runs = [own[own["run"] == number] for own in events]
        planted = sizes * np.array([signals(run) for run in runs]).repeat(EACH, axis=1)
        bids = study.write(
            folder, rng, [run.drop(columns="run") for run in runs], planted, run=number
        )
    template = tomllib.loads(TEMPLATE.text(PLAN))
    plan = {
        "data": {"trial": "trial"},
        "behavior": {"arbitration": template["behavior"]["arbitration"]},
        "glm": {"glm1": template["glm"]["glm1"] | {"runs": "concatenate"}},
        "roi": study.regions(bids, 3 * EACH),
        "roi_tests": {"contrasts": [], "permutations": 20},
        "hypothesis": study.hypotheses("glm1.chosen_value", range(3 * EACH), "negative"),
    }
    table = study.run(bids, plan | study.NO_MAPS).table("hypotheses")
    kinds = np.repeat(["time, from the prompt", "time, from the machines", "value"], EACH)
    flags = {"supported": table["verdict"] == "supported", "passed": table["controls"] == "passed"}
    return table[["t"]].assign(kind=kinds, **flags)


def main(studies=4):
    logging.disable(logging.WARNING)
    trials, found = read_table(SHARED / "data/charpentier2020_study1/trials.tsv"), []
    for seed in range(int(studies)):
        with tempfile.TemporaryDirectory() as folder:
            found.append(one_study(folder, np.random.default_rng(seed), trials))
        print(f"Mean t, and shares of {EACH * len(found)} regions:")
        print(pd.concat(found).groupby("kind", sort=False).mean().round(3).to_string(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
