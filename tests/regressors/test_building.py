"""A design from events and run lengths alone."""

import numpy as np
import pandas as pd
import pytest
from first_level.building import response, trials

from latentbold.core.errors import InputError
from latentbold.regressors import RunTiming, build_design

GLM = {"events": {"win": {"modulators": "value"}}, "contrasts": {"slope": "win_x_value"}}


def test_each_run_gets_the_convolved_centred_modulator():
    runs = [trials(seed=run).assign(run=run) for run in (1, 2)]
    design = build_design(pd.concat(runs), [RunTiming(1, 100, 2.0), RunTiming(2, 100, 2.0)], GLM)
    for events, matrix in zip(runs, design.matrices, strict=True):
        wins = events.query("trial_type == 'win'")
        expected = response(wins["onset"], wins["value"] - wins["value"].mean())
        np.testing.assert_allclose(matrix["win_x_value"], expected, atol=1e-3)
    assert design.contrasts == {"slope": [{"win_x_value": 1}]}
    assert [note.text for note in design.run_notes] == ["no event takes the trial_type loss."]


@pytest.mark.parametrize(
    ("volumes", "keys", "message"),
    [
        (50, {}, "but the run ends at 100 s"),
        (100, {"hrf": "canonical"}, "hrf is 'canonical'"),
        (100, {"events": GLM["events"] | {"lose": {}}}, 'no row has trial_type = "lose"'),
        (100, {"confounds": "trans_?"}, "matches no column"),
    ],
)
def test_it_refuses_what_a_plan_would(volumes, keys, message):
    with pytest.raises(InputError, match=message):
        build_design(trials(), [RunTiming(1, volumes, 2.0)], GLM | keys)
