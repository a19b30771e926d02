"""Designs against SPM12's, once its rounding of times to microtime bins is imitated."""

import json

import numpy as np
import pandas as pd
import pytest

from latentbold.regressors import Event, cosine_drift, frame_times, task_regressors

BASES = {
    "hrf": "spm",
    "hrf+time": "spm + derivative",
    "hrf+time+dispersion": "spm + derivative + dispersion",
}
CASES = [
    *("stick", "stick_onset1", "stick_onset16", "stick_res36_onset18", "stick_tr0p8", "boxcar"),
    *("pmod_orth_off", "pmod_boxcar_orth_off", "pmod_orth_on", "pmod_boxcar_orth_on"),
    *("pmod_orth_on_swapped", "pmod_quadratic_orth_on", "runs_separate", "runs_concatenated"),
    *("mixed", "stick_time", "stick_time_disp", "pmod_time_orth_off", "pmod_time_orth_on"),
]


def both(folder, name, rounded=True):
    """Give our task columns and SPM's."""
    case = json.loads((folder / "cases.json").read_text())[name]
    tr, lengths = case["tr"], case["n_scans"]
    dt = tr / case["microtime_resolution"]
    table = pd.concat(
        pd.read_csv(folder / file, sep="\t").assign(run=run)
        for run, file in enumerate(case["events"])
    )
    if case["concatenate"]:  # SPM lets responses spill, which is what one long run does
        table["onset"] += tr * np.r_[0, np.cumsum(lengths)][table["run"]]
        table["run"], lengths = 0, [sum(lengths)]
    events = []
    for condition, rows in table.groupby("trial_type"):
        onsets, durations = rows["onset"], rows["duration"]
        if rounded:
            onsets = np.floor(onsets / dt + 0.5) * dt
            if durations.any():
                onsets, durations = onsets - dt / 2, (np.floor(durations / dt + 0.5) + 1) * dt
        modulators = {
            f"{key}{power}": rows[key] ** power
            for key in (case["modulators"] if condition == "outcome" else ())
            for power in range(1, case["polynomial_order"] + 1)
        }
        options = {"center": False, "orthogonalize": case["orthogonalise"]}
        events.append(Event(condition, onsets, durations, rows["run"], modulators, **options))
    start = (case["microtime_onset"] - 1) * dt if rounded else None
    runs = task_regressors(
        events, [frame_times(n, tr, start) for n in lengths], BASES[case["basis"]]
    )
    ours = pd.concat(run.add_suffix(str(index)) for index, run in enumerate(runs)).fillna(0)
    spm = pd.read_csv(folder / f"X_{name}.tsv", sep="\t")
    return ours.to_numpy(), spm.loc[:, ~spm.columns.str.endswith("constant")].to_numpy()


@pytest.mark.parametrize("name", CASES)
def test_columns_equal_spms(reference, name):
    ours, spm = both(reference / "design", name)
    assert (np.abs(ours - spm).max(axis=0) < 0.0012 * np.abs(spm).max(axis=0)).all()


@pytest.mark.parametrize(
    ("name", "r"),
    [
        *dict.fromkeys(["stick", "pmod_orth_on", "runs_separate"], 0.996).items(),
        ("stick_tr0p8", 0.9994),
        ("stick_time_disp", 0.993),
    ],
)
def test_default_timing_is_close_to_spms(reference, name, r):
    """SPM samples a sixteenth of a TR before the middle of the volume, and we at the middle."""
    ours, spm = both(reference / "design", name, rounded=False)
    assert np.diag(np.corrcoef(ours.T, spm.T), ours.shape[1]).min() > r
    np.testing.assert_allclose(ours.std(axis=0), spm.std(axis=0), rtol=0.007)


def test_cosines_equal_spms(reference):
    bases = np.load(reference / "design/dct.npz")
    keys = [key for key in bases if key.startswith("n")]
    assert keys
    for key in keys:
        n, tr, cut = key.replace("p", ".").split("_")
        ours = cosine_drift(int(n[1:]), float(tr[2:]), float(cut[3:]))
        np.testing.assert_allclose(ours, bases[key].reshape(len(ours), -1), atol=1e-9)
