"""Compare fits by information criteria and random-effects selection."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from latentbold.stats.model_selection import random_effects


def log_evidence(scores: pd.DataFrame) -> np.ndarray:
    """Approximate each participant's log evidence: by iBIC if there is one, or else by BIC."""
    return -0.5 * scores["ibic"].fillna(scores["bic"]).to_numpy()


def compare_scores(scores: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Compare fits from their `Fit.scores`; see `compare`."""
    rows, sets = {}, dict[tuple[object, ...], list[str]]()
    for name, table in scores.items():
        totals = table[["nll", "bic", "ibic", "aic", "n_choices"]].sum(min_count=1)
        rows[name] = {**totals, "method": table["method"].iloc[0]}
        sets.setdefault((rows[name]["method"], *table["choices_id"].items()), []).append(name)
    for number, names in enumerate(sets.values(), 1):
        evidence = np.stack([log_evidence(scores[name]) for name in names], axis=1)
        columns = {"set": np.full(len(names), number), "delta": -2 * evidence.sum(axis=0)}
        columns["delta"] -= columns["delta"].min()
        if len(names) > 1 and rows[names[0]]["method"] != "pooled":
            selection = random_effects(evidence)
            columns["frequency"], columns["exceedance"] = selection.expected, selection.exceedance
            columns["protected_exceedance"] = selection.protected
        for position, name in enumerate(names):
            rows[name] |= {key: values[position] for key, values in columns.items()}
    table = pd.DataFrame.from_dict(rows, orient="index").astype({"n_choices": int})
    return table.rename_axis("fit").reset_index()
