"""Simulated contrast maps, and running `infer` on them."""

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

import latentbold

SHAPE = (14, 15, 13)
AFFINE = nib.affines.from_matvec(3 * np.eye(3), [-21, -21, -18])
SITE, OTHER_SITE = (9, 6, 0), (-12, -15, 0)
MM = nib.affines.apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))


def blob(centre):
    return np.exp(-((MM - centre) ** 2).sum(axis=-1) / 60)


def save(path, values, affine=AFFINE):
    nib.Nifti1Image(np.asarray(values, np.float32), affine).to_filename(path)


def write_maps(folder, count=14, seed=0):
    """`a` is 3 at SITE and grows with `score` there; `b` is 3 at both sites; `noise` is neither."""
    folder.mkdir(parents=True, exist_ok=True)
    random, rows = np.random.default_rng(seed), []
    for number in range(1, count + 1):
        score, who = random.normal(), f"sub-{number:02d}"
        planted = {
            "a": (3 + score) * blob(SITE),
            "b": 3 * (blob(SITE) + blob(OTHER_SITE)),
            "noise": 0,
        }
        for contrast, signal in planted.items():
            noise = 4 * ndimage.gaussian_filter(random.normal(size=SHAPE), 1, mode="wrap")
            save(folder / f"{who}_{contrast}.nii", np.where(MM[..., 2] < 16, signal + noise, 0))
            arm = "drug" if number % 2 else "placebo"
            rows.append((who, contrast, f"{who}_{contrast}.nii", score, arm))
    table = pd.DataFrame(rows, columns=["participant_id", "contrast", "path", "score", "arm"])
    write_table(folder, table)
    return table


def write_table(folder, table):
    table.to_csv(folder / "maps.tsv", sep="\t", index=False, na_rep="n/a")


def infer(folder, plan="", out="out"):
    """Run `infer` in this process."""
    (folder / "plan.toml").write_text(plan)
    options = {"report": False, "plugin": "Linear", "nprocs": 1}
    return latentbold.infer(folder / "maps.tsv", folder / out, folder / "plan.toml", **options).root


def image(out, pattern):
    (path,) = out.glob(f"group/*{pattern}*.nii.gz")
    return nib.load(path).get_fdata()


def stack(folder, contrast):
    return np.stack([nib.load(p).get_fdata() for p in sorted(folder.glob(f"sub-*_{contrast}.nii"))])


def at(volume, centre):
    return volume[..., *np.argwhere((centre == MM).all(axis=-1))[0]]
