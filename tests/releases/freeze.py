"""Freeze what a release stores, so that the tests can open it with every later one.

Usage: python tests/releases/freeze.py LATENTBOLD ARCHIVE.tar.xz

LATENTBOLD is the release's own command. The archive holds a tiny simulated dataset with its plan
and lock (`bids`), the results (`out`), and the replication that was drafted from them (`next`).
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.stats import gamma

PLAN = """\
[columns]
outcome = "points / 10"

[behavior.rl]
model = "rescorla_wagner"

[summary.won]
value = "outcome"

[glm.main]
behavior = "rl"
events.feedback = { modulators = ["rpe"] }
contrasts = { rpe = "feedback_x_rpe", any = ["feedback", "feedback_x_rpe"] }

[glm.joined]
runs = "concatenate"
events.feedback = {}
contrasts.feedback = "feedback"

[roi]
site = { spheres = [[3, 3, 3]], radius = 4 }

[[hypothesis]]
contrast = "main.rpe"
roi = "site"
sign = "positive"

[[hypothesis]]
contrast = "joined.feedback"
roi = "site"
sign = "negative"
"""
SHAPE, VOLUMES, TRIALS = (5, 5, 4), 60, 16
AFFINE = np.diag([3.0, 3, 3, 1])


def play(rng, values):
    """Let a Rescorla-Wagner learner play one run. Return its events and prediction errors."""
    rows, errors = [], []
    for trial in range(TRIALS):
        choice = int(rng.random() < 1 / (1 + np.exp(-4 * (values[1] - values[0]))))
        won = int(rng.random() < (0.3, 0.7)[choice])
        errors.append(won - values[choice])
        values[choice] += 0.3 * errors[-1]
        rows.append(
            (round(4 + 6.5 * trial + rng.uniform(0, 2), 2), 0, "feedback", choice, 10 * won)
        )
    columns = ["onset", "duration", "trial_type", "choice", "points"]
    return pd.DataFrame(rows, columns=columns), np.array(errors)


def write_run(bids, name, rng, events, errors):
    """Write a run in which one corner of the image follows the prediction errors."""
    raw, derived = (root / name[:6] / "func" for root in (bids, bids / "derivatives/simulated"))
    raw.mkdir(parents=True, exist_ok=True)
    derived.mkdir(parents=True, exist_ok=True)
    events.to_csv(raw / f"{name}_events.tsv", sep="\t", index=False)
    since = (1 + 2 * np.arange(VOLUMES))[:, None] - events["onset"].to_numpy()
    data = 1000 + rng.normal(0, 3, (*SHAPE, VOLUMES))
    data[:3, :3, :3] += 100 * gamma.pdf(since, 6) @ errors
    image = nib.Nifti1Image(data.round().astype(np.int16), AFFINE)
    image.header.set_zooms((3, 3, 3, 2))
    start = f"{derived / name}_space-MNI152NLin2009cAsym_desc"
    image.to_filename(f"{start}-preproc_bold.nii.gz")
    nib.Nifti1Image(np.ones(SHAPE, np.uint8), AFFINE).to_filename(f"{start}-brain_mask.nii.gz")
    Path(f"{start}-preproc_bold.json").write_text(json.dumps({"RepetitionTime": 2}))


def write_dataset(bids, seed=0):
    """Simulate six participants with two runs each, and write the plan into `code`."""
    rng = np.random.default_rng(seed)
    for participant in range(1, 7):
        values = [0.0, 0.0]
        for run in (1, 2):
            write_run(bids, f"sub-{participant:02d}_task-t_run-{run}", rng, *play(rng, values))
    (bids / "code").mkdir()
    (bids / "code/latentbold.toml").write_text(PLAN)


def main(command, archive):
    with tempfile.TemporaryDirectory() as scratch:
        write_dataset(Path(scratch, "bids"))
        for words in (
            "lock bids/code/latentbold.toml",
            "bids out group --no-report --work-dir work",
            "replicate out next",
            "lock next/latentbold.toml",
        ):
            subprocess.run([command, *words.split()], cwd=scratch, check=True)
        with tarfile.open(archive, "w:xz") as packed:
            for name in ("bids", "out", "next"):
                packed.add(Path(scratch, name), name)


if __name__ == "__main__":
    main(*sys.argv[1:])
