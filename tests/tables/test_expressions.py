import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentbold.core.errors import InputError
from latentbold.tables.expressions import derive, evaluate
from latentbold.tables.syntax import quote, weights

NAMES = ["a", "b", "no-go", "big win", "2", "pass", "rl.rpe"]
TABLE = pd.DataFrame({"x": [1.0, 0, np.nan], "side": ["l", "r", None], "run": [1, 1, 2]})
NAN = np.nan


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(a + b) / 2 - pass", {"a": 0.5, "b": 0.5, "pass": -1}),
        ("-2 * (a - rl.rpe)", {"a": -2, "rl.rpe": 2}),
        ("`big win` − 2*`2`", {"big win": 1, "2": -2}),
        ("no-go", {"no-go": 1}),
    ],
)
def test_contrast_weights(text, expected):
    assert weights(text, NAMES) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a - c", "no regressor 'c'.*Available: a, b"),
        ("a * b", "not a weighted sum"),
        ("a - 2", "not a weighted sum"),
        ("a / 0", "not a weighted sum"),
        ("a - a", "all zero"),
        ("a # - b", "cannot be read"),
        ("__import__('os')", "not a weighted sum"),
        ("a" + " + a" * 5000, "over the limit"),
        ("-" * 1000 + "a", "over the limit"),
    ],
)
def test_bad_contrasts(text, message):
    with pytest.raises(InputError, match=message):
        weights(text, NAMES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 * X + 1", [3, 1, NAN]),
        ("x > 0 and side == 'l'", [1, 0, NAN]),
        ("x - mean(x)", [0.5, -0.5, NAN]),
        ("where(x != 0, 1 / x, 7)", [1, 7, NAN]),
        ("missing(side)", [0, 0, 1]),
        ("only(side != 'l', x)", [NAN, 0, NAN]),
    ],
)
def test_derived_columns(text, expected):
    np.testing.assert_array_equal(evaluate(text, TABLE), expected)


@pytest.mark.parametrize(
    "text", ["1 / x", "x.__class__", "open('f')", "[x]", "side + 1", "9**9**9"]
)
def test_nothing_undefined_passes_and_nothing_runs(text):
    with pytest.raises(InputError):
        evaluate(text, TABLE)


def test_columns_are_derived_within_runs_once_their_inputs_exist():
    columns = {"before": "previous(run)", "surprise": "abs(rpe)"}
    first = derive(TABLE, columns)
    np.testing.assert_array_equal(first["before"], [NAN, 1, NAN])
    assert "surprise" not in first
    assert list(derive(first.assign(rpe=-2.0), columns)["surprise"]) == [2, 2, 2]


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(st.text(max_size=15) | st.text("abx012e.+-*/()`' <=,", max_size=15))
def test_any_text_gives_a_result_or_our_error(text):
    for attempt in (lambda: list(weights(text, NAMES).values()), lambda: evaluate(text, TABLE)):
        try:
            assert not np.isinf(attempt()).any()
        except InputError as error:
            assert str(error)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(st.sampled_from(NAMES), st.floats(-9, 9).filter(bool), min_size=1))
def test_written_weights_are_read_back(wanted):
    assert weights(" + ".join(f"{w!r} * {quote(n)}" for n, w in wanted.items()), NAMES) == wanted
