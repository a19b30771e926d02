"""Learning rates of simulated learners who start at 0 or midway, with no key in the plan.

python -m benchmarks.verdicts.starts [STUDIES]   (default 20, of 30 learners with 100 trials)
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.verdicts.study import learner
from latentbold import behavior

ALPHA = 0.3


def fitted(seed, start, model="rescorla_wagner", method="hierarchical", **options):
    """Return the median of each parameter in one study."""
    rng = np.random.default_rng([seed, int(10 * start)])
    people = {n: learner(rng, ALPHA, start, trials=100, drift=0.05) for n in range(30)}
    trials = pd.concat(people, names=["participant_id"]).reset_index(level=0)
    return behavior.fit(
        trials, model, method, columns={"outcome": "reward"}, **options
    ).parameters.median()


def main(studies=20):
    for start in (0, 0.5):
        for name, options in (("default", {}), ("held at 0", {"set": {"initial_value": 0}})):
            one, two = (
                pd.DataFrame(fitted(seed, start, model, **options) for seed in range(int(studies)))
                for model in ("rescorla_wagner", "rescorla_wagner_gain_loss")
            )
            right, lead = (
                (one["initial_value"] == start).mean(),
                two["alpha_gain"] - two["alpha_loss"],
            )
            print(
                f"start {start}, {name}: right start in {right:.0%}; "
                f"alpha {one['alpha'].mean():.3f} (SE {one['alpha'].sem():.3f}); "
                f"gain - loss {lead.mean():+.3f} (SE {lead.sem():.3f})"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
