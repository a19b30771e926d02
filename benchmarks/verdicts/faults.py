"""Single cases that could give a lab a false answer, each simulated and run from end to end.

python -m benchmarks.verdicts.faults
"""

import logging
import shutil
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import tomlkit
from scipy import ndimage

from benchmarks.verdicts import study
from benchmarks.verdicts.precision import GLM, offers, planted
from latentbold import InputError
from latentbold.authoring.preregister import lock
from latentbold.plan import load_plan

SHAPE, AREA = (16, 16, 14), np.s_[4:9, 4:9, 4:9]
QUICK = {"group": {"mean": {"permutations": 500}}}


def smooth_maps(rng, count, effect):
    maps = ndimage.gaussian_filter(rng.normal(size=(count, *SHAPE)), (0, 1, 1, 1), mode="wrap")
    maps /= maps.std()
    maps[:, *AREA] += effect
    return maps


def maps_table(folder, **contrasts):
    rows = [
        (f"sub-{n:02d}", name, f"{name}{n}.nii")
        for name in contrasts
        for n in range(len(contrasts[name]))
    ]
    for (*_, path), values in zip(rows, np.concatenate(list(contrasts.values())), strict=True):
        nib.Nifti1Image(values.astype("f4"), study.AFFINE).to_filename(folder / path)
    table = pd.DataFrame(rows, columns=["participant_id", "contrast", "path"])
    table.to_csv(folder / "maps.tsv", sep="\t", index=False)
    return folder / "maps.tsv"


def small_study(folder, slope=1.8, participants=6):
    rng = np.random.default_rng(0)
    events = [offers(rng) for _ in range(participants)]
    bids = study.write(folder, rng, events, planted(events, np.full((participants, 2), slope)))
    plan = {"glm": {"m": GLM}, "roi": study.regions(bids, 2), **study.NO_MAPS}
    return bids, plan | {"hypothesis": study.hypotheses("m.v", [0])}


def one_lacks_the_area(folder):
    """Return the share of a d = 1.5 area that is found when one of 24 participants lacks it."""
    maps = smooth_maps(np.random.default_rng(0), 24, 1.5)
    maps[0, :10, :10, :10] = np.nan
    results = study.infer(maps_table(folder, a=maps), QUICK, folder / "out")
    return (results.map("a", "clusters").get_fdata()[AREA] > 0).mean()


def last_third_blank(folder):
    """Return a participant's effect, planted at 1.8, when the last third of their run is zero."""
    bids, plan = small_study(folder)
    path = next(bids.glob("derivatives/*/sub-01/func/*_bold.nii"))
    image = nib.load(path, mmap=False)
    values = image.get_fdata() * (np.arange(study.VOLUMES) < 2 * study.VOLUMES // 3)
    nib.Nifti1Image(values, image.affine, image.header).to_filename(path)
    return (
        study.run(bids, plan)
        .table("roi_values")
        .query("participant_id == 'sub-01'")["value"]
        .mean()
    )


def one_has_a_hundred_times_the_signal(folder):
    """Return the verdict, and those without whom it changes."""
    maps = smooth_maps(np.random.default_rng(0), 16, 1)
    maps[4] *= 100
    plan = QUICK | {"roi": {"r0": {"spheres": [[18, 18, 18]], "radius": 6}}}
    plan["hypothesis"] = study.hypotheses("a", [0])
    row = study.infer(maps_table(folder, a=maps), plan, folder / "out").table("hypotheses").iloc[0]
    return row["verdict"], row["hinges_on"]


def locked_after_a_look(folder):
    """Return the statuses in a folder that was run before the lock, and in a fresh one."""
    bids, plan = small_study(folder)
    study.run(bids, plan)
    path = folder / "plan.toml"
    path.write_text(tomlkit.dumps(plan | {"hypothesis": study.hypotheses("m.v", [0, 1])}))
    lock(load_plan(path), path)
    return [
        list(study.run(bids, path, out).table("hypotheses")["status"]) for out in ("out", "new")
    ]


def circular_regions(folder):
    """Tell, for each way of reusing a cluster in the same people, whether it is refused."""
    rng = np.random.default_rng(0)
    a, b = smooth_maps(rng, 16, 1), smooth_maps(rng, 16, 1)
    table = maps_table(folder, a=a, renamed=a, similar=a + 0.4 * smooth_maps(rng, 16, 0), other=b)
    plan = {"group": {"mean": {"permutations": 500, "contrasts": "a"}}}
    clusters = study.infer(table, plan, folder / "first").map("a", "clusters")
    images = {
        "in place": clusters.get_filename(),
        "copied": folder / "copy.nii.gz",
        "saved as a mask": folder / "mask.nii",
    }
    shutil.copy(images["in place"], images["copied"])
    mask = (clusters.get_fdata() > 0).astype("u1")
    nib.Nifti1Image(mask, study.AFFINE).to_filename(images["saved as a mask"])
    refused = pd.DataFrame(False, list(images), ["a", "renamed", "similar", "other"])
    for name, image in images.items():
        for contrast in refused:
            keys = {
                "roi": {"r0": {"image": str(image)}},
                "hypothesis": study.hypotheses(contrast, [0]),
            }
            try:
                study.infer(table, plan | keys, folder / "again")
            except InputError as error:
                refused.loc[name, contrast] = "circular" in str(error)
    return refused


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    cases = one_lacks_the_area, last_third_blank, one_has_a_hundred_times_the_signal
    for case in (*cases, locked_after_a_look, circular_regions):
        with tempfile.TemporaryDirectory() as scratch:
            print(case.__doc__, case(Path(scratch)), sep="\n", end="\n\n")
