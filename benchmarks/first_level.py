"""Time and memory of one participant's first level, beside nilearn's, on simulated runs.

Usage: python benchmarks/first_level.py FOLDER [PART ...]

The parts are `main` (the default), `three`, `runs` and `inputs`; each takes up to six minutes.
FOLDER keeps the simulated data for the next time, and needs about 22 GB for all the parts.
"""

import argparse
import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from common import LATENTBOLD, measure
from isal import igzip

MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
MODULATORS = ["reward", "value", "surprise"]
CORES = 2


@dataclass(frozen=True)
class Kind:
    shape: tuple = (78, 92, 78)
    voxel_mm: float = 2.5
    volumes: int = 410
    dtype: str = "float32"
    extension: str = ".nii.gz"


KINDS = {
    "standard": Kind(),
    "int16": Kind(dtype="int16"),
    "uncompressed": Kind(extension=".nii"),
    "2 mm": Kind((97, 115, 97), 2.0),
    "tiny": Kind((20, 23, 20), 9.75, 100),
}


def make_events(rng, seconds):
    cues = np.arange(5, seconds - 20, 11.0)
    cues += rng.uniform(0, 3, len(cues))
    outcomes = {name: rng.normal(size=len(cues)) for name in MODULATORS[1:]}
    outcomes |= {"reward": rng.integers(0, 2, len(cues)), "choice": rng.integers(0, 2, len(cues))}
    rows = [
        pd.DataFrame({"onset": cues, "trial_type": "cue"}),
        pd.DataFrame(
            {"onset": cues + rng.uniform(2, 6, len(cues)), "trial_type": "outcome", **outcomes}
        ),
    ]
    return pd.concat(rows).assign(duration=0.0).sort_values("onset")


def write_bold(path, kind, mask, affine, rng):
    """Write noise whose autocorrelation varies over the brain, on a noisy background."""
    header = nib.Nifti1Image(np.zeros((1, 1, 1, 1), kind.dtype), affine).header
    header.set_data_shape((*kind.shape, kind.volumes))
    header.set_data_offset(352)
    rho = (mask * np.linspace(0.2, 0.9, kind.shape[1])[:, None]).astype("f4").ravel(order="F")
    baseline = np.where(mask, 1000, 60).astype("f4").ravel(order="F")
    state = rng.standard_normal(rho.size, "f4")
    packed = kind.extension.endswith("gz")
    with igzip.open(path, "wb", compresslevel=1) if packed else path.open("wb") as stream:
        header.write_to(stream)
        for _ in range(kind.volumes):
            state = rho * state + np.sqrt(1 - rho**2) * rng.standard_normal(rho.size, "f4")
            stream.write((baseline + 12 * state).astype(kind.dtype).tobytes())


def _copy(image, run):
    """Give each run a file of its own, since links to one file would be hashed only once."""
    path = image.with_name(f"{run}-{image.name}")
    return path if path.exists() else shutil.copyfile(image, path)


def dataset(folder, name, n_runs=4):
    """Simulate one run, and copy its image for the others; their events differ."""
    kind, root = KINDS[name], folder / f"{name.replace(' ', '')}-{n_runs}"
    if (root / "dataset_description.json").exists():
        return root
    shutil.rmtree(root, ignore_errors=True)
    raw, derived = root / "sub-01/func", root / "derivatives/fmriprep/sub-01/func"
    raw.mkdir(parents=True), derived.mkdir(parents=True)
    rng = np.random.default_rng(0)
    affine = nib.affines.from_matvec(kind.voxel_mm * np.eye(3), [-96, -132, -78])
    axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in kind.shape), indexing="ij")
    mask = sum(axis**2 for axis in axes) < 0.752**2
    image = folder / f"{name.replace(' ', '')}{kind.extension}"
    if not image.exists():
        write_bold(root / "unfinished", kind, mask, affine, rng)
        (root / "unfinished").rename(image)
    for run in range(1, n_runs + 1):
        rng, stem = np.random.default_rng(run), f"sub-01_task-bandit_run-{run}"
        options = {"sep": "\t", "index": False, "na_rep": "n/a"}
        make_events(rng, kind.volumes).to_csv(raw / f"{stem}_events.tsv", **options)
        motion = pd.DataFrame(rng.normal(0, 0.02, (kind.volumes, 6)).cumsum(axis=0), columns=MOTION)
        motion.to_csv(derived / f"{stem}_desc-confounds_timeseries.tsv", **options)
        stem += "_space-MNI152NLin2009cAsym_desc"
        nib.Nifti1Image(mask.astype("u1"), affine).to_filename(
            derived / f"{stem}-brain_mask.nii.gz"
        )
        (derived / f"{stem}-preproc_bold.json").write_text('{"RepetitionTime": 1.0}')
        (derived / f"{stem}-preproc_bold{kind.extension}").hardlink_to(_copy(image, run))
    (root / "dataset_description.json").write_text(
        json.dumps({"Name": "Simulated", "BIDSVersion": "1.9.0"})
    )
    return root


def plan(n_glms=1, runs="separate", sweep=False):
    text = f'[first_level]\nsmoothing_fwhm = 6\nconfounds = ["trans_?", "rot_?"]\nruns = "{runs}"\n'
    for name in ["rpe"] if sweep else MODULATORS[:n_glms]:
        text += (
            f"[glm.{name}]\nevents = {{ cue = {{}}, outcome.modulators = ['{name}'] }}\n"
            f"contrasts = {{ slope = 'outcome_x_{name}', feedback = 'outcome - cue' }}\n"
        )
    if sweep:
        text += (
            f"behavior = 'rl'\nsweep.alpha = {[step / 20 for step in range(1, 11)]}\n"
            "[behavior.rl]\nmodel = 'rescorla_wagner'\nmethod = 'individual'\n"
            "where.trial_type = 'outcome'\ncolumns.outcome = 'reward'\n"
        )
    return text


def ours(root, label, **options):
    out = root.parent / "out"
    shutil.rmtree(out, ignore_errors=True)
    (root / "plan.toml").write_text(plan(**options))
    flags = ["--plan", root / "plan.toml", "--no-report", "--nprocs", CORES]
    return show(label, measure([*LATENTBOLD, root, out, "participant", *flags]))


def theirs(root, label, n_glms):
    script = Path(__file__).with_name("first_level_nilearn.py")
    return show(
        label,
        measure([sys.executable, script, root, root.parent / "nilearn", *MODULATORS[:n_glms]]),
    )


def show(label, usage):
    print(f"| {label} | {usage.seconds:.1f} s | {usage.megabytes:.0f} MB |", flush=True)
    return usage


def floor(root):
    """Time decompressing the runs, and nothing else, on the same cores."""

    def decompress(path):
        buffer = bytearray(2**21)
        with igzip.open(path) as stream:
            while stream.readinto(buffer):
                pass

    with ThreadPoolExecutor(CORES) as pool:
        for _ in range(2):  # the first pass brings the files into the page cache
            start = time.perf_counter()
            list(pool.map(decompress, root.rglob("*_bold.nii.gz")))
    seconds = time.perf_counter() - start
    print(f"| decompression alone, on {CORES} cores | {seconds:.1f} s | |", flush=True)
    return seconds


def beside_nilearn(folder, n_glms):
    root = dataset(folder, "standard")
    least = floor(root)
    fast = ours(root, f"latentbold, {n_glms} GLM(s)", n_glms=n_glms)
    slow = theirs(root, f"nilearn, {n_glms} GLM(s)", n_glms)
    print(
        f"{slow.seconds / fast.seconds:.1f} times nilearn's speed, in "
        f"{fast.megabytes / slow.megabytes:.2f} of its memory and {fast.seconds / least:.2f} times "
        "the time of decompression."
    )
    maps = [
        nib.load(next(folder.glob(pattern))).get_fdata()
        for pattern in (
            "out/*/*model-reward_contrast-slope_stat-t_*",
            "nilearn/reward_slope_stat.*",
        )
    ]
    inside = maps[0] != 0
    r = np.corrcoef(maps[0][inside], maps[1][inside])[0, 1]
    print(f"The t maps correlate at {r:.3f} over {inside.sum():,} voxels.")


def more_runs(folder):
    for runs in ("separate", "concatenate"):
        for n_runs in (4, 8):
            ours(dataset(folder, "standard", n_runs), f"{n_runs} runs, {runs}", runs=runs)
    ours(dataset(folder, "standard"), "a GLM and a sweep of 10 values", sweep=True)


def other_inputs(folder):
    for name in list(KINDS)[1:]:
        ours(dataset(folder, name), name)
    theirs(dataset(folder, "tiny"), "tiny, nilearn", 1)


PARTS = {
    "main": lambda folder: beside_nilearn(folder, 1),
    "three": lambda folder: beside_nilearn(folder, 3),
    "runs": more_runs,
    "inputs": other_inputs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["main"], help=", ".join(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.folder.absolute())
