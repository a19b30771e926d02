"""Simulate one agent on a table of trials, and return the table with its choices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentbold.behavior.checks.simulation import Simulator
from latentbold.behavior.data.coding import Coding, levels_of, units
from latentbold.behavior.data.sample import Sample
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.modeling.definition import Label, Model
from latentbold.behavior.registry import find_model
from latentbold.core.errors import InputError, listing


def simulate(
    trials: pd.DataFrame,
    model: str | Model,
    parameters: Mapping[str, float],
    rng: np.random.Generator,
    results: Mapping[str, np.ndarray] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Let an agent play one participant's trials.

    Parameters
    ----------
    trials
        The model's inputs, one row a trial. Each free choice, time and rating in it is replaced
        by the agent's, so any will do; n/a marks a trial to miss, or an outcome to hide.
    parameters
        The agent's parameters. Those that the model holds by default may be left out.
    results
        For an input such as `outcome`, what each option would bring, as (trials, options), with
        the options in sorted order and labels as indices. By default it is inferred from the
        table.
    **settings
        As for `fit`.

    Returns
    -------
    For each trial, the simulated inputs under the model's names for them, and the agent's latents.
    """
    found = find_model(model)
    how = Setup.of(found, **settings, set=dict(parameters))
    read = Trials(trials, how)
    labels = [role for role, kind in found.inputs.items() if isinstance(kind, Label)]
    levels = {role: levels_of([read], how, role) for role in labels}
    sample = Sample({"agent": read}, how, Coding(levels, {}, *units([read], how)))
    if sample.space.free:
        raise InputError(f"To simulate {found.name}, give {listing(sample.space.free)} too.")
    simulator = Simulator(sample, results)
    sample = sample.replaced(simulator.play("agent", {}, 1, rng)[0])
    roles = [*simulator.roles, *found.times.values()]
    columns = {role: sample.records[role] for role in roles}
    for role in set(roles) & set(levels):
        columns[role] = np.array([*levels[role], np.nan], dtype=object)[columns[role]]
    table = pd.DataFrame(
        {**columns, **sample.latents("agent", {}).drop(columns=roles, errors="ignore")}
    )
    return table.set_axis(trials.index[read.rows.first])
