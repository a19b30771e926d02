"""The slot-machine task of Dunne, D'Souza & O'Doherty (2016), and agents that play it.

Forced trials show a payoff and so teach; free trials hide it, and so only reveal what was learned.
"""

import numpy as np
import pandas as pd

from latentbold import behavior
from latentbold.bids_templates import trial_screens as shared

TR, VOLUMES, RUNS = 2.0, 516, 4
BLOCKS, TRIALS = 3, 28
CONDITIONS = ("experiential", "observational")
AGENT = {"alpha": 0.14, "beta": 6.18}
"""The paper's pooled estimates; it calls beta theta."""

_MACHINES = [f"{condition}_{name}" for condition in CONDITIONS for name in ("a", "b", "neutral")]
_SETTINGS = {"columns": {"choice": "machine", "outcome": "reward"}, "options": _MACHINES}
_NEUTRAL, _FREE = 2, 3


def _courses(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw two noisy sine waves of reward probability that are all but uncorrelated."""
    while True:
        period, phase = 2 * count * rng.uniform(0.87, 1.67, 2), rng.random(2)
        waves: np.ndarray = 0.5 + 0.5 * np.sin(
            2 * np.pi * (np.arange(count).reshape(-1, 1) / period + phase)
        )
        courses = np.clip(waves + rng.normal(0, 0.06, waves.shape), 0, 1)
        if abs(np.corrcoef(courses.T)[0, 1]) <= 0.02:
            return courses.round(3)


def simulate(rng: np.random.Generator, runs: int = RUNS) -> pd.DataFrame:
    """Simulate one participant's events, with the agent's latents as `true_<latent>`."""
    count, order = runs * BLOCKS * TRIALS, np.arange(runs * BLOCKS * TRIALS)
    condition = (order // TRIALS + rng.integers(2)) % 2
    kind = rng.permuted(np.tile(np.arange(TRIALS) % 4, (runs * BLOCKS, 1)), axis=1).ravel()
    chance = np.zeros((count, 3))
    for which in range(2):
        chance[condition == which, :2] = _courses(rng, int((condition == which).sum()))
    free, names = kind == _FREE, np.array(_MACHINES, dtype=object).reshape(2, 3)[condition]
    shown = names[order, kind % _FREE]
    answered = (rng.random(count) > 0.015) | (~free & (condition == 1))  # the partner never misses
    trials = pd.DataFrame(
        {
            "run": order // (BLOCKS * TRIALS) + 1,
            "trial": order % (BLOCKS * TRIALS) + 1,
            "half": np.where(order < count / 2, "first", "second"),
            "condition": np.array(CONDITIONS)[condition],
            "trial_kind": np.where(free, "free", "forced"),
            "neutral": (kind == _NEUTRAL).astype(int),
            "offered": np.where(free, names[:, 0] + "|" + names[:, 1], shown),
            "machine": np.where(answered, shown, None),
            "reward": np.where(
                answered & ~free, rng.random(count) < chance[order, kind % _FREE], np.nan
            ),
            "response_time": np.where(answered, shared.response_times(rng, count, 0.8, 2), np.nan),
            "difficulty": np.where(free, np.abs(chance[:, 0] - chance[:, 1]).round(3), np.nan),
        }
    )
    played = behavior.simulate(trials, "model_free", AGENT, rng, **_SETTINGS)
    right = played["choice"] == names[order, chance.argmax(axis=1)]
    scored = answered & (trials["difficulty"] > 0)
    trials = trials.assign(machine=played["choice"], correct=np.where(scored, right, np.nan))
    trials = shared.with_truth(trials, played, "model_free")
    return screens(shared.timed_by_value(trials, "chosen_value", 2), rng)


def screens(trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Lay the study's timing over one participant's trials.

    The screens are `cue`, `decision` (the key press), `payoff`, and `error` after a miss.
    """
    trials = shared.fitted_truth(
        trials, "model_free", columns=_SETTINGS["columns"], set={"initial_value": 0}
    )
    runs = []
    for _, run in trials.assign(true_spe=trials["true_rpe"].abs()).groupby("run"):
        answered, forced = (
            run["machine"].notna().to_numpy(),
            (run["trial_kind"] == "forced").to_numpy(),
        )
        wait, rest = shared.waits(run, answered, 0.8, 2), 4.0 + 2 * forced
        shown = {
            "cue": (0.0, wait, True),
            "decision": (wait, 0.0, answered),
            "payoff": (wait + 4, 2.0, answered & forced),
            "error": (wait, rest, ~answered),
        }
        length = wait + rest + rng.uniform(1, 7, len(run))
        runs.append(shared.one_row_a_screen(run, length, shown, lead=10.0))
    return pd.concat(runs, ignore_index=True)
