"""One participant's share of a fit, and the tables of a study's fits. None of this needs numba."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentbold.core.errors import Note, listing
from latentbold.tables.columns import as_text


@dataclass(frozen=True)
class ParticipantFit:
    """One participant's estimates and latents.

    Attributes
    ----------
    intervals
        The ends of each free parameter's 95% interval.
    notes
        For each parameter: "held", the bound that it lies on, or nothing.
    scores
        The participant's row of `Fit.scores`.
    run, trial, latents
        One entry, or one row with `missed`, for each trial.
    of_row
        The trial of each row of the events, or -1.
    """

    parameters: dict[str, float]
    intervals: dict[str, list[float]]
    notes: dict[str, str]
    scores: dict[str, Any]
    run: list[Any]
    trial: list[Any]
    latents: pd.DataFrame
    of_row: np.ndarray

    def by_row(self, index: pd.Index) -> pd.DataFrame:
        """Give each row of the events, which have this index, the latents of its trial."""
        table = self.latents.reindex(self.of_row).set_axis(index)
        return table.assign(missed=table["missed"] == 1)


ByFit = Mapping[str, Mapping[str, ParticipantFit]]
"""By fit, then by participant."""


def score_table(fits: Mapping[str, ParticipantFit]) -> pd.DataFrame:
    """Put one fit's `Fit.scores` together again."""
    return pd.DataFrame([fit.scores for fit in fits.values()], list(fits))


def parameter_table(fits: ByFit) -> pd.DataFrame:
    """One row for each fit, participant and parameter."""
    rows = [
        (participant, name, parameter, value, fit.notes.get(parameter) or None)
        + tuple(fit.intervals.get(parameter, [np.nan, np.nan]))
        for name, each in fits.items()
        for participant, fit in each.items()
        for parameter, value in fit.parameters.items()
    ]
    columns = ["participant_id", "fit", "parameter", "value", "note", "ci_low", "ci_high"]
    return pd.DataFrame(rows, columns=columns)


def latent_table(fits: ByFit) -> pd.DataFrame:
    """One row for each fit, participant and trial."""
    tables = []
    for name, each in fits.items():
        keys = {
            "participant_id": np.repeat(list(each), [len(fit.latents) for fit in each.values()]),
            "fit": name,
            "run": as_text(pd.Series([run for fit in each.values() for run in fit.run])),
            "trial": as_text(pd.Series([trial for fit in each.values() for trial in fit.trial])),
        }
        values = pd.concat([fit.latents for fit in each.values()], ignore_index=True)
        tables.append(
            pd.DataFrame(keys).astype({"run": "category", "trial": "category"}).join(values)
        )
    table = pd.concat(tables, ignore_index=True)
    return table.assign(missed=table.pop("missed").astype(int))


def concerns(scores: pd.DataFrame) -> Iterator[Note]:
    """Warn of doubtful estimates, given scores with the columns `fit` and `participant_id`."""
    flags = {
        "have an estimate on a bound": scores["at_bound"] != "",
        "have responses that the model makes impossible, so that their likelihood is not to be "
        "trusted (look at the held parameters)": scores["n_impossible"] > 0,
        "did not converge": ~scores["converged"],
        "are at chance (the model predicts them no better than guessing)": scores["at_chance"],
        "always chose one option, so their choices are uninformative": scores["only_option"] != "",
    }
    for what, marks in flags.items():
        if marks.any():
            who, fits = (scores[key][marks].unique() for key in ("participant_id", "fit"))
            under = f"fit {fits[0]}" if len(fits) == 1 else "at least one fit (see fits.tsv)"
            share = f"{len(who)} of {scores['participant_id'].nunique()} participants"
            yield Note(f"Under {under}, {share} {what}: {listing(sorted(who), 12)}.", warn=True)
