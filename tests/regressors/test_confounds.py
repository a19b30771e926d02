import shutil

import numpy as np
import pandas as pd
import pytest
from nilearn.interfaces.fmriprep import load_confounds_strategy

from latentbold.core.errors import InputError
from latentbold.regressors import nuisance_regressors
from latentbold.tables.files import read_table


@pytest.fixture
def table():
    values = np.random.default_rng(0).uniform(0, 0.2, (100, 3))
    frame = pd.DataFrame(
        values, columns=["trans_x", "trans_x_derivative1", "framewise_displacement"]
    )
    frame.iloc[0, 1:] = np.nan
    return frame


@pytest.mark.parametrize("strategy", ["simple", "scrubbing", "compcor"])
def test_strategies_select_what_nilearn_selects(shared, tmp_path, strategy):
    for ending in ("tsv", "json"):
        name = f"_desc-confounds_timeseries.{ending}"
        source = shared / f"data/bids_layouts/confounds/test-v21{name}"
        shutil.copy(source, tmp_path / f"sub-1_task-a{name}")
    path = tmp_path / "sub-1_task-a_desc-confounds_timeseries.tsv"
    table = read_table(path).assign(framewise_displacement=0.1, std_dvars=1.0)
    table.loc[table.index[[9, 12]], "framewise_displacement"] = 0.8
    table.loc[table.index[20], "std_dvars"] = 2.0
    path.unlink()
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")
    bold = tmp_path / "sub-1_task-a_space-MNI_desc-preproc_bold.nii.gz"
    bold.touch()
    expected, kept = load_confounds_strategy(str(bold), strategy)
    found = nuisance_regressors(table, 2.0, [strategy], 0).columns
    spikes = found.filter(regex="censored|non_steady")
    assert set(found) - set(spikes) == set(expected)
    assert list(np.flatnonzero(spikes.sum(axis=1) == 0)) == list(kept)


def test_censored_and_early_volumes_get_one_regressor_each(table):
    table.loc[[1, 40], "framewise_displacement"] = 0.9
    table["non_steady_state_outlier00"] = np.eye(100)[1]
    found = nuisance_regressors(table, 2.0, ["non_steady*"], 0, censor_fd=0.5).columns
    assert list(found) == ["non_steady_state_1", "censored_40"]
    np.testing.assert_array_equal(found, np.eye(100)[:, [1, 40]])


def test_a_missing_name_is_an_error_and_a_pattern_may_match_nothing(table):
    with pytest.raises(InputError, match="trans_y.*trans_x"):
        nuisance_regressors(table, 2.0, ["trans_y"])
    assert nuisance_regressors(table, 2.0, ["trans_?", "rot_?"]).matched == ["trans_?"]


@pytest.mark.parametrize(("seconds", "kept"), [(128, "cosine"), (40, "drift"), (0, "cosine")])
def test_there_is_one_drift_basis_and_it_honours_the_cut_off(table, seconds, kept):
    for order in range(3):
        table[f"cosine0{order}"] = np.cos(np.pi * (order + 1) * (np.arange(100) + 0.5) / 100)
    found = nuisance_regressors(table, 2.0, ["cosine*"], seconds).columns
    assert found.shape[1] >= 3 and found.columns.str.startswith(kept).all()
