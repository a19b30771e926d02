"""Write tiny simulated BIDS datasets, and run the first level's stages on them in this process."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.stats import gamma

from latentbold.core.errors import combined
from latentbold.dataset import Dataset
from latentbold.plan import load_plan
from latentbold.stages import designs, first_level, fits, review
from latentbold.stages.analysis import Command
from latentbold.stages.inputs import on_dataset

AFFINE = np.diag([3.0, 3, 3, 1])


def response(onsets, amplitudes=1.0, duration=0.0, times=None):
    """Give SPM's response to events, computed from the gamma distribution alone."""
    since = (1.0 + 2 * np.arange(100) if times is None else times)[:, None] - np.asarray(onsets)
    if duration:
        shapes = [gamma.cdf(since, a) - gamma.cdf(since - duration, a) for a in (6, 16)]
    else:
        shapes = [gamma.pdf(since, a) for a in (6, 16)]
    return (1.2 * (shapes[0] - shapes[1] / 6) * np.asarray(amplitudes)).sum(axis=1)


def trials(kinds=("win", "loss"), n=20, seed=0, **columns):
    """Make events that cycle through these kinds, with a random column `value`."""
    rng = np.random.default_rng(seed)
    onsets = np.round(np.linspace(4, 170, n) + rng.uniform(0, 4, n), 2)
    table = {"onset": onsets, "duration": 0.0, "trial_type": np.resize(kinds, n)}
    return pd.DataFrame(table | {"value": rng.normal(5, 2, n).round(3)} | columns)


def planted(events, **effects):
    """Give the signal, in percent, of effects by trial_type."""
    return response(events["onset"], events["trial_type"].map(effects).fillna(0))


class Study:
    def __init__(self, root):
        self.bids, self.out = root / "bids", root / "out"
        self.rng = np.random.default_rng(0)

    def add(self, events, signal=0.0, confounds=None, sub="01", ses=None, n=100, **options):
        """Add the participant's next run, and return the path of its image."""
        raw = self.bids / f"sub-{sub}" / (f"ses-{ses}" if ses else "") / "func"
        derived = self.bids / "derivatives/prep" / raw.relative_to(self.bids)
        for folder in (raw, derived):
            folder.mkdir(parents=True, exist_ok=True)
        run = len(list(raw.iterdir())) + 1
        name = f"sub-{sub}{f'_ses-{ses}' if ses else ''}_task-t_run-{run}"
        events.to_csv(raw / f"{name}_events.tsv", sep="\t", index=False, na_rep="n/a")
        if confounds is not None:
            path = derived / f"{name}_desc-confounds_timeseries.tsv"
            pd.DataFrame(confounds).to_csv(path, sep="\t", index=False, na_rep="n/a")
        sidecar = {"RepetitionTime": 2.0} | options.get("sidecar", {})
        start = derived / f"{name}_space-MNI_desc"
        mask, affine = options.get("mask", np.ones((3, 3, 2))), options.get("affine", AFFINE)
        percent = signal + 0.02 * self.rng.standard_normal((*mask.shape, n))
        image = nib.Nifti1Image((500 + 5 * (percent - np.mean(signal))).astype("f4"), affine)
        image.header.set_zooms((3, 3, 3, options.get("header_tr", sidecar["RepetitionTime"])))
        path = start.with_name(f"{start.name}-preproc_bold.nii.gz")
        image.to_filename(path)
        nib.Nifti1Image(mask.astype("u1"), affine).to_filename(f"{start}-brain_mask.nii.gz")
        start.with_name(f"{start.name}-preproc_bold.json").write_text(json.dumps(sidecar))
        return path

    def plan(self, text):
        path = self.bids / "code/latentbold.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def check(self, text, participants=()):
        """Build the designs, and return who remains."""
        dataset = Dataset(self.bids, load_plan(self.plan(text)))
        self.analysis, damaged = on_dataset(Command.CHECK, dataset, self.out, participants, False)
        if damaged:
            raise combined(damaged.values())
        self.fits = fits.fit(self.analysis) if dataset.plan.behavior else None
        everyone = self.analysis.participants
        self.designs = [designs.build(self.analysis, name, self.fits) for name in everyone]
        return review.review(self.analysis, self.designs).remaining

    def fit(self, text):
        self.check(text)
        maps = [first_level.fit(self.analysis, own.participant, own) for own in self.designs]
        first_level.collect(self.analysis, self.designs, maps)

    def table(self, pattern):
        (path,) = self.out.rglob(pattern)
        return pd.read_csv(path, sep="\t")

    def design(self, run=1):
        return self.table(f"sub-01*_run-{run}_model-m_design.tsv")

    def map(self, contrast, stat="effect", glm="m"):
        (path,) = self.out.rglob(f"sub-01*_model-{glm}_contrast-{contrast}_stat-{stat}_*")
        return nib.load(path).get_fdata()

    def effect(self, contrast):
        return self.map(contrast).mean()

    def notes(self, participant="sub-01"):
        records = self.analysis.store.records(participant) + self.analysis.store.records()
        return "\n".join(note for record in records for note in record.notes)
