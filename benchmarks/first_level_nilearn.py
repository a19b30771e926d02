"""The first level of benchmarks/first_level.py, as a nilearn user would write it.

Usage: python benchmarks/first_level_nilearn.py BIDS OUT MODULATOR [MODULATOR ...]
"""

import sys
from pathlib import Path

import pandas as pd
from nilearn.glm.first_level import FirstLevelModel


def with_modulator(path, name):
    events = pd.read_csv(path, sep="\t").assign(modulation=1.0)
    outcomes = events[events["trial_type"] == "outcome"]
    slope = outcomes.assign(trial_type="slope", modulation=outcomes[name] - outcomes[name].mean())
    return pd.concat([events, slope])[["onset", "duration", "trial_type", "modulation"]]


root, out = Path(sys.argv[1]), Path(sys.argv[2])
out.mkdir(exist_ok=True)
for modulator in sys.argv[3:]:
    model = FirstLevelModel(
        t_r=1.0,
        slice_time_ref=0.5,
        hrf_model="spm",
        high_pass=1 / 128,
        smoothing_fwhm=6,
        mask_img=next(root.rglob("*_mask.nii.gz")),
        n_jobs=1,
    ).fit(
        sorted(root.rglob("*_bold.nii*")),
        [with_modulator(path, modulator) for path in sorted(root.rglob("*_events.tsv"))],
        [pd.read_csv(path, sep="\t") for path in sorted(root.rglob("*_timeseries.tsv"))],
    )
    for name, contrast in {"slope": "slope", "feedback": "outcome - cue"}.items():
        maps = model.compute_contrast(contrast, output_type="all")
        for kind in ("effect_size", "effect_variance", "stat", "z_score"):
            maps[kind].to_filename(out / f"{modulator}_{name}_{kind}.nii.gz")
