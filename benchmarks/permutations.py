"""Time the whole `infer --no-report` command against nilearn, on 30 simulated maps.

Run: python benchmarks/permutations.py
"""

import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from common import LATENTBOLD, measure
from scipy import ndimage

SHAPE, VOXELS, PARTICIPANTS, PERMUTATIONS, CORES = (78, 92, 78), 120_000, 30, 10_000, 2
PLANS = {
    "cluster extent": "",
    "1 covariate, its slope": 'covariates = "a"\neffect = "a"',
    "3 covariates, the mean": 'covariates = ["a", "b", "c"]',
    "cluster mass": 'correction = "cluster_mass"',
    "peak": 'correction = "peak_permutation"',
    "TFCE": 'correction = "tfce"',
    "cluster simulation": 'correction = "cluster_simulation"',
    "random fields": 'correction = "cluster_rft"',
}
# nilearn is timed at two small counts, and the line through them is continued to PERMUTATIONS.
NILEARN = {"cluster extent": ({"threshold": 0.001}, 200, 1200), "TFCE": ({"tfce": True}, 4, 44)}


def simulate(folder):
    random = np.random.default_rng(0)
    distance = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, n) for n in SHAPE)))
    mask = distance <= np.sort(distance, axis=None)[VOXELS - 1]
    affine = nib.affines.from_matvec(2.5 * np.eye(3), [-96, -132, -78])
    nib.Nifti1Image(mask.astype(np.uint8), affine).to_filename(folder / "mask.nii.gz")
    table = pd.DataFrame(random.normal(size=(PARTICIPANTS, 3)), columns=list("abc"))
    table["participant_id"] = [f"sub-{number:02d}" for number in range(PARTICIPANTS)]
    table["path"] = table["participant_id"] + ".nii.gz"
    for path in table["path"]:
        noise = ndimage.gaussian_filter(random.standard_normal(SHAPE, np.float32), 1.2)
        values = (noise / noise.std() + (distance < 0.01)) * mask
        nib.Nifti1Image(values, affine).to_filename(folder / path)
    table = table.assign(contrast="effect", variance="variance_" + table["path"])
    for path, scale in zip(table["variance"], random.lognormal(-1, 0.7, len(table)), strict=True):
        values = scale * random.lognormal(0, 0.2, SHAPE).astype(np.float32) * mask
        nib.Nifti1Image(values.astype(np.float32), affine).to_filename(folder / path)
    table.drop(columns="variance").to_csv(folder / "maps.tsv", sep="\t", index=False)
    table.to_csv(folder / "weighted.tsv", sep="\t", index=False)
    return mask.sum()


def ours(folder, plan, permutations=PERMUTATIONS, table="maps.tsv"):
    (folder / "plan.toml").write_text(f"[group.test]\npermutations = {permutations}\n{plan}\n")
    options = ["--plan", folder / "plan.toml", "--nprocs", CORES, "--no-report"]
    out = tempfile.mkdtemp(dir=folder)
    return measure([*LATENTBOLD, "infer", folder / table, out, *options])


def run_nilearn(folder, name, permutations):
    from nilearn.glm.second_level import non_parametric_inference

    start = time.perf_counter()
    non_parametric_inference(
        sorted(map(str, Path(folder).glob("sub-*.nii.gz"))),
        design_matrix=pd.DataFrame({"intercept": np.ones(PARTICIPANTS)}),
        mask=str(Path(folder, "mask.nii.gz")),
        n_perm=int(permutations),
        two_sided_test=True,
        n_jobs=CORES,
        random_state=0,
        **NILEARN[name][0],
    )
    print(f"\nseconds {time.perf_counter() - start}")


def theirs(folder, name):
    counts = NILEARN[name][1:]
    runs = [measure([sys.executable, __file__, folder, name, count]) for count in counts]
    few, many = (float(run.output.rpartition("seconds ")[2].split()[0]) for run in runs)
    each = (many - few) / (counts[1] - counts[0])
    return runs[1].seconds + each * (PERMUTATIONS - counts[1]), each


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        voxels = simulate(folder)
        print(f"{PARTICIPANTS} maps, {voxels} voxels, {PERMUTATIONS} permutations, {CORES} cores")
        for plan in ("", PLANS["TFCE"]):  # compile once, as an installation's first run does
            ours(folder, plan, 20)
        seconds = {}
        for title, plan in PLANS.items():
            usage = ours(folder, plan)
            seconds[title] = usage.seconds
            print(f"{title:24} {usage.seconds:6.1f} s {usage.megabytes:6.0f} MB", flush=True)
        for title in list(PLANS)[:3]:
            usage = ours(folder, PLANS[title], table="weighted.tsv")
            print(f"{title}, weighted: {usage.seconds:.1f} s {usage.megabytes:.0f} MB", flush=True)
        usage = ours(folder, "", 10 * PERMUTATIONS)
        print(f"{'10 times as many':24} {usage.seconds:6.1f} s {usage.megabytes:6.0f} MB")
        for title, (_, few, many) in NILEARN.items():
            total, each = theirs(folder, title)
            print(
                f"nilearn, {title}: {total:.0f} s, scaled linearly from {few} and {many} "
                f"permutations ({1000 * each:.1f} ms each); {total / seconds[title]:.0f} times ours"
            )


if __name__ == "__main__":
    run_nilearn(*sys.argv[1:]) if sys.argv[1:] else main()
