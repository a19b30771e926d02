"""Reading trials: both shapes of events, and tables that cannot be what was meant."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from behavior import bandits

from latentbold.behavior import fit
from latentbold.behavior.estimation.result import by_participant
from latentbold.core.errors import InputError
from latentbold.tables.files import read_table

HELD = {"alpha": 0.3, "beta": 3.0}


def nll(table, **keys):
    return fit(table, "rescorla_wagner", "individual", set=HELD, **keys).scores["nll"].to_numpy()


@pytest.fixture
def trials():
    return bandits.study().astype({"outcome": object})


def test_screens_give_the_result_of_trials(trials):
    events, expected = bandits.as_screens(trials), nll(trials)
    np.testing.assert_array_equal(
        nll(events, columns={"choice": "key", "outcome": "points"}), expected
    )
    events["key"] = events["key"].fillna("space")
    columns = {"choice": {"column": "key", "where": {"trial_type": "cue"}}, "outcome": "points"}
    np.testing.assert_array_equal(
        nll(events, where={"trial_type": "outcome"}, columns=columns), expected
    )
    with pytest.raises(InputError, match="is the same trial and holds"):
        nll(events, columns={"choice": "key", "outcome": "points"})


def test_codes_for_missing_and_recoding(trials):
    coded = trials.assign(choice=trials["choice"].map({"left": 1, "right": 2}))
    coded.loc[[3, 50], ["choice", "outcome"]] = 0, "late"
    coded.loc[coded.index[-120:], "choice"] += 10
    trials.loc[[3, 50], "choice"] = None
    keys = {
        "missing": {"choice": [0], "outcome": ["late"]},
        "recode": {"choice": {"1": [11], "2": [12]}},
    }
    np.testing.assert_array_equal(nll(coded, **keys), nll(trials))


def test_forced_trials_teach_without_being_scored(trials):
    table = trials[:120].astype({"outcome": float})
    forced = table["trial"] % 3 == 0
    every = fit(table, "rescorla_wagner", "individual", set=HELD).latents()["p_choice"]
    expected = -np.log(every[~forced]).sum()
    other = table["choice"].map({"left": "right", "right": "left"}).mask(forced)
    assert nll(table.assign(forced=forced)) == pytest.approx(expected)
    assert nll(table.assign(offered=table["choice"].where(forced, "right, left"))) == pytest.approx(
        expected
    )
    assert nll(table.assign(b=other), columns={"offered": ["choice", "b"]}) == pytest.approx(
        expected
    )


def test_options_that_are_not_on_offer_take_no_probability(trials):
    first, second = list(by_participant(trials).values())[:2]
    second = second.assign(
        choice=second["choice"].map({"left": "up", "right": "down"}), run=second["run"] + 2
    )
    joined = pd.concat([first.assign(offered="left|right"), second.assign(offered="up|down")])
    assert nll(joined.assign(participant_id="a")) == pytest.approx(nll(trials)[:2].sum())
    with pytest.raises(InputError, match="never share a run"):
        nll(joined.assign(participant_id="a").drop(columns="offered"))


def test_an_option_that_nobody_chose_can_be_stated(trials):
    table = trials[:120].assign(choice="left")
    with pytest.raises(InputError, match="at least 2 levels"):
        nll(table)
    assert nll(table, options=["left", "right"]) == pytest.approx(
        bandits.likelihood(table, **HELD)[0]
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("choice", "Left", "another spelling of 'left'"),
        ("choice", "rigth", "another spelling of 'right'"),
        ("choice", "timeout", "code for no response"),
        ("choice", "q", "appears only 1 time"),
        ("outcome", "10 points", "not a finite number"),
        ("outcome", "inf", "not a finite number"),
        ("outcome", 11, "far from every usual outcome"),
        ("outcome", -999, "far from every usual outcome"),
        ("trial", 10, "trials.tsv, line 11"),
        ("offered", "up|down", "not on offer"),
        ("forced", 2, "whether the choice was forced"),
    ],
)
def test_a_slip_is_named_by_file_and_line(trials, tmp_path, column, value, message):
    if column in ("offered", "forced"):
        trials[column] = "left|right" if column == "offered" else 0
    trials.loc[10, column] = value
    with pytest.raises(InputError, match=rf"trials.tsv, line 12\b.*{message}"):
        nll(read_table(bandits.save(trials, tmp_path / "trials.tsv")))


def test_frequent_codes_and_mixed_units_are_not_taken_for_outcomes(trials):
    coded = trials.copy()
    coded.loc[::7, "outcome"] = -99
    with pytest.raises(InputError, match="'-99' is far from every usual outcome"):
        nll(coded)
    coded.loc[::7, "choice"] = None  # the code is harmless on a missed trial
    assert fit(coded, "rescorla_wagner").sample.coding.spread == {"outcome": 1}
    trials.loc[trials["participant_id"] == "sub-03", "outcome"] *= 100
    with pytest.raises(InputError, match=r"row 24\d.*'100'.*same unit"):
        nll(trials)


def test_zero_is_an_option_only_if_it_can_pay(trials):
    table = trials.assign(choice=trials["choice"].map({"left": 1, "right": 2}))
    table.loc[::10, "choice"] = 0
    assert np.isfinite(nll(table)).all()
    table.loc[::10, "outcome"] = 0
    with pytest.raises(InputError, match="'0' looks like a code for no response"):
        nll(table)


def test_screens_without_trial_numbers_are_not_counted_twice(trials):
    doubled = trials.loc[trials.index.repeat(2)].drop(columns="trial")
    with pytest.raises(InputError, match="each choice would count 2 times"):
        nll(doubled)
    apart = bandits.as_screens(trials).drop(columns="trial")
    with pytest.raises(InputError, match="n/a on every trial with a choice"):
        nll(apart, columns={"choice": "key", "outcome": "points"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"columns": {"outcom": "x"}}, "Did you mean 'outcome'"),
        ({"columns": {"outcome": "reward"}}, "no column 'reward'.*Available: run, trial"),
        ({"free": ["gamma"]}, "Available: alpha, beta, initial_value"),
        ({"set": {"alpha": 1.5}}, "alpha must be from 0 to 1"),
        ({"set": {"beta": 1}, "split": {"beta": "run"}}, "both set and fitted"),
        ({"split": {"alpha": "trial", "beta": "trial"}}, "too many levels"),
        ({"where": {"run": 7}}, "no numbered trial matches"),
        ({"reset": "block"}, "no column 'block'"),
        ({"options": ["left", "up"]}, "'right' is not among the options"),
    ],
)
def test_bad_settings(trials, keys, message):
    with pytest.raises(InputError, match=message):
        fit(trials, "rescorla_wagner", **keys)


def damaged(seed):
    """Overwrite some cells of a table. Also return options, and the columns that were hit."""
    rng = np.random.default_rng(seed)
    table = bandits.study(2, trials=20).assign(offered="left|right", block=1, remark="fine")
    clean, table = table, table.astype(object)
    junk = [np.nan, "x", 0, -1, 1e6, "left", "a|b", 2.5]
    for _ in range(rng.integers(1, 4)):
        rows = rng.random(len(table)) < rng.choice([0.03, 0.5, 1])
        table.loc[rows, rng.choice(table.columns)] = junk[rng.integers(len(junk))]
    hit = {name for name in table if not table[name].equals(clean[name].astype(object))}
    keys = [{}, {"reset": "block"}, {"split": {"alpha": "block"}}][seed % 3]
    return clean, table.infer_objects(), keys, hit


def test_damage_gives_a_finite_fit_or_our_error_and_matters_only_where_it_is_read():
    ends = Counter()
    for seed in range(60):
        clean, table, keys, hit = damaged(seed)
        harmless = hit <= ({"remark"} if keys else {"remark", "block"})
        try:
            nll = fit(table, "rescorla_wagner", "individual", **keys).scores["nll"]
        except InputError:
            assert not harmless, seed
            ends["refused"] += 1
            continue
        assert np.isfinite(nll).all(), seed
        if harmless:
            assert nll.equals(fit(clean, "rescorla_wagner", "individual", **keys).scores["nll"])
        ends["harmless" if harmless else "fitted"] += 1
    assert min(ends[end] for end in ("refused", "harmless", "fitted")) >= 5, ends
