"""A short three-armed bandit whose chances of reward drift, played by Rescorla-Wagner agents."""

import numpy as np
import pandas as pd

from latentbold import behavior
from latentbold.bids_templates import trial_screens as shared

TR, VOLUMES, RUNS = 2.0, 152, 2
TRIALS = 40
ARMS = ("left", "middle", "right")

_MODEL, _SETTINGS = "rescorla_wagner", {"columns": {"outcome": "reward"}, "options": ARMS}


def simulate(rng: np.random.Generator, runs: int = RUNS) -> pd.DataFrame:
    """Simulate one participant's events, with the agent's latents as `true_<latent>`."""
    count = runs * TRIALS
    drift = rng.normal(2 * np.pi / 60, 0.05, (count, len(ARMS))).cumsum(axis=0)
    chance = 0.5 + 0.4 * np.sin(drift + 2 * np.pi * (rng.permutation(3) / 3 + rng.random()))
    answered = rng.random(count) > 0.02
    trials = pd.DataFrame(
        {
            "run": np.arange(count) // TRIALS + 1,
            "trial": np.arange(count) % TRIALS + 1,
            "choice": pd.Series(ARMS[0], range(count)).where(answered),
            "reward": np.where(answered, 1.0, np.nan),
            "response_time": np.where(
                answered, shared.response_times(rng, count, 0.7, 1.5), np.nan
            ),
        }
    )
    agent = {"alpha": behavior.logistic(rng.normal(-0.7, 0.5)), "beta": rng.lognormal(1.6, 0.3)}
    payoffs = {"outcome": rng.random(chance.shape) < chance}
    played = behavior.simulate(trials, _MODEL, agent, rng, payoffs, **_SETTINGS)
    best = np.array(ARMS)[chance.argmax(axis=1)]
    trials = trials.assign(
        choice=played["choice"],
        reward=played["outcome"],
        correct=np.where(answered, played["choice"] == best, np.nan),
        **{f"chance_{arm}": chance[:, index].round(3) for index, arm in enumerate(ARMS)},
        **{shared.TRUE + name: value for name, value in agent.items()},
    )
    trials = shared.with_truth(trials, played, _MODEL)
    return screens(shared.timed_by_value(trials, "chosen_value", 1.5), rng)


def screens(trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Lay the task's timing over one participant's trials. A missed trial has no outcome."""
    runs = []
    for _, run in shared.fitted_truth(trials, _MODEL, **_SETTINGS).groupby("run"):
        delay, rest = (rng.permutation(np.linspace(*ends, len(run))) for ends in [(2, 5), (1, 4)])
        shown = {"cue": (0.0, 1.0, True), "outcome": (delay, 1.0, run["choice"].notna())}
        runs.append(shared.one_row_a_screen(run, delay + 1 + rest, shown, lead=8.0))
    return pd.concat(runs, ignore_index=True)
