"""The behavioural tests of Dunne, D'Souza & O'Doherty (2016), all on free trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from latentbold.behavior.checks.signatures import Played
from latentbold.behavior.summaries import TEST_COLUMNS, t_test
from latentbold.bids_templates.dunne2016.task import CONDITIONS
from latentbold.tables.columns import numbers
from latentbold.tables.selection import select_rows


def _free(trials: pd.DataFrame, name: str, **where: str) -> np.ndarray:
    """Return a column on the free trials that have a correct answer and a response."""
    rows = select_rows(trials, {"trial_kind": "free", "correct": {"missing": False}, **where})
    return numbers(trials, name)[rows]


def _mean(values: np.ndarray) -> float:
    return float(pd.Series(values).mean())


def signature(played: Played) -> dict[str, np.ndarray]:
    """Measure accuracy in each condition. With two machines on offer, switching flips it."""
    own, table = played.sample.of(played.participant)["choice"], played.table
    correct = numbers(table, "correct")
    right = np.where(played.records["choice"] == own, correct, 1 - correct)
    scored = played.scored & ~np.isnan(correct)
    rows = {name: scored & select_rows(table, {"condition": name}) for name in CONDITIONS}
    return {f"accuracy_{name}": right[:, at].mean(axis=1) for name, at in rows.items() if at.any()}


def probit(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return a probit regression's slope and its standard error; NaN where x separates y."""
    hits, misses = x[y == 1], x[y == 0]
    if not (len(hits) and len(misses) and hits.min() < misses.max() and misses.min() < hits.max()):
        return np.nan, np.nan
    signed = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()]) * (2 * y - 1)[:, None]
    found = optimize.minimize(lambda b: -special.log_ndtr(signed @ b).sum(), np.zeros(2)).x
    z = signed @ found
    hazard = np.exp(stats.norm.logpdf(z) - special.log_ndtr(z))
    information = signed.T @ (signed * (hazard * (hazard + z))[:, None])
    return found[1] / x.std(), np.sqrt(np.linalg.inv(information)[1, 1]) / x.std()


def _each(name: str, trials: pd.DataFrame) -> list[dict[str, Any]]:
    correct = _free(trials, "correct")
    hits, n = int(correct.sum()), len(correct)
    rows: list[tuple[Any, ...]] = [
        (
            "accuracy above chance (binomial)",
            n,
            _mean(correct),
            "hits",
            hits,
            stats.binom.sf(hits - 1, n, 0.5),
        )
    ]
    for condition in CONDITIONS:
        x, y = (_free(trials, key, condition=condition) for key in ("difficulty", "correct"))
        slope, error = probit(x, y)
        effect = f"accuracy on difficulty, {condition} (probit)"
        rows.append(
            (effect, len(y), slope, "z", slope / error, 2 * special.ndtr(-abs(slope / error)))
        )
    keys = "effect", "n", "estimate", "statistic", "value", "p"
    return [dict(zip(keys, row, strict=True), participant_id=name) for row in rows]


def tests(trials: Mapping[str, pd.DataFrame], seed: int) -> pd.DataFrame:
    """Run the paper's tests on each participant's trials, one row a trial."""

    def means(name: str, **where: str) -> np.ndarray:
        return np.array([_mean(_free(table, name, **where)) for table in trials.values()])

    accuracy = [means("correct", condition=name) for name in CONDITIONS]
    time = [means("response_time", condition=name) for name in CONDITIONS]
    change = means("correct", half="second") - means("correct", half="first")
    rows = [
        t_test(accuracy[0] - accuracy[1], "accuracy, experiential - observational"),
        t_test(time[0] - time[1], "response time, experiential - observational"),
        t_test(change, "accuracy, second half - first"),
    ]
    both = np.array(accuracy)[:, np.isfinite(accuracy).all(axis=0)]
    if (n := both.shape[1]) > 2:
        f, p = stats.levene(*both, center="mean")
        row = "variance of accuracy between conditions (Levene)", n, np.nan, "F", f, 1, 2 * n - 2, p
        rows.append(dict(zip(TEST_COLUMNS, row, strict=True)))
    each = pd.DataFrame([row for name, table in trials.items() for row in _each(name, table)])
    slopes = each[each["statistic"] == "z"].groupby("effect")["estimate"]
    rows += [t_test(values.to_numpy(), f"mean slope of {effect}") for effect, values in slopes]
    return pd.concat([pd.DataFrame(rows), each])[["participant_id", *TEST_COLUMNS]]
