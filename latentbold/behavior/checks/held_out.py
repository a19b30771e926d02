"""How well a fit predicts responses that it was not fitted to."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.estimation.result import Fit
from latentbold.core.errors import InputError
from latentbold.core.validation import checked

FOLDS = 5
SPLITS = 100


@checked
def held_out(
    fit: Fit, by: Literal["runs", "trials"] = "runs", threads: PositiveInt = 1
) -> pd.DataFrame:
    """Score each participant's responses at estimates from the rest of their own.

    Up to five folds are left out of the likelihood in turn, and the study is fitted again. The
    model still learns from them. Folds are whole runs, or else every fifth trial: for someone
    with one run, or with a level of a split that only one fold's runs have.

    Returns
    -------
    For each participant: what was `held_out`; `held_out_log_likelihood`, the mean for a response,
    by which to compare models; and `held_out_accuracy`, the mean probability of their choices.
    """
    sample = fit.sample
    kinds, own = zip(*(_folds(sample, who, by) for who in sample.participants), strict=True)
    folds = np.concatenate(own)
    nll, chances = np.zeros(len(own)), np.full(len(folds), np.nan)
    for fold in range(folds.max() + 1):
        training, testing = sample.records.copy(), sample.records.copy()
        training["_scored"][folds == fold], testing["_scored"][folds != fold] = 0, 0
        refit = fit.refit(sample.replaced(training), threads)
        for index, (first, count) in enumerate(sample.spans):
            rows, values = slice(first, first + count), refit.values(sample.participants[index])
            nll[index] += sample.trace(testing[rows], values)[0]
            if sample.model.choices:
                scored = sample.is_scored(testing[rows], "choice")
                chances[rows][scored] = sample.chances(testing[rows], values)[scored]
    whose = np.repeat(np.arange(len(own)), sample.spans[:, 1])
    columns = {
        "held_out": kinds,
        "held_out_log_likelihood": -nll / fit.scores["n_choices"].to_numpy(),
        "held_out_accuracy": pd.Series(chances).groupby(whose).mean().to_numpy(),
    }
    return pd.DataFrame(columns, fit.parameters.index)


def _folds(sample: Sample, participant: str, by: str) -> tuple[str, np.ndarray]:
    """Say what is held out of a participant's trials, and number each scored one's fold."""
    records, trials = sample.of(participant), sample.trials[participant]
    scored, folds = records["_scored"] > 0, np.full(len(records), -1)
    runs = pd.MultiIndex.from_arrays([trials.labels(key)[scored] for key in ("session", "run")])
    folds[scored] = runs.factorize()[0] % FOLDS
    cells, wanted = records["_cell"][scored], sample.space.used(records["_cell"][scored])
    others = (cells[folds[scored] != fold] for fold in range(folds.max() + 1))
    if (
        by == "runs"
        and folds.max() > 0
        and all((sample.space.used(c) == wanted).all() for c in others)
    ):
        return "runs", folds
    folds[scored] = np.arange(scored.sum()) % FOLDS
    return "trials", folds


@checked
def cross_validate(fit: Fit, threads: PositiveInt = 1) -> pd.Series:
    """Score each participant at parameters that come from other participants alone.

    The score is the mean probability given to their choices, at the mean of the estimates of
    four fifths of the sample. Individual estimates are reused over 100 random splits. Pooled and
    hierarchical ones depend on everybody, so they are fitted afresh for each fold of one split.

    This asks how alike people are. To compare models, use `held_out`.
    """
    sample, rng = fit.sample, np.random.default_rng([fit.seed, 3])
    names = np.array(sample.participants)
    if len(names) < 2:
        raise InputError("Cross-validation between participants needs at least two of them.")
    if not sample.model.choices:
        return pd.Series(np.nan, fit.parameters.index, name="cv_accuracy")
    is_cheap = fit.method == "individual" and not sample.model.continuous
    scores = np.empty((SPLITS if is_cheap else 1, len(names)))
    for split in scores:
        for fold in np.array_split(rng.permutation(len(names)), min(FOLDS, len(names))):
            values = np.delete(fit.estimates.values, fold, axis=0)
            if fit.method != "individual":
                training = sample.subset(np.delete(names, fold).tolist())
                values = fit.refit(training, threads).estimates.values
            means = dict(zip(sample.space.free, pd.DataFrame(values).mean(), strict=True))
            for index in fold:
                records = sample.of(names[index])
                chances = sample.chances(records, means)[sample.is_scored(records, "choice")]
                split[index] = np.nan_to_num(chances).mean()
    return pd.Series(scores.mean(axis=0), fit.parameters.index, name="cv_accuracy")
