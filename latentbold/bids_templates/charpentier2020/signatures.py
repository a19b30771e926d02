"""The logistic signatures of Charpentier, Iigaya & O'Doherty (2020).

Choices are regressed on what the partner's past actions, and the tokens that those actions point
to, say about the two machines on offer. The authors did not release this analysis. The two
regressors are z-scored and given a unit ridge penalty here, because they correlate strongly and
nearly separate some participants; so compare signs and significance with the paper, not sizes.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from latentbold.behavior.checks.signatures import Played
from latentbold.behavior.summaries import TEST_COLUMNS, t_test
from latentbold.bids_templates.charpentier2020.task import COLOURS, POSITIONS
from latentbold.tables.columns import as_text, column, numbers

EFFECTS = ("action", "token")
PERMUTATIONS = 10_000


def _position(trials: pd.DataFrame, name: str) -> np.ndarray:
    return pd.Index(POSITIONS).get_indexer(as_text(column(trials, name)).str.casefold())


def _history(trials: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Sum the evidence since the valuable token last changed; also give each leftmost machine."""
    cells = [
        numbers(trials, f"p_{position}_{colour}") for position in POSITIONS for colour in COLOURS
    ]
    chance, order = np.transpose(cells).reshape(-1, 3, 3), np.arange(len(trials))
    barred, picked = _position(trials, "unavailable_position"), _position(trials, "partner_choice")
    left, right = np.where(barred == 0, 1, 0), np.where(barred == 2, 1, 2)
    passed, observed = np.where(picked == left, right, left), (picked >= 0)[:, None]
    actions = (np.eye(3)[picked] - np.eye(3)[passed]) * observed
    fits = (chance[order, picked] > chance[order, passed]) * observed
    tokens = fits / np.maximum(fits.sum(axis=1, keepdims=True), 1)

    keys = np.array([pd.factorize(column(trials, name))[0] for name in ("run", "valuable_token")])
    stretch = np.append(0, np.diff(keys).any(axis=0).cumsum())
    sums = pd.DataFrame(np.hstack([actions, tokens])).groupby(stretch).cumsum().to_numpy()
    gap = chance[order, left] - chance[order, right]
    return np.column_stack([sums[order, left], (sums[:, 3:] * gap).sum(axis=1)]), left


def _coefficients(trials: pd.DataFrame, choices: np.ndarray) -> np.ndarray:
    """Fit the penalised logistic regression to each row of choices, by Newton's method."""
    history, left = _history(trials)
    answered = choices[0] >= 0
    x, y = history[answered], (choices == left)[:, answered]
    spread = x.std(axis=0, ddof=1)
    x = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / np.where(spread > 0, spread, 1)])
    weights, products = np.zeros((len(y), 3)), (x[:, :, None] * x[:, None]).reshape(-1, 9)
    for _ in range(50):
        p = special.expit(weights @ x.T)
        curvature = ((p * (1 - p)) @ products).reshape(-1, 3, 3) + np.eye(3)
        step = np.linalg.solve(curvature, ((y - p) @ x - weights)[..., None])[..., 0]
        weights += step
        if np.abs(step).max() < 1e-8:
            break
    return weights[:, 1:]


def signature(played: Played) -> dict[str, np.ndarray]:
    """Measure the action and token effects in each player's choices."""
    return dict(zip(EFFECTS, _coefficients(played.table, played.records["choice"]).T, strict=True))


def tests(trials: Mapping[str, pd.DataFrame], seed: int) -> pd.DataFrame:
    """Test both effects across participants, by t test and by flipping signs."""
    found = np.concatenate(
        [_coefficients(t, _position(t, "choice")[None]) for t in trials.values()]
    )
    signs = np.random.default_rng(seed).choice([-1, 1], (PERMUTATIONS, len(found)))
    rows = []
    for effect, values in zip(EFFECTS, found.T, strict=True):
        extreme = (np.abs(signs @ values) >= abs(values.sum()) - 1e-12).sum()
        flipped = {"statistic": "sign flips", "value": np.nan, "df": np.nan}
        rows.append(t_test(values, f"{effect} effect"))
        rows.append(rows[-1] | flipped | {"p": (extreme + 1) / (PERMUTATIONS + 1)})
    rows += [
        {"participant_id": name, "effect": f"{effect} effect", "estimate": value}
        for name, values in zip(trials, found, strict=True)
        for effect, value in zip(EFFECTS, values, strict=True)
    ]
    return pd.DataFrame(rows, columns=["participant_id", *TEST_COLUMNS])
