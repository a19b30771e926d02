"""Simulated bandit data and a likelihood for them, written without the package."""

import numpy as np
import pandas as pd
from scipy import optimize

ARMS = ["left", "right"]


def agent(rng, alpha, beta, trials=120, runs=2, arms=ARMS):
    chance = 0.5 + 0.35 * np.sin(np.arange(trials)[:, None] / 8 + np.pi * np.arange(len(arms)))
    value, rows = np.zeros(len(arms)), []
    for t in range(trials):
        arm = np.argmax(beta * value + rng.gumbel(size=len(arms)))
        reward = float(rng.random() < chance[t, arm])
        value[arm] += alpha * (reward - value[arm])
        rows.append((t // (trials // runs) + 1, t % (trials // runs) + 1, arms[arm], reward))
    return pd.DataFrame(rows, columns=["run", "trial", "choice", "outcome"])


def study(participants=6, seed=0, alpha=0.35, beta=4.0, **options):
    rng = np.random.default_rng(seed)
    alphas, betas = (np.broadcast_to(value, participants) for value in (alpha, beta))
    tables = [
        agent(rng, alphas[n], betas[n], **options).assign(participant_id=f"sub-{n + 1:02}")
        for n in range(participants)
    ]
    return pd.concat(tables, ignore_index=True)


def likelihood(trials, alpha, beta, arms=ARMS, reset=False):
    """Return one participant's NLL and prediction errors. `alpha` may have one value a trial."""
    value, nll, errors = dict.fromkeys(arms, 0.0), 0.0, []
    starts = trials["run"].diff().ne(0) & reset
    columns = trials["choice"], trials["outcome"], np.broadcast_to(alpha, len(trials)), starts
    for choice, outcome, rate, start in zip(*columns, strict=True):
        if start:
            value = dict.fromkeys(arms, 0.0)
        errors.append(np.nan if pd.isna(choice) else outcome - value[choice])
        if not pd.isna(choice):
            nll += np.log(sum(np.exp(beta * v) for v in value.values())) - beta * value[choice]
            value[choice] += rate * np.nan_to_num(errors[-1])
    return nll, np.array(errors)


def best(*tables):
    """Minimise the summed NLL with SciPy."""

    def cost(x):
        return sum(likelihood(table, *x)[0] for table in tables)

    starts, bounds = [(0.1, 8), (0.6, 2)], [(0, 1), (0, 50)]
    return min((optimize.minimize(cost, x, bounds=bounds) for x in starts), key=lambda r: r.fun)


def save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return path


def as_screens(trials):
    """Give each trial a cue row with the key pressed and an outcome row with the points."""
    onset = 10.0 * trials["trial"]
    cue = trials.assign(onset=onset, trial_type="cue", key=trials["choice"], points=np.nan)
    shown = trials.assign(onset=onset + 4, trial_type="outcome", points=trials["outcome"])
    events = pd.concat([cue, shown]).drop(columns=["choice", "outcome"]).assign(duration=1.0)
    return events.sort_values(["participant_id", "run", "onset"], ignore_index=True)


def save_bids(events, root):
    for (name, run), rows in events.groupby(["participant_id", "run"]):
        path = root / name / "func" / f"{name}_task-learn_run-{run}_events.tsv"
        save(rows.drop(columns=["participant_id", "run"]), path)
    return root
