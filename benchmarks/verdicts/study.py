"""Simulated studies of many small regions, each of which is an independent trial of a verdict.

A region has 18 voxels whose noise is partly shared, as in real data, and autocorrelated in time.
"""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import signal, special, stats

import latentbold

TR, VOLUMES, TRIALS, BLOCK = 2.0, 170, 40, (3, 3, 2)
AFFINE = np.diag([3.0, 3, 3, 1])
NO_MAPS = {"group": {"none": {"contrasts": []}}}


def response(onsets, heights=1.0, durations=None, volumes=VOLUMES):
    """SPM's response to sticks or boxcars, computed from the gamma distribution alone."""
    since = TR * (np.arange(volumes) + 0.5)[:, None] - np.asarray(onsets)
    shapes = [stats.gamma.pdf(since, a) for a in (6, 16)]
    if durations is not None:
        ended = since - np.asarray(durations)
        shapes = [stats.gamma.cdf(since, a) - stats.gamma.cdf(ended, a) for a in (6, 16)]
    return (1.2 * (shapes[0] - shapes[1] / 6) * np.asarray(heights)).sum(axis=1)


def onsets(rng):
    return (6 + 7.7 * np.arange(TRIALS) + rng.uniform(0, 2, TRIALS)).round(2)


def learner(rng, alpha=0.3, start=0.0, trials=TRIALS, beta=5.0, drift=0.12):
    """Play a two-armed bandit whose chances wander. Higher values are chosen faster."""
    chances = special.expit(rng.normal(0, 1, 2) + rng.normal(0, drift * 3, (trials, 2)).cumsum(0))
    value, rows = np.full(2, float(start)), []
    for chance in 0.15 + 0.7 * chances:
        choice = int(rng.random() < special.expit(beta * (value[1] - value[0])))
        reward = float(rng.random() < chance[choice])
        time = 0.3 + rng.lognormal(0.1 - 1.2 * value[choice], 0.3)
        rows.append((choice, reward, round(time, 3), value[choice], reward - value[choice]))
        value[choice] += alpha * rows[-1][-1]
    return pd.DataFrame(rows, columns=["choice", "reward", "response_time", "value", "error"])


def bandit_events(rng):
    """One row a screen: a cue, whose row has the response time, and then the outcome."""
    trials = learner(rng, special.expit(rng.normal(-0.8, 0.5)))
    trials = trials.assign(trial=np.arange(TRIALS) + 1, onset=onsets(rng), duration=0.0)
    cues = trials.assign(trial_type="cue", reward=np.nan)
    later = trials["onset"] + rng.uniform(2.5, 5, TRIALS).round(2)
    outcomes = trials.assign(trial_type="outcome", onset=later, response_time=np.nan)
    return pd.concat([cues, outcomes]).sort_values("onset")


def write(folder, rng, events, signals, people=None, run=1):
    """Write a run for each participant. `signals` (%) are participants by regions by volumes."""
    bids, (count, volumes) = Path(folder, "bids"), signals.shape[1:]
    names = [f"sub-{number:02d}" for number in range(1, len(events) + 1)]
    for name, own, planted in zip(names, events, signals, strict=True):
        raw, derived = bids / name / "func", bids / "derivatives/prep" / name / "func"
        raw.mkdir(parents=True, exist_ok=True)
        derived.mkdir(parents=True, exist_ok=True)
        own.to_csv(raw / f"{name}_task-t_run-{run}_events.tsv", sep="\t", index=False, na_rep="n/a")
        noise = rng.normal(size=(count, *BLOCK, volumes))
        noise += rng.uniform(0.1, 0.5) * rng.normal(size=(count, 1, 1, 1, volumes))
        noise = rng.lognormal(0, 0.25) * signal.lfilter([1], [1, -0.3], noise)
        values = (100 + noise + planted[:, None, None, None]).reshape(-1, *BLOCK[1:], volumes)
        start = f"{derived}/{name}_task-t_run-{run}_space-MNI_desc"
        image = nib.Nifti1Image(values.astype("f4"), AFFINE)
        image.header.set_zooms((3, 3, 3, TR))
        image.to_filename(f"{start}-preproc_bold.nii")
        mask = np.ones(values.shape[:3], "u1")
        nib.Nifti1Image(mask, AFFINE).to_filename(f"{start}-brain_mask.nii")
    (bids / "task-t_bold.json").write_text(json.dumps({"RepetitionTime": TR}))
    table = pd.DataFrame({"participant_id": names, **(people or {})})
    table.to_csv(bids / "participants.tsv", sep="\t", index=False)
    labels = np.arange(1, count + 1).repeat(np.prod(BLOCK)).reshape(-1, *BLOCK[1:])
    nib.Nifti1Image(labels.astype("i2"), AFFINE).to_filename(bids / "atlas.nii")
    return bids


def regions(bids, count):
    """The plan's regions r0, r1 and so on."""
    return {f"r{n}": {"image": str(bids / "atlas.nii"), "labels": [n + 1]} for n in range(count)}


def hypotheses(contrast, numbers, sign="positive", **more):
    return [{"contrast": contrast, "roi": f"r{n}", "sign": sign, **more} for n in numbers]


def run(bids, plan, out="out"):
    return latentbold.run(bids, bids.parent / out, plan, report=False, plugin="Linear", nprocs=1)


def infer(table, plan, out):
    return latentbold.infer(table, out, plan, report=False, plugin="Linear", nprocs=1)


def share(flags):
    """Word a rate, with the range in which a true 5% would fall."""
    flags = np.concatenate(flags)
    low, high = np.divide(stats.binom.interval(0.95, len(flags), 0.05), len(flags))
    return f"{flags.mean():.1%} of {len(flags)} (5% gives {low:.1%} to {high:.1%})"
