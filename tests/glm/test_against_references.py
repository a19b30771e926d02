"""Fits against SPM12, and model evidence against the MACS toolbox."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import toeplitz

from latentbold.glm import Model, cross_validated_evidence, fit_glms
from latentbold.glm.evidence import fold_rows
from latentbold.regressors import cosine_drift, design_matrix

TASK = ["cue", "outcome", "value", "pe"]
CONTRASTS = {
    "pe": [{"pe": 1}],
    "cue_minus_outcome": [{"cue": 1, "outcome": -1}],
    "modulators": [{"value": 1}, {"pe": 1}],
}


def fit_case(folder, name, **options):
    """Fit SPM's own design; give our estimates and SPM's results."""
    case = json.loads((folder / "cases.json").read_text())[name]
    spm = np.load(folder / f"spm_{name}.npz")
    matrix = pd.read_csv(folder / f"X_{name}.tsv", sep="\t").to_numpy()
    designs = []
    for run, rows in enumerate(np.split(matrix, np.cumsum(case["n_scans"])[:-1])):
        first = 0 if case["concatenate"] else 4 * run
        task = pd.DataFrame(rows[:, first : first + 4], columns=TASK)
        designs.append(design_matrix(task, cosine_drift(len(rows), 2.0)))
    runs = "concatenate" if case["concatenate"] else "separate"
    model = Model(designs, CONTRASTS, TASK, scaling="grand_mean", runs=runs, **options)
    images = [nib.load(folder / file) for file in case["bold"]]
    return fit_glms(images, spm["mask"], {name: model}).contrasts[name], spm


def test_least_squares_equals_spms(reference):
    found, spm = fit_case(reference / "first_level", "one_run_ols", noise_model="ols")
    for name in ("pe", "cue_minus_outcome"):
        np.testing.assert_allclose(found[name].maps["t"], spm[f"T_{name}"], atol=1e-5)
        np.testing.assert_allclose(found[name].maps["effect"], spm[f"effect_{name}"], atol=1e-5)
    np.testing.assert_allclose(
        found["modulators"].maps["F"] ** 0.5, spm["F_modulators"] ** 0.5, atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "dof"), [("one_run_ar1", 141), ("three_runs_ar1", 374), ("concatenated_ar1", 382)]
)
@pytest.mark.parametrize(
    ("combine", "limits"),
    [
        ("equal", {"t": (0.999, 0.0035), "F": (0.998, 0.007)}),
        ("precision", {"t": (0.99, 0.01), "F": (0.997, 0.02)}),
    ],
)
def test_the_default_noise_model_is_close_to_spms(reference, name, dof, combine, limits):
    """The limits are the manual's: the least correlation, and the slope's distance from 1."""
    found, spm = fit_case(reference / "first_level", name, combine=combine)
    for contrast, stat in [("pe", "t"), ("cue_minus_outcome", "t"), ("modulators", "F")]:
        ours, theirs = found[contrast].maps[stat], spm[f"{stat.upper()}_{contrast}"]
        assert np.corrcoef(ours, theirs)[0, 1] > limits[stat][0]
        assert ours @ theirs / (theirs @ theirs) == pytest.approx(1, abs=limits[stat][1])
        if combine == "equal":  # as in SPM
            assert found[contrast].dof == dof


def evidence(folds):
    """Give the cvLME from each fold's data, design and precision matrix."""
    products, constant = [], 0
    for data, design, precision in folds:
        columns = [np.column_stack([design, voxel]) for voxel in data.T]
        products.append(np.array([both.T @ precision @ both for both in columns]))
        constant += np.linalg.slogdet(precision)[1] / 2
    return cross_validated_evidence(products, [len(data) for data, *_ in folds]) + constant


def filtered(values):
    drift = cosine_drift(len(values), 2.0).to_numpy()
    return values - drift @ (drift.T @ values)


@pytest.mark.parametrize("model", ["none", "value", "pe", "both"])
def test_evidence_over_runs_equals_macs(reference, model):
    macs = np.load(reference / "bms/cvlme_multi.npz")
    edges = np.cumsum(macs["n_scans"].astype(int))[:-1]
    runs = zip(np.split(macs["Y"], edges), np.split(macs[f"{model}_X"], edges), strict=True)
    folds = [
        (
            filtered(y.astype(float)),
            filtered(x),
            np.linalg.inv(toeplitz(macs[f"{model}_V_row_run{run}"])),
        )
        for run, (y, x) in enumerate(runs, start=1)
    ]
    np.testing.assert_allclose(evidence(folds), macs[f"{model}_cvlme"], atol=1e-3)


@pytest.mark.parametrize("model", ["none", "both"])
def test_evidence_over_halves_equals_macs(reference, model):
    macs = np.load(reference / "bms/cvlme_single.npz")
    y, x = filtered(macs["Y"].astype(float)), filtered(macs[f"{model}_X"])
    precision = np.linalg.inv(toeplitz(macs[f"{model}_V_row_run1"]))
    folds = [(y[rows], x[rows], precision[rows, rows]) for rows in fold_rows(len(y), 1)]
    np.testing.assert_allclose(evidence(folds), macs[f"{model}_cvlme_halves_only"], atol=1e-3)
