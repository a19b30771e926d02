"""The observational-learning task of Charpentier, Iigaya & O'Doherty (2020), and agents for it."""

import itertools

import numpy as np
import pandas as pd

from latentbold import behavior
from latentbold.bids_templates import trial_screens as shared

TR, VOLUMES, RUNS = 1.0, 410, 8
TRIALS, PLAYS = 30, 10
POSITIONS = np.array(["left", "middle", "right"], dtype=object)
COLOURS = np.array(["green", "red", "blue"], dtype=object)
CHANCES = {"low": (0.75, 0.2, 0.05), "high": (0.5, 0.3, 0.2)}
CHANGES = {"stable": 1, "volatile": 5}

_MODEL = "arbitration_one_step"
_CELLS = list(itertools.product(CHANGES, CHANCES))
_FIRST_FIXATION = np.repeat([1, 2, 3, 4], 5)
_SECOND_FIXATION = np.repeat([1, 2, 3, 4], [8, 7, 7, 8])
_INTERVAL = np.repeat([1, 2, 3, 4, 5], 6)


def _schedule(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw one of eight fixed schedules: its play trials, valuable tokens and barred machines."""
    rng, observes = np.random.default_rng([2020, number]), TRIALS - PLAYS
    play = np.zeros(TRIALS, dtype=bool)
    play[np.sort(rng.choice(observes, PLAYS, replace=False)) + np.arange(PLAYS) + 1] = True
    while True:
        changes = np.sort(rng.choice(np.flatnonzero(~play), CHANGES[_CELLS[number % 4][0]]))
        if np.diff([0, *changes, TRIALS]).min() >= 4:
            break
    steps = np.zeros(TRIALS, dtype=int)
    steps[changes] = rng.integers(1, 3, len(changes))
    return play, (rng.integers(3) + steps.cumsum()) % 3, rng.permutation(np.arange(TRIALS) % 3)


def _run(rng: np.random.Generator, number: int, layout: int, stack: int) -> pd.DataFrame:
    """Set out one run. Until the agent plays, its choices are the correct ones."""
    (volatility, uncertainty), (play, valuable, barred) = _CELLS[number % 4], _schedule(number)
    machines = (np.arange(3) + layout) % 3  # the colour that each position favours
    chance = np.array([np.roll(CHANCES[uncertainty], machine) for machine in machines])
    unavailable = (barred - layout) % 3
    worth = np.where(np.arange(3) == unavailable[:, None], -1, chance[:, valuable].T)
    correct, answered = POSITIONS[worth.argmax(axis=1)], play & (rng.random(TRIALS) > 0.012)
    return pd.DataFrame(
        {
            "trial": np.arange(TRIALS) + 1,
            "schedule": number + 1,
            "trial_kind": np.where(play, "play", "observe"),
            "volatility": volatility,
            "uncertainty": uncertainty,
            "valuable_token": COLOURS[valuable],
            **{f"p_{POSITIONS[i]}_{COLOURS[k]}": chance[i, k] for i, k in np.ndindex(3, 3)},
            "unavailable_position": POSITIONS[unavailable],
            "correct_position": correct,
            "partner_choice": np.where(play, None, correct),
            "choice": np.where(answered, correct, None),
            "colour_stack": "_".join(np.roll(COLOURS, -stack)),
        }
    )


def simulate(rng: np.random.Generator, runs: int = RUNS) -> pd.DataFrame:
    """Simulate one participant's events, with the agent's latents as `true_<latent>`.

    With fewer than eight runs, the four conditions still come as evenly as they can.
    """
    rounds = np.concatenate([4 * (i % 2) + rng.permutation(4) for i in range(runs // 4 + 1)])
    layouts, stacks = (np.concatenate([rng.permutation(3) for _ in range(runs)]) for _ in range(2))
    tables = map(_run, [rng] * runs, rng.permutation(rounds[:runs]), layouts, stacks)
    trials = (
        pd.concat(dict(enumerate(tables, 1)), names=["run"]).reset_index(0).reset_index(drop=True)
    )

    count, answered = len(trials), trials["choice"].notna()
    chance = trials.filter(regex="^p_").to_numpy().reshape(count, 3, 3)
    tokens = (rng.random((count, 3, 1)) > chance.cumsum(axis=2)[..., :2]).sum(axis=2)
    correct = (trials["correct_position"].to_numpy()[:, None] == POSITIONS).argmax(axis=1)
    seen = answered | (trials["trial_kind"] == "observe")
    trials["outcome_token"] = np.where(seen, COLOURS[tokens[np.arange(count), correct]], None)
    agent = {
        "beta_emulation": min(rng.lognormal(1.9, 0.6), 30.0),
        "beta_imitation": rng.lognormal(0.35, 0.25),
        "bias": rng.normal(0.3, 0.8),
    }
    played = behavior.simulate(trials, _MODEL, agent, rng, {"outcome_token": tokens})
    leftmost = np.where(trials["unavailable_position"] == "left", "middle", "left")
    trials = trials.assign(
        choice=played["choice"],
        outcome_token=played["outcome_token"],
        chose_leftmost=np.where(answered, played["choice"] == leftmost, np.nan),
        correct=np.where(answered, played["choice"] == trials["correct_position"], np.nan),
        response_time=np.where(answered, shared.response_times(rng, count, 0.69, 3), np.nan),
        **{shared.TRUE + name: value for name, value in agent.items()},
    )
    trials = shared.with_truth(trials, played, _MODEL)
    return screens(shared.timed_by_value(trials, "chosen_value", 3), rng)


def screens(trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Lay the study's timing over one participant's trials.

    The screens are `cue`, `machines`, `partner_action`, `response` (the prompt), `token`, and
    `miss`, the warning after a missed response.
    """
    runs = []
    for _, run in shared.fitted_truth(trials, _MODEL).groupby("run"):
        observe = (run["trial_kind"] == "observe").to_numpy()
        missed = ~observe & run["choice"].isna().to_numpy()
        first = np.zeros(len(run))
        first[observe] = np.resize(rng.permutation(_FIRST_FIXATION), observe.sum())
        second, rest = (
            np.resize(rng.permutation(j), len(run)) for j in (_SECOND_FIXATION, _INTERVAL)
        )
        wait = shared.waits(run, ~missed, 0.69, 3)
        token = 3 + np.where(observe, first + 2, wait + 0.5) + second
        shown = {
            "cue": (0.0, 1.0, True),
            "machines": (1.0, 2.0, True),
            "partner_action": (3 + first, 2.0, observe),
            "response": (3.0, wait, ~observe),
            "token": (token, 1.0, ~missed),
            "miss": (3 + wait, 1.5 + second, missed),
        }
        runs.append(shared.one_row_a_screen(run, token + 1 + rest, shown, lead=1.0))
    return pd.concat(runs, ignore_index=True)
