"""Timing that has misled other tools."""

import numpy as np
import pandas as pd
import pytest
from first_level.building import planted, response, trials

from latentbold.core.errors import InputError

PLAN = '[glm.m]\ncontrasts.win = "win"\n[glm.m.events.win]\n'


def wins(onsets, duration=0.0, **columns):
    return pd.DataFrame({"onset": onsets, "duration": duration, "trial_type": "win", **columns})


@pytest.mark.parametrize(
    ("sidecar", "first"), [({"StartTime": 0.96}, 0.96), ({"StartTime": 0}, 0), ({}, 1)]
)
def test_frame_times_honour_start_time_once(study, sidecar, first):
    study.add(wins([10.0, 90.0]), sidecar=sidecar)
    study.check(PLAN)
    expected = response([10.0, 90.0], times=first + 2 * np.arange(100))
    np.testing.assert_allclose(study.design()["win"], expected, atol=3e-4)


@pytest.mark.parametrize("stated", [1.0, 0.0])
def test_the_sidecars_tr_beats_the_headers(study, stated):
    path = study.add(wins([10.0, 150.0]), header_tr=stated)
    study.check(PLAN)
    np.testing.assert_allclose(study.design()["win"], response([10.0, 150.0]), atol=3e-4)
    assert f"{path.name} gives a TR of {stated:g} s; used 2 s" in study.notes()


def test_a_run_length_that_rounds_badly(study):
    study.add(
        wins([10.0, 90.0]),
        confounds={"trans_x": np.sin(np.arange(202))},
        n=202,
        sidecar={"RepetitionTime": 0.8},
    )
    study.check('first_level.confounds = ["trans_x"]\n' + PLAN)
    assert len(study.design()) == 202


def test_a_missing_duration_needs_a_rule(study):
    study.add(wins([12.0, 24.0, 36.0], [1.5, np.nan, 1.5]))
    with pytest.raises(InputError, match=r"run-1_events.tsv, line 3: 'duration' is n/a"):
        study.check(PLAN)
    study.check(PLAN + "duration = 1.5")
    np.testing.assert_allclose(study.design()["win"], response([12, 24, 36], 1, 1.5), atol=3e-4)


def test_a_missed_trial_needs_no_onset_and_is_counted(study):
    study.add(wins([12.0, 44.0, 86.0], response_time=[1.0, np.nan, 2.0]))
    study.check('columns.press = "onset + response_time"\n' + PLAN + 'onset = "press"')
    np.testing.assert_allclose(study.design()["win"], response([13, 88]), atol=3e-4)
    assert "1 row(s) of missed trials, with no onset" in study.notes()


def test_events_at_and_before_time_zero_all_count(study):
    study.add(wins([-4.0, 0.0, 20.0], 1.0))
    study.check(PLAN)
    np.testing.assert_allclose(study.design()["win"], response([-4, 0, 20], 1, 1), atol=3e-4)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (wins([10_000.0, 90_000.0]), "line 2: 'onset' is 10000.*not milliseconds"),
        (wins([10.0, 200.0]), "line 3: 'onset' is 200, but the run ends at 200 s"),
        (wins([10.0, 50.0], [1, -1]), "line 3: 'duration' is negative"),
        (wins([10.0, 50.0], 1500), "line 2: the duration.*not milliseconds"),
        (wins([10.0, 15, 20, 25], 100), "line 2: the duration.*not milliseconds"),
        (wins([10.0, 50.0, 10.0]), "line 4: the event 'win' already has a trial at 10 s"),
        (wins([10.0, np.nan]), "line 3: 'onset' is n/a"),
    ],
)
def test_timing_that_cannot_be_meant_is_refused(study, events, message):
    study.add(events)
    with pytest.raises(InputError, match=message):
        study.check(PLAN)


def test_late_events_are_dropped_only_on_request_and_before_centring(study):
    study.add(wins([10.0, 60.0, 230.0], value=[1, 3, 50]))
    study.check('first_level.late_events = "drop"\n' + PLAN + 'modulators = ["value"]')
    np.testing.assert_allclose(
        study.design()["win_x_value"], response([10, 60], [-1, 1]), atol=3e-4
    )
    assert "1 row(s) with a response wholly outside the run" in study.notes()


def test_sessions_combine_like_runs(study):
    for seed, session in enumerate(["a", "b"]):
        events = trials(["win"], seed=seed)
        study.add(events, planted(events, win=2.0), ses=session)
    study.fit('data.session = ["a", "b"]\n' + PLAN)
    assert study.effect("win") == pytest.approx(2, rel=0.02)
    assert len(list(study.out.rglob("*_ses-?_*design.tsv"))) == 2
