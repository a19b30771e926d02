import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.outliers_influence import variance_inflation_factor

from latentbold.regressors import variance_inflation


@pytest.fixture
def design():
    frame = pd.DataFrame(np.random.default_rng(0).normal(3, 1, (200, 4)), columns=list("abcd"))
    return frame.assign(b=frame["a"] + 0.2 * frame["b"], d=frame["d"] * 1e6, constant=1.0)


def test_regressors_match_statsmodels_and_name_the_culprit(design):
    table = variance_inflation(design, list("abcd"))
    expected = [variance_inflation_factor(design.to_numpy(), index) for index in range(4)]
    np.testing.assert_allclose(table["vif"], expected, rtol=1e-6)
    assert list(table["culprits"][:2]) == ["b", "a"]


def test_collinearity_hurts_a_difference_and_not_a_sum(design):
    contrasts = {"sum": [{"a": 1, "b": 1}], "difference": [{"a": 1, "b": -1}]}
    table = variance_inflation(design, [], contrasts).set_index("name")
    assert table.loc["sum", "vif"] < 1 and table.loc["difference", "vif"] > 20
    assert set(table.loc["difference", "culprits"].split(", ")) == {"a", "b"}
    row = np.array([1, -1, 0, 0, 0]) @ np.linalg.pinv(design)
    assert table.loc["difference", "efficiency"] == pytest.approx(1 / (row @ row))


def test_identical_columns_are_infinite_and_spare_the_rest(design):
    table = variance_inflation(design.assign(twin=design["c"]), ["c", "d"])
    assert (table["vif"][0], table["culprits"][0]) == (np.inf, "twin")
    assert table["vif"][1] < 1.1
