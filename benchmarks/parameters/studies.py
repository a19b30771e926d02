"""Studies for the benchmarks of intervals and tests: simulated without the package, and real."""

import os
from concurrent.futures import ProcessPoolExecutor

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import special

from benchmarks.common import SHARED

FROM_HALF = {"set": {"initial_value": 0.5}}


def in_parallel(function, jobs):
    """Call a function with each tuple of arguments, on every processor."""
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True), chunksize=4))


def _table(steps):
    table = pd.concat(pd.DataFrame(step).assign(trial=t + 1) for t, step in enumerate(steps))
    table["participant_id"] = [f"sub-{n:03}" for n in table.index]
    return table.sort_values(["participant_id", "trial"], ignore_index=True)


def first_passages(rng, drift, boundary, step=1e-3):
    """Walk each path to a boundary, which is drawn in a little for the crossings between steps."""
    edge = boundary / 2 - 0.5826 * step**0.5
    position, time = np.zeros((2, len(drift)))
    while len(going := np.flatnonzero(np.abs(position) < edge)):
        moves = drift[going, None] * step + rng.normal(0, step**0.5, (len(going), 250))
        paths = position[going, None] + moves.cumsum(axis=1)
        crossed = np.abs(paths) >= edge[going, None]
        last = np.where(crossed.any(axis=1), crossed.argmax(axis=1), 249)
        position[going] = paths[np.arange(len(going)), last]
        time[going] += (last + 1) * step
    return (position > 0).astype(int), time


def learners(rng, people, trials):
    """Play a drifting two-armed bandit from values of 0.5. One trial in thirty is missed.

    `people` has a row of parameters for each. With a `boundary`, they choose by diffusion.
    """
    n, who, steps = len(people), np.arange(len(people)), []
    given = {name: people[name].to_numpy() for name in people}
    gain, loss = (given.get(name, given.get("alpha")) for name in ("alpha_gain", "alpha_loss"))
    value, phase = np.full((n, 2), 0.5), rng.uniform(0, 6, n)
    for t in range(trials):
        lead, step = value[:, 1] - value[:, 0], {}
        if "boundary" in given:
            choice, time = first_passages(rng, given["drift"] * lead, given["boundary"])
            step["response_time"] = time + given["nondecision"]
        else:
            choice = (rng.random(n) < special.expit(given["beta"] * lead)).astype(int)
        outcome = rng.random(n) < 0.5 + 0.35 * np.sin(t / 8 + phase + np.pi * choice)
        error, answered = outcome - value[who, choice], rng.random(n) > 1 / 30
        value[who, choice] += answered * np.where(error > 0, gain, loss) * error
        step |= {"choice": choice, "outcome": outcome}
        steps.append({name: np.where(answered, x, np.nan) for name, x in step.items()})
    return _table(steps)


def predictors(rng, people, trials):
    """Predict a number from 0 to 100 whose mean now and then jumps."""
    n, steps = len(people), []
    mean, belief = rng.uniform(10, 90, n), people["initial_value"].to_numpy().copy()
    for _ in range(trials):
        mean = np.where(rng.random(n) < 0.1, rng.uniform(10, 90, n), mean)
        outcome = rng.normal(mean, 8)
        steps.append({"prediction": rng.normal(belief, people["noise"]), "outcome": outcome})
        belief += people["alpha"].to_numpy() * (outcome - belief)
    return _table(steps)


def natural(name, x):
    """Take a parameter from the scale on which it is simulated to its own."""
    if name.startswith("alpha"):
        return special.expit(x)
    return x if name == "initial_value" else np.exp(x)


def pst(shared=SHARED):
    """The probabilistic selection task, with each pair's first trial unscored as in HDDM."""
    table = pd.read_csv(shared / "data/pst_rlddm/trials.tsv", sep="\t")
    return table.assign(
        participant_id=table["participant"],
        choice=table["pair"] + table["choice"].astype(str),
        offered=table["pair"] + "0|" + table["pair"] + "1",
        forced=(~table.duplicated(["participant", "pair"])).astype(int),
    )


def happiness(study, shared=SHARED):
    """Gaedeke and colleagues' ratings, prepared as they did."""
    table = pd.read_csv(shared / f"data/gaedeke_happiness/study{study}_trials.tsv.gz", sep="\t")
    runs = table.groupby(["participant", "run"])["happiness"]
    rating = (table["happiness"] - runs.transform("mean")) / runs.transform("std")
    return table.assign(
        participant_id=table["participant"],
        rating=rating.where(table["participant"].duplicated()),
        safe=table["safe"] / 100,
        expected_value=(table["risky_high"] + table["risky_low"]) / 200,
        outcome=table["outcome"] / 100,
    )


def study_1():
    """The first study of Charpentier and colleagues."""
    return pd.read_csv(SHARED / "data/charpentier2020_study1/trials.tsv", sep="\t")


def dots_plan(bids, folder):
    """A plan for Bang and Fleming's study, from its times to a test of confidence in the pgACC."""
    mask = nib.load(next((bids / "derivatives").rglob("*_mask.nii*")))
    labels = np.arange(1, 7, dtype="u1").reshape(mask.shape)
    nib.Nifti1Image(labels, mask.affine).to_filename(folder / "regions.nii")
    decisions = {"trial_type": "decision"}
    return {
        "columns": {"condition": "1 + (distance == 'high') + 2 * (coherence == 'low')"},
        "behavior": {
            "ddm": {
                **{
                    "model": "drift_diffusion",
                    "where": decisions,
                    "columns": {"choice": "correct"},
                },
                "free": ["drift_sd", "nondecision_range"],
                "split": dict.fromkeys(["drift", "boundary", "nondecision"], "condition"),
            }
        },
        "glm": {
            "main": {
                "behavior": "ddm",
                "events": {
                    "decision": {"duration": 0, "modulators": ["ddm.confidence"]},
                    "rating": {},
                },
                "contrasts": {"confidence": "decision_x_ddm.confidence"},
            }
        },
        "group": {"mean": {"correction": "fdr"}},
        "roi": {"pgacc": {"image": str(folder / "regions.nii"), "labels": [1]}},
        "hypothesis": [{"contrast": "main.confidence", "roi": "pgacc", "sign": "positive"}],
    }
