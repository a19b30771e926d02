"""False-positive rates on null data."""

import nibabel as nib
import numpy as np
import pytest
from scipy.signal import butter, lfilter, sosfiltfilt

from latentbold.glm import Model, fit_glms
from latentbold.regressors import Event, cosine_drift, design_matrix, frame_times, task_regressors


def random_design(rng, n, tr, blocks):
    edges = np.cumsum(rng.uniform(*((10, 30) if blocks else (4, 12)), 400))
    event = Event("a", edges[::2], edges[1::2] - edges[::2]) if blocks else Event("a", edges, 1)
    return design_matrix(*task_regressors([event], [frame_times(n, tr)]), cosine_drift(n, tr))


def null_z(image, designs, **options):
    models = {i: Model([design], {"a": [{"a": 1}]}, **options) for i, design in enumerate(designs)}
    fit = fit_glms([image], np.ones(image.shape[:3], bool), models)
    return np.abs([found["a"].maps["z"] for found in fit.contrasts.values()])


def noise(rng, n_voxels, n, rho, white):
    coloured = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(n_voxels, n + 50)))[
        :, 50:
    ]
    return 100 + np.sqrt(1 - white) * coloured + np.sqrt(white) * rng.normal(size=(n_voxels, n))


@pytest.mark.parametrize(
    ("model", "tr", "n", "rho", "white"),
    [("ar1+white", 0.7, 300, 0.9, 0.6), ("ar1+white", 2, 120, 0.5, 0.2), ("ar1", 2, 100, 0.3, 0)],
)
def test_simulated_noise(model, tr, n, rho, white):
    rng = np.random.default_rng(0)
    image = nib.Nifti1Image(noise(rng, 30_000, n, rho, white)[:, None, None], np.eye(4))
    z = null_z(image, [random_design(rng, n, tr, blocks) for blocks in (0, 1)], noise_model=model)
    assert 0.85 < (z > 1.96).mean() / 0.05 < 1.15
    assert (z > 3.2905).mean() / 0.001 < 1.5


@pytest.mark.parametrize("runs", ["separate", "concatenate"])
def test_short_runs_combined_by_precision_for_t_and_f(runs):
    rng = np.random.default_rng(4)
    images = [
        nib.Nifti1Image(noise(rng, 20_000, 70, 0.5, 0.3)[:, None, None], np.eye(4))
        for _ in range(4)
    ]
    designs = [
        random_design(rng, 70, 2.0, False).assign(b=random_design(rng, 70, 2.0, True)["a"])
        for _ in images
    ]
    model = Model(designs, {"t": [{"a": 1}], "f": [{"a": 1}, {"b": 1}]}, ["a", "b"], runs=runs)
    found = fit_glms(images, np.ones((20_000, 1, 1), bool), {"m": model}).contrasts["m"]
    rates = [(estimate.maps["z"] > 1.645).mean() / 0.05 for estimate in found.values()]
    np.testing.assert_allclose(rates, 1, atol=0.15)


def test_neighbours_with_unrelated_noise_each_get_their_own():
    rng = np.random.default_rng(1)
    data = np.stack([noise(rng, 8000, 250, 0.85, 0.3), noise(rng, 8000, 250, 0, 0)], axis=1)
    z = null_z(nib.Nifti1Image(data[:, :, None], np.eye(4)), [random_design(rng, 250, 1.0, True)])
    np.testing.assert_allclose((z.reshape(-1, 2) > 1.96).mean(axis=0) / 0.05, 1, atol=0.15)


def test_a_shared_peak_like_that_of_breathing_does_no_harm():
    rng = np.random.default_rng(2)
    breathing = np.sin(2 * np.pi * 0.3 * np.arange(300) + rng.uniform(0, 7, (20_000, 1)))
    data = noise(rng, 20_000, 300, 0.7, 0.3) + breathing
    designs = [random_design(rng, 300, 1.0, blocks) for blocks in (0, 1)]
    z = null_z(nib.Nifti1Image(data[:, None, None], np.eye(4)), designs)
    np.testing.assert_allclose((z > 1.96).mean(axis=1) / 0.05, 1, atol=0.15)


def test_low_pass_filtered_runs_are_recognised():
    rng = np.random.default_rng(3)
    data = noise(rng, 200, 200, 0.95, 0)[:, None, None]
    runs = [data, sosfiltfilt(butter(5, 0.3, output="sos"), data)]
    model = Model([random_design(rng, 200, 1.0, False)] * 2, {"a": [{"a": 1}]})
    images = [nib.Nifti1Image(run, np.eye(4)) for run in runs]
    assert fit_glms(images, np.ones((200, 1, 1), bool), {"m": model}).low_passed == {"m": [1]}


@pytest.mark.parametrize("blocks", [False, True])
def test_resting_state_data(shared, blocks):
    """A quick version of benchmarks/noise.py, with too few designs to judge the far tail."""
    rng = np.random.default_rng(0)
    z = [
        null_z(nib.load(path), [random_design(rng, 1200, 0.72, blocks) for _ in range(10)])
        for path in sorted(shared.glob("data/rest_hcp_roi/derivatives/*/*/func/*_bold.nii.gz"))
    ]
    assert 0.7 < (np.array(z) > 1.96).mean() / 0.05 < 1.6
