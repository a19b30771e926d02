import numpy as np
import pandas as pd
import pytest
from first_level.building import response, trials

from latentbold.core.errors import InputError

PLAN = '[glm.m]\ncontrasts.value = "win_x_value"\n[glm.m.events.win]\n'
VALUE = PLAN + 'modulators = ["value"]\n'


def modulated(events, slope=0.5):
    return response(
        events["onset"], 1 + slope * (events["value"] - events["value"].mean()).fillna(0)
    )


def test_a_modulator_is_centred_beside_its_event(study):
    table = {"onset": [10, 30, 50, 70], "duration": 1, "value": [0.2, 0.6, 1.0, 99]}
    study.add(pd.DataFrame(table | {"trial_type": ["win"] * 3 + ["other"]}))
    study.check(VALUE)
    for name, amplitudes in (("win", 1), ("win_x_value", [-0.4, 0, 0.4])):
        expected = response([10, 30, 50], amplitudes, 1)
        np.testing.assert_allclose(study.design()[name], expected, atol=3e-4)


def test_order_matters_only_when_orthogonalising(study):
    events = trials(["win"])
    events["other"] = events["value"] + trials(seed=1)["value"]
    study.add(events, modulated(events))
    for order in ('["value", "other"]', '["other", "value"]'):
        study.fit(f"{PLAN}modulators = {order}")
        assert study.effect("value") == pytest.approx(0.5, rel=0.02)
    study.check(f"first_level.orthogonalize = true\n{PLAN}modulators = {order}")
    assert abs(study.design()["win_x_value"] @ study.design()["win_x_other"]) < 1e-9
    assert "win_x_value was orthogonalised against win, win_x_other" in study.notes()


@pytest.mark.parametrize(
    ("value", "fault"), [(1.0, "has no variance"), (np.nan, "is n/a on every")]
)
def test_a_run_without_the_modulator_adds_nothing(study, value, fault):
    for seed in range(3):
        events = trials(["win"], seed=seed, **({"value": value} if seed == 1 else {}))
        study.add(events, modulated(events))
    study.fit(VALUE)
    assert study.effect("value") == pytest.approx(0.5, rel=0.02)
    assert f"sub-01_task-t_run-2 (GLM m): the modulator 'value' of 'win' {fault}" in study.notes()
    assert study.table("contrast_maps.tsv")["dof"].item() == 2 * (100 - 6)


def test_a_modulator_that_never_varies_is_an_error_with_the_cause(study):
    study.add(trials(["win"], value=1.0))
    with pytest.raises(InputError, match="sub-01.*needs 'win_x_value'.*no variance"):
        study.check(VALUE)


def test_a_trial_with_no_value_keeps_its_event_and_is_counted(study):
    events = trials(["win"])
    events.loc[[3, 7], "value"] = np.nan
    study.add(events, modulated(events))
    study.fit(VALUE)
    assert study.effect("value") == pytest.approx(0.5, rel=0.02)
    assert "win_x_value (2 n/a)" in study.notes()
    assert study.table("contrast_maps.tsv")["modulator_sd"].item() == pytest.approx(
        events["value"].std()
    )


def test_amplitudes_and_uncentred_modulators_stand_as_given(study):
    events = trials(["win"], height=[np.nan, *range(19)])
    study.add(events)
    study.check(VALUE + 'center = false\namplitude = "height"')
    for name, column in (("win", "height"), ("win_x_value", "value")):
        expected = response(events["onset"][1:], events[column][1:])
        np.testing.assert_allclose(study.design()[name], expected, atol=5e-3)


def test_parts_share_regressors_and_one_mean(study):
    events = trials(["a", "b"], n=10)
    events = events.assign(later=events["onset"] + 3, other=2 * events["value"])
    study.add(events)
    study.check(
        VALUE + 'parts = [{ where = { trial_type = "a" } }, '
        '{ where = { trial_type = "b" }, onset = "later", modulators = { value = "other" } }]'
    )
    first = events["trial_type"] == "a"
    values = events["value"].where(first, events["other"])
    expected = response(events["onset"].where(first, events["later"]), values - values.mean())
    np.testing.assert_allclose(study.design()["win_x_value"], expected, atol=2e-3)
