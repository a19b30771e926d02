"""Write the tables of the fits: parameters, fits, comparison, latents and population."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentbold.core.errors import listing
from latentbold.dataset import Step
from latentbold.dataset.behavior_store import Stored
from latentbold.stages.behavior.study import Study
from latentbold.tables.columns import as_text
from latentbold.tables.files import read_table


def write(study: Study, participants: list[str], cross_validation: Path | None) -> None:
    """Bring the tables up to date. `cross_validation` is that check's table, if there is one."""
    fits = study.plan.behavior
    files = {name: study.files(name, participants) for name in fits}
    priors = {name: study.population(name) for name in fits}
    ignored = [
        name
        for name, fit in fits.items()
        if fit.method != "hierarchical" and fit.prior_by not in (None, "none")
    ]
    inputs: dict[str, Any] = {
        "files": files,
        "priors": priors,
        "scores": cross_validation,
        "ignored": ignored,
    }
    with study.results.step("behavior tables", **inputs) as step:
        if step.current:
            return
        from latentbold.behavior.estimation.comparison import compare_scores

        stored = {
            name: {who: Stored.read(path) for who, path in paths.items()}
            for name, paths in files.items()
        }
        scores = {
            name: pd.DataFrame([one.facts["scores"] for one in each.values()], list(each))
            for name, each in stored.items()
        }
        comparison = compare_scores(scores)
        if cross_validation:
            held_out = read_table(cross_validation, ["fit"])
            comparison = comparison.join(held_out.groupby("fit")["cv_accuracy"].mean(), on="fit")
        step.table("comparison.tsv", comparison)
        step.table("parameters.tsv", _parameters(stored))
        step.table("fits.tsv", _fits(scores))
        step.table("latents.tsv", _latents(stored))
        if rows := [{"fit": name, **row} for name, prior in priors.items() for row in prior]:
            step.table("population.tsv", pd.DataFrame(rows))
        for name in ignored:
            step.note(
                f"Fit {name}: prior_by has no effect, since only a hierarchical fit has a prior.",
                warn=True,
            )
        _flag(step, pd.concat(scores, names=["fit", "participant_id"]).reset_index())


def _parameters(stored: Mapping[str, Mapping[str, Stored]]) -> pd.DataFrame:
    rows = [
        (who, name, parameter, value, one.facts["notes"].get(parameter) or None)
        for name, each in stored.items()
        for who, one in each.items()
        for parameter, value in one.facts["parameters"].items()
    ]
    return pd.DataFrame(rows, columns=["participant_id", "fit", "parameter", "value", "note"])


def _fits(scores: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(scores, names=["fit", "participant_id"]).swaplevel().reset_index()
    return table.drop(columns=["method", "choices_id"]).replace({"": None})


def _latents(stored: Mapping[str, Mapping[str, Stored]]) -> pd.DataFrame:
    tables = []
    for name, each in stored.items():
        ones = list(each.values())
        keys = {
            "participant_id": np.repeat(list(each), [len(one.latents) for one in ones]),
            "fit": name,
            **{
                key: as_text(pd.Series([label for one in ones for label in one.facts[key]]))
                for key in ("run", "trial")
            },
        }
        values = pd.concat([one.latents for one in ones], ignore_index=True)
        tables.append(pd.DataFrame(keys).join(values))
    table = pd.concat(tables, ignore_index=True)
    return table.assign(missed=table.pop("missed").astype(int))


def _flag(step: Step, scores: pd.DataFrame) -> None:
    flags = {
        "have an estimate on a bound": scores["at_bound"] != "",
        "did not converge": ~scores["converged"],
        "are at chance (the model predicts them no better than guessing)": scores["at_chance"],
        "always chose one option, so their choices are uninformative": scores["only_option"] != "",
    }
    for what, marks in flags.items():
        if marks.any():
            who, fits = (scores[key][marks].unique() for key in ("participant_id", "fit"))
            under = f"fit {fits[0]}" if len(fits) == 1 else "at least one fit (see fits.tsv)"
            share = f"{len(who)} of {scores['participant_id'].nunique()} participants"
            step.note(f"Under {under}, {share} {what}: {listing(sorted(who), 12)}.", warn=True)
