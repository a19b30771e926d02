import numpy as np
import pandas as pd
import pytest
from behavior import bandits

from latentbold import behavior
from latentbold.behavior import fit, recover
from latentbold.core.errors import InputError

SOURCE = """\
from latentbold.behavior import Choice, Number, Positive, Rate, State, model, softmax
from learning_rules import delta


@model(
    parameters={"alpha": Rate(), "beta": Positive(per="outcome")},
    inputs={"choice": Choice(), "outcome": Number(after="choice")},
    state={"value": State(0, "options")},
    latents=["rpe"],
)
def mine(p, trial, state, out):
    probability = softmax(state.value, p.beta, trial)
    out.rpe = delta(trial.outcome, state.value[trial.choice])
    state.value[trial.choice] += p.alpha * out.rpe
    return probability
"""
HELPER = "GAIN = 1.0\n\ndef delta(outcome, value):\n    return GAIN * (outcome - value)\n"


@pytest.fixture(scope="module")
def trials():
    return bandits.study()


def write(folder, source=SOURCE, helper=HELPER):
    (folder / "learning_rules.py").write_text(helper)
    (folder / "models.py").write_text(source)
    return f"{folder / 'models.py'}:mine"


def test_a_users_model_equals_the_built_in_one_and_gets_its_checks(trials, tmp_path):
    theirs, ours = fit(trials, write(tmp_path)), fit(trials, "rescorla_wagner")
    np.testing.assert_allclose(theirs.scores["ibic"], ours.scores["ibic"])
    np.testing.assert_allclose(theirs.latents()["rpe"], ours.latents()["rpe"])
    np.testing.assert_allclose(*(recover(one, 1).values["recovered"] for one in (theirs, ours)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["learning_rules.py", "models.py"]


def test_an_edit_to_a_helper_in_another_file_is_noticed(trials, tmp_path):
    before = fit(trials, write(tmp_path), "pooled").parameters
    after = fit(trials, write(tmp_path, helper=HELPER.replace("1.0", "2.0")), "pooled").parameters
    np.testing.assert_allclose(after["alpha"], before["alpha"] / 2, rtol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("p.alpha", "p.alpah", "line 14: .*'alpah'; they are alpha, beta"),
        ("out.rpe =", "out.error =", "line 13: .*latents do not include 'error'"),
        ("state.value[trial.choice] +=", "state.value[trial.choice + 1] +=", "line 14: IndexError"),
        ("p.alpha * out.rpe", "p.alpha * * out.rpe", "line 14: invalid syntax"),
        ("delta(trial", "detla(trial", "line 13: NameError"),
        ("    return probability\n", "", "line 5: mine must return one number"),
        ("return probability", "return 1 - probability / 2", "line 5: .* sum to 1.5, not 1"),
        ("return probability", "return softmax(state.value, p.beta, trial)", "before it learns"),
        ("p.alpha * out.rpe", "p.alpha * len(repr(open))", "line 14: numba cannot compile"),
        ("Rate()", "(0, 1)", r"line 5: .*'alpha' in parameters must be Rate"),
        ("State(0,", "State('start',", "line 5: .*'start', which is not a parameter"),
        ("def mine", "def other", "no model 'mine'.*Available: other"),
        ("import delta", "import detla", "line 2: ImportError"),
    ],
)
def test_a_mistake_is_traced_to_its_line(trials, tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"models.py.*{message}"):
        fit(trials, write(tmp_path, SOURCE.replace(old, new)), "individual")


def test_a_fault_that_only_some_values_meet_is_not_optimised_around(trials, tmp_path):
    source = SOURCE.replace(
        "p.alpha * out.rpe", "p.alpha * out.rpe + 0 * state.value[int(2.2 * p.alpha)]"
    )
    with pytest.raises(InputError, match="line 14: IndexError"):
        fit(trials, write(tmp_path, source), "individual")


def test_a_missing_input_never_poisons_the_state_unseen(trials, tmp_path):
    table = trials.copy()
    table.loc[200, "outcome"] = np.nan
    with pytest.raises(InputError, match="row 200, column 'outcome': 'n/a' cannot be"):
        fit(table, write(tmp_path))
    careless = SOURCE.replace('after="choice"', "optional=True")
    with pytest.raises(InputError, match="returns nan, which is no probability, at .*row 201"):
        fit(table, write(tmp_path, careless), "individual")


def test_a_parameter_that_the_step_ignores_is_found():
    @behavior.model(
        parameters={"bias": behavior.Real(), "forgotten": behavior.Rate()},
        inputs={"choice": behavior.Choice()},
    )
    def biased(p, trial, state, out):
        return behavior.binary(p.bias, trial.choice)

    trials = pd.DataFrame({"participant_id": "sub-01", "choice": ["a", "b", "b"] * 10})
    assert behavior.fit(trials, biased, method="individual").idle == ["forgotten"]
