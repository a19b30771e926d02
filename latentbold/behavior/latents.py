"""Join the latents of fits to the events, for GLMs and summaries alike."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentbold.behavior.estimation.participant import ParticipantFit
from latentbold.core.errors import InputError, blame, listing
from latentbold.tables.columns import MISSED_KEY, column, find_column
from latentbold.tables.expressions import derive
from latentbold.tables.syntax import derived_from, fold, names_in


def with_latents(
    events: pd.DataFrame,
    latents: Mapping[str, pd.DataFrame],
    derived: Mapping[str, str],
    used: Collection[str],
) -> pd.DataFrame:
    """Add each latent as `fit.latent`, and the derived columns that are made from latents.

    A latent also gets its plain name, unless that could mean something else. An events column that
    shares the name is then `events.<name>`.

    Parameters
    ----------
    latents
        By fit, a row for each row of the events, with `missed`.
    used
        The columns that will be read. An ambiguous name among them is an error.
    """
    needed = derived_from(used, derived)
    read = {fold(name) for name in used}
    read.update(fold(name) for expression in needed.values() for name in names_in(expression))
    added: dict[str, np.ndarray] = {}
    meanings: dict[str, list[str]] = {}
    for fit, table in latents.items():
        for name in table.columns:
            added[f"{fit}.{name}"] = table[name].to_numpy()
            meanings.setdefault(name, []).append(f"{fit}.{name}")
    if flags := meanings.pop("missed", []):
        added[MISSED_KEY] = np.any([added[name] for name in flags], axis=0)
        if not find_column(events, "missed") and "missed" not in derived:
            added["missed"] = added[MISSED_KEY]
    for name, full in meanings.items():
        own = find_column(events, name)
        if own:
            added[f"events.{name}"] = events[own].to_numpy()
        if len(full) == 1 and own and pd.Series(added[full[0]], events.index).equals(events[own]):
            continue  # the events hold this very latent
        if len(full) == 1 and not own and name not in derived:
            added[name] = added[full[0]]
        elif fold(name) in read:
            options = listing([*full, f"events.{name}"] if own else full)
            remedy = (
                f" or columns.{name}. Rename that column"
                if name in derived
                else ". Name it in full"
            )
            raise InputError(f"'{name}' could mean {options}{remedy}.")
    table = pd.concat([events, pd.DataFrame(added, index=events.index)], axis="columns")
    table = derive(table, derived)
    for name, expression in needed.items():
        with blame(f"columns.{name}"):
            for source in names_in(expression):
                column(table, source)
    return table


def with_fits(
    events: pd.DataFrame,
    fits: Mapping[str, ParticipantFit],
    own: Mapping[Any, Any],
    derived: Mapping[str, str],
    used: Collection[str],
) -> pd.DataFrame:
    """Add all that a summary may read: latents, `fit.parameter`, and a participant's `own` row."""
    parameters = {
        f"{name}.{parameter}": value
        for name, fit in fits.items()
        for parameter, value in fit.parameters.items()
        if parameter not in fit.latents
    }
    latents = {name: fit.by_row(events.index) for name, fit in fits.items()}
    taken = {*map(fold, derived), *(fold(name) for fit in fits.values() for name in fit.latents)}
    own = {name: value for name, value in own.items() if fold(name) not in taken}
    return with_latents(with_constants(events, {**own, **parameters}), latents, derived, used)


def with_stand_ins(
    events: pd.DataFrame,
    latents: Mapping[str, Collection[str]],
    derived: Mapping[str, str],
    used: Collection[str],
) -> pd.DataFrame:
    """Give the columns of `with_latents` before any fit, from each fit's latents by name."""
    tables = {}
    for fit, names in latents.items():
        tables[fit] = pd.DataFrame(np.nan, events.index, list(names)).assign(missed=False)
        for name in names:  # the events may hold this very latent, which only the fit can show
            if own := find_column(events, name):
                tables[fit][name] = events[own].to_numpy()
    return with_latents(events, tables, derived, used)


def made_from(name: str, derived: Mapping[str, str]) -> set[str]:
    """Give a column's name and those of all that it is derived from, spelt for comparison."""
    expressions = derived_from([name], derived).values()
    return {fold(each) for each in [name, *(n for text in expressions for n in names_in(text))]}


def with_constants(events: pd.DataFrame, values: Mapping[Any, Any]) -> pd.DataFrame:
    """Add a participant's own values, such as their group, wherever no column has that name."""
    added = {name: value for name, value in values.items() if not find_column(events, name)}
    return pd.concat([events, pd.DataFrame(added, index=events.index)], axis="columns")
