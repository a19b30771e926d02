import numpy as np
import pytest
from nilearn.glm.first_level import compute_regressor
from scipy.stats import gamma

from latentbold.core.errors import InputError
from latentbold.regressors import Event, frame_times, task_regressors

TIMES = frame_times(100, 2.0)


def build(*events, times=(TIMES,), **options):
    return task_regressors(events, times, **options)


def test_a_stick_is_the_double_gamma_density():
    since = TIMES - 10.3
    expected = (gamma.pdf(since, 6) - gamma.pdf(since, 16) / 6) * 1.2
    np.testing.assert_allclose(build(Event("a", [10.3]))[0]["a"], expected, atol=2e-4)


@pytest.mark.parametrize("tr", [0.4, 0.8, 2.0])
def test_a_stick_weighs_one_second_of_boxcar_at_any_tr(tr):
    events = Event("stick", [10.0, 61.37]), Event("box", [10.0], 1), Event("brief", [60.0], 0.01)
    (design,) = build(*events, times=[frame_times(int(120 / tr), tr)])
    np.testing.assert_allclose(design.sum() * tr, [2, 1, 0.01], rtol=0.005)


def test_a_trial_does_not_depend_on_the_others():
    rng = np.random.default_rng(0)
    onsets, durations = rng.uniform(-5, 190, 20), rng.choice([0, 0.01, 1.5, 40], 20)
    alone = sum(build(Event("a", [o], d))[0]["a"] for o, d in zip(onsets, durations, strict=True))
    np.testing.assert_allclose(build(Event("a", onsets, durations))[0]["a"], alone, atol=1e-12)


def test_glover_matches_nilearn():
    onsets, durations = np.array([4.0, 50.2, 120.7]), np.array([3.0, 10.0, 1.0])
    expected = compute_regressor((onsets, durations, np.ones(3)), "glover", TIMES, oversampling=500)
    found = build(Event("a", onsets, durations), hrf="glover")[0]["a"]
    np.testing.assert_allclose(found, expected[0][:, 0], atol=0.01)


def test_fir_puts_each_stick_in_one_volume_of_each_delay():
    (design,) = build(Event("a", [10.0, 41.0, 61.2]), hrf="fir", fir_delays=[0, 2])
    assert list(np.flatnonzero(design["a_delay_0"])) == [5, 20, 31]
    assert list(np.flatnonzero(design["a_delay_2"])) == [7, 22, 33]


def test_no_response_spills_into_the_next_run():
    event = Event("a", [196.0, 100.0], runs=[0, 1])
    second = build(event, times=[TIMES, TIMES], concatenate=True)[1]["a"]
    assert not second[:50].any() and second.max() > 0.1


def test_centring_is_by_run_unless_concatenated_and_missing_values_add_nothing():
    event = Event("a", np.arange(5.0), runs=[0, 0, 0, 1, 1], modulators={"v": [1, np.nan, 3, 4, 8]})
    assert list(event.weights()["a_x_v"]) == [-1, 0, 1, -2, 2]
    assert list(event.weights(concatenate=True)["a_x_v"]) == [-3, 0, -1, 0, 4]
    assert list(event.weights()["a"]) == [1] * 5


def test_zscoring_uses_one_sd_for_all_runs():
    event = Event("a", np.arange(4.0), 0, [0, 0, 1, 1], {"v": [1, 3, 0, 20]}, zscore=True)
    weights = event.weights()["a_x_v"]
    assert weights.std(ddof=1) == pytest.approx(1)
    assert weights[3] / weights[1] == pytest.approx(10)


def test_a_constant_modulator_leaves_no_rounding_error_behind():
    (design,) = build(Event("a", [10.0, 30, 50], modulators={"v": [0.1, 0.1, 0.1]}))
    assert list(design) == ["a"]


def test_names_that_collide_are_refused():
    with pytest.raises(InputError, match="a_x_v"):
        build(Event("a", [1.0, 9], modulators={"v": [1, 2]}), Event("a_x_v", [5.0]))
