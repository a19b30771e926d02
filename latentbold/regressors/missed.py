"""Which trials a participant missed."""

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError
from latentbold.regressors.settings import Exclusions
from latentbold.tables.columns import MISSED_KEY, TRIAL_KEY, column, find_column, numbers

RESPONSES = ("choice", "response_time")


def missed_rows(events: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
    """Mark the rows of missed trials, as a fit or a `missed` column says.

    Without either, a trial is missed if it lacks a response that some `chosen` row's trial has.
    """
    keys = [key for key in (MISSED_KEY, "missed") if find_column(events, key)]
    trial = events[TRIAL_KEY].to_numpy()
    trial = np.where(trial < 0, -1 - np.arange(len(events)), trial)  # a loose row is its own trial
    if keys:
        return np.isin(trial, trial[np.any([numbers(events, key) > 0 for key in keys], axis=0)])
    missed = np.zeros(len(events), bool)
    for key in RESPONSES:
        if find_column(events, key):
            answered = np.isin(trial, trial[column(events, key).notna().to_numpy()])
            if answered[chosen].any():
                missed |= ~answered
    return missed


def missed_trials(
    events: pd.DataFrame, latents: pd.DataFrame | None, rules: Exclusions
) -> dict[int, np.ndarray]:
    """Tell, run by run, whether each trial was missed.

    A `missed` column decides, unless the rules name a fit. Otherwise a fit's `latents` do.
    """
    if find_column(events, "missed") and not rules.behavior:
        flags = numbers(events, "missed")
    elif latents is None:
        raise InputError(
            "[exclusions] limits missed trials, but nothing tells which they are. Add a fit, "
            'or a column such as missed = "missing(choice)" under [columns].'
        )
    else:
        flags = latents["missed"].to_numpy(float)
        modelled = latents.drop(columns="missed").notna().any(axis=1).to_numpy() | (flags > 0)
        flags = np.where(modelled, flags, np.nan)
    run, trial = events["run"].to_numpy(), events[TRIAL_KEY].to_numpy()
    trials = pd.Series(np.where(trial < 0, np.nan, flags)).groupby([run, trial]).max().dropna() > 0
    return {int(str(number)): own.to_numpy() for number, own in trials.groupby(level=0)}
