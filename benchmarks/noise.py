"""False-positive rates of the first level on null data, as multiples of the nominal rate.

Usage: python benchmarks/noise.py [simulated] [rest] [--model ar1+white]
"""

import argparse

import nibabel as nib
import numpy as np
from scipy import stats

from latentbold.glm import Model, fit_glms
from latentbold.regressors import Event, cosine_drift, design_matrix, frame_times, task_regressors

SEEDS = 5
# TR, volumes, runs, rho, share of white noise; None draws both anew for every voxel.
SIMULATED = [
    (2.0, 150, 1, 0.0, 0.0),
    (2.0, 120, 1, 0.3, 0.0),
    (2.0, 200, 1, 0.9, 0.3),
    (1.0, 300, 1, 0.8, 0.5),
    (0.7, 400, 1, 0.9, 0.6),
    (0.7, 400, 1, 0.9, 0.0),
    (1.0, 300, 1, None, None),
    (2.0, 100, 4, 0.5, 0.3),
]


def events(rng, seconds):
    onsets = np.cumsum(rng.uniform(4, 12, int(seconds / 4)))
    return onsets, np.ones(len(onsets))


def random_blocks(rng, seconds):
    edges = np.cumsum(rng.uniform(10, 30, 2 * int(seconds / 20 + 1)))
    return edges[::2], edges[1::2] - edges[::2]


def regular_blocks(rng, seconds, half=None):
    half = half or rng.uniform(10, 30)
    onsets = np.arange(-rng.uniform(0, 2 * half), seconds, 2 * half)
    return onsets, np.full(len(onsets), half)


KINDS = {
    "1 s events, 4 to 12 s apart": events,
    "blocks and rests of 10 to 30 s": random_blocks,
    "regular blocks, period 20 to 60 s": regular_blocks,
    "20 s on, 20 s off": lambda rng, seconds: regular_blocks(rng, seconds, 20),
}


def design(kind, rng, n_volumes, tr):
    event = Event("task", *KINDS[kind](rng, n_volumes * tr))
    (task,) = task_regressors([event], [frame_times(n_volumes, tr)])
    return design_matrix(task, cosine_drift(n_volumes, tr))


def p_values(images, kind, rng, tr, noise_model, n_designs):
    models = {
        index: Model(
            [design(kind, rng, image.shape[3], tr) for image in images],
            {"task": [{"task": 1}]},
            noise_model=noise_model,
        )
        for index in range(n_designs)
    }
    fit = fit_glms(images, np.ones(images[0].shape[:3], bool), models)
    return np.concatenate(
        [2 * stats.norm.sf(np.abs(found["task"].maps["z"])) for found in fit.contrasts.values()]
    )


def null_image(rng, n_voxels, n_volumes, rho, white):
    if rho is None:
        rho, white = rng.uniform(0, 0.9, n_voxels), rng.uniform(0, 0.6, n_voxels)
    noise = rng.standard_normal((n_volumes, n_voxels), np.float32)
    for volume in range(1, n_volumes):
        noise[volume] = rho * noise[volume - 1] + np.sqrt(1 - rho**2) * noise[volume]
    noise = np.sqrt(1 - white) * noise + np.sqrt(white) * rng.standard_normal(noise.shape, "f4")
    return nib.Nifti1Image((100 + noise.T[:, None, None]).astype("f4"), np.eye(4))


def rates(p):
    p = np.concatenate(p)
    return f"{np.mean(p < 0.05) / 0.05:.2f}, {np.mean(p < 0.001) / 0.001:.2f}"


def simulated(noise_model):
    kinds = list(KINDS)[:2]
    print("| TR | volumes | rho | white | " + " | ".join(kinds) + " |")
    for tr, n_volumes, n_runs, rho, white in SIMULATED:
        found = {kind: [] for kind in kinds}
        for rng in map(np.random.default_rng, range(2 * SEEDS)):
            images = [null_image(rng, 20_000, n_volumes, rho, white) for _ in range(n_runs)]
            for kind in kinds:
                found[kind].append(p_values(images, kind, rng, tr, noise_model, 1))
        cells = [tr, f"{n_runs} x {n_volumes}", rho, white, *map(rates, found.values())]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def rest(noise_model):
    from common import SHARED

    paths = sorted((SHARED / "data/rest_hcp_roi").glob("derivatives/*/*/func/*_bold.nii.gz"))
    if not paths:
        print("The resting-state data were not found, so they were skipped.")
        return
    for kind in KINDS:
        found = [
            p_values([nib.load(path)], kind, rng, 0.72, noise_model, 60)
            for rng in map(np.random.default_rng, range(SEEDS))
            for path in paths
        ]
        print(f"| rest, {kind} | {rates(found)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["simulated", "rest"])
    parser.add_argument("--model", default="ar1+white")
    arguments = parser.parse_args()
    print(f"{arguments.model}: false positives over nominal, at two-tailed p = .05 and .001")
    for name in arguments.data:
        {"simulated": simulated, "rest": rest}[name](arguments.model)
