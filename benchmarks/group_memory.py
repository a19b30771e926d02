"""The peak memory of group tests of 1,000 simulated maps, beside the size of those maps.

Usage: python benchmarks/group_memory.py

A test's own memory is the peak of the whole `infer` command, less that of the same test on 12 maps.
"""

import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from common import LATENTBOLD, measure
from scipy import ndimage

SHAPE, PARTICIPANTS, FEW = (53, 63, 52), 1000, 12
BRAIN = sum(axis**2 for axis in np.ix_(*(np.linspace(-1, 1, n) for n in SHAPE))) < 0.78
# Each test's keys, and how many maps it reads for a participant.
TESTS = {
    "the mean": ('contrasts = "a"\nmixed_effects = false', 1),
    "the mean, by random fields": (
        'contrasts = "a"\nmixed_effects = false\ncorrection = "cluster_rft"',
        1,
    ),
    "paired": ('paired = ["a", "b"]\nmixed_effects = false', 2),
    "two groups and two covariates, weighted": (
        'contrasts = "a"\ncovariates = ["arm", "x", "y"]\neffect = "arm"',
        2,
    ),
}


def write_maps(folder: Path) -> None:
    rng, rows = np.random.default_rng(0), []
    for number in range(PARTICIPANTS):
        covariates = {"arm": "ab"[number % 2], "x": rng.normal(), "y": rng.normal()}
        for contrast in "ab":
            effect = ndimage.gaussian_filter(rng.standard_normal(SHAPE, np.float32), 1)
            files = {}
            for column, values in (("path", effect), ("variance", rng.lognormal(-4, 0.5))):
                files[column] = f"{number}_{contrast}_{column}.nii"
                image = nib.Nifti1Image((values * BRAIN).astype("f4"), np.diag([3.0, 3, 3, 1]))
                image.to_filename(folder / files[column])
            rows.append(
                {"participant_id": f"sub-{number}", "contrast": contrast} | files | covariates
            )
    for name, count in (("all", PARTICIPANTS), ("few", FEW)):
        pd.DataFrame(rows[: 2 * count]).to_csv(folder / f"{name}.tsv", sep="\t", index=False)


def peak(folder: Path, table: str, keys: str, *flags: object) -> float:
    (folder / "plan.toml").write_text(f"[group.g]\npermutations = 200\n{keys}\n")
    with tempfile.TemporaryDirectory() as out:
        words = [
            "infer",
            folder / f"{table}.tsv",
            out,
            "--plan",
            folder / "plan.toml",
            "--no-report",
        ]
        return measure([*LATENTBOLD, *words, *flags]).megabytes


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_maps(folder)
        print(f"{PARTICIPANTS:,} maps of {BRAIN.sum():,} voxels")
        for name, (keys, each) in TESTS.items():
            peak(folder, "few", keys)  # compiles
            few, whole = (peak(folder, table, keys, "--nprocs", 2) for table in ("few", "all"))
            data = 4 * each * PARTICIPANTS * BRAIN.sum() / 2**20
            print(
                f"{name}: maps {data:.0f} MB, peak {whole:.0f} MB, {(whole - few) / data:.1f} times"
            )
        for gigabytes in (3, 1.5):
            both = peak(
                folder, "all", "mixed_effects = false", "--nprocs", 2, "--mem-gb", gigabytes
            )
            print(f"two means under --mem-gb {gigabytes}: peak {both:.0f} MB")


if __name__ == "__main__":
    main()
