"""A tiny simulated study that every key of a plan can act on, and a quick way to analyse it."""

import copy
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import tomlkit
from first_level.building import AFFINE, Study, response

from latentbold.plan.load import override
from latentbold.workflows.tasks import RECORDS, perform, tasks_of

SHAPE, VOLUMES, TRIALS = (5, 4, 4), 60, 14
PLAN = {
    "data": {"session": "all"},
    "columns": {"outcome": "points / 10"},
    "behavior": {"rl": {"model": "rescorla_wagner", "method": "pooled"}},
    "glm": {
        "m": {
            "behavior": "rl",
            "noise_model": "ols",
            "events": {"e": {"modulators": ["rpe"]}},
            "contrasts": {"c": "e_x_rpe"},
        }
    },
    "roi": {"r": {"spheres": [[3, 3, 3]], "radius": 4}},
    "roi_tests": {"permutations": 20},
    "group": {"g": {"permutations": 20, "cluster_p": 0.05}},
    "hypothesis": {"contrast": "m.c", "roi": "r", "sign": "positive"},
}


def write_study(root, participants=3, sessions=1, seed=0):
    """Write up to six participants, and beside the plan the images and tables that one may name."""
    study, rng = Study(root), np.random.default_rng(seed)
    study.rng = rng
    for number in range(1, participants + 1):
        for session in range(1, sessions + 1):
            events = _events(rng)
            signal = np.zeros((*SHAPE, VOLUMES)) + rng.normal(0, 0.1, (*SHAPE, VOLUMES))
            times = 1.0 + 2 * np.arange(VOLUMES)
            signal[:3, :3, :3] += response(events["onset"], events["points"] / 3 - 1, times=times)
            motion = rng.exponential(0.1 + 0.1 * (number == session == 1), VOLUMES)
            confounds = {"csf": rng.normal(size=VOLUMES), "framewise_displacement": motion}
            mask = np.ones(SHAPE)
            mask[-1] = number > 1 or participants < 5
            study.add(events, signal, confounds, f"{number:02d}", session, VOLUMES, mask=mask)
    people = {"participant_id": [f"sub-{n:02d}" for n in range(1, 7)], "arm": list("ababab")}
    people |= {"age": rng.normal(30, 5, 6).round(), "dose": [1, 1, 2, 2, 3, 3], "site": "x"}
    pd.DataFrame(people)[:participants].to_csv(
        study.bids / "participants.tsv", sep="\t", index=False
    )
    code = study.plan("").parent
    for name, step in (("a.nii", 1), ("b.nii", -1)):
        labels = np.broadcast_to(np.array([1, 2, 3, 0, 0])[::step, None, None], SHAPE)
        nib.Nifti1Image(labels.astype("u1"), AFFINE).to_filename(code / name)
    (code / "names.tsv").write_text("index\tname\n1\tone\n2\ttwo\n3\tthree\n")
    write_plan(study.bids, PLAN)
    return study.bids


def plan_with(edits):
    """PLAN, with these dotted keys changed."""
    return override(copy.deepcopy(PLAN), edits)


def write_plan(bids, keys):
    (bids / "code/latentbold.toml").write_text(tomlkit.dumps(keys))


def _events(rng):
    choice = (rng.random(TRIALS) < 0.7).astype(int)
    paid = (rng.random((TRIALS, 2)) < [0.3, 0.7]).astype(int)
    onsets = np.round(4 + 7 * np.arange(TRIALS) + rng.uniform(0, 2, TRIALS), 2)
    return pd.DataFrame(
        {
            **{"onset": onsets, "duration": 0.0, "trial_type": "e", "later": onsets + 1},
            **{"choice": choice, "key": choice[::-1], "points": 10 * paid[range(TRIALS), choice]},
            **{"pay0": paid[:, 0], "pay1": paid[:, 1], "stake": rng.uniform(1, 2, TRIALS).round(2)},
            **{"half": np.arange(TRIALS) * 2 // TRIALS, "number": np.arange(TRIALS) + 100},
        }
    )


def in_this_process(analysis, resources):
    """Stand in for the scheduler, whose processes would take most of a tiny analysis's time."""
    done = {}

    def output(name, given):
        if isinstance(given, list):
            return [output(name, task) for task in given]
        return done[given].outputs[RECORDS if name == RECORDS else given.product]

    with tempfile.TemporaryDirectory() as scratch:
        for task, inputs in tasks_of(analysis).items():
            values = {name: output(name, given) for name, given in inputs.items()}
            done[task] = perform(analysis, task, values, 1, Path(tempfile.mkdtemp(dir=scratch)))
            if done[task].problem:
                break
    return list(done.values())
