"""What the task simulators share: true latents, and turning trials into one row a screen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from latentbold import behavior
from latentbold.tables.columns import find_column, numbers

TRUE = "true_"
FASTEST = 0.15  # seconds
SPEED_UP = 0.2  # of the time beyond that, for one SD more of value


def with_truth(trials: pd.DataFrame, played: pd.DataFrame, model: str) -> pd.DataFrame:
    """Add an agent's latents to its trials, as `true_<latent>`."""
    latents = behavior.find_model(model).latents
    return trials.assign(**{TRUE + name: played[name].to_numpy() for name in latents})


def fitted_truth(trials: pd.DataFrame, model: str, **settings: Any) -> pd.DataFrame:
    """Put real trials in order, and take the latents and parameters of their best fit as true."""
    trials = trials.sort_values(["run", "trial"], kind="stable")
    if any(name.startswith(TRUE) for name in trials):
        return trials
    fit = behavior.fit(trials, model, "individual", **settings)
    parameters = fit.parameters.iloc[0].add_prefix(TRUE).to_dict()
    return with_truth(trials, fit.latents(), model).assign(**parameters)


def response_times(rng: np.random.Generator, count: int, mean: float, limit: float) -> np.ndarray:
    """Draw skewed response times for one participant, all inside the response window."""
    own = mean * rng.lognormal(-0.01, 0.15)
    return np.minimum(FASTEST + rng.gamma(4, (own - FASTEST) / 4, count), limit - 0.05).round(3)


def timed_by_value(trials: pd.DataFrame, value: str, limit: float) -> pd.DataFrame:
    """Make responses faster where the chosen option is worth more, as people's are."""
    worth = trials[TRUE + value].where(trials["response_time"].notna())
    z = ((worth - worth.mean()) / (worth.std() or 1)).fillna(0)
    times = FASTEST + (trials["response_time"] - FASTEST) * np.exp(-SPEED_UP * z)
    return trials.assign(response_time=times.clip(upper=limit - 0.05).round(3))


def waits(trials: pd.DataFrame, answered: ArrayLike, usual: float, limit: float) -> np.ndarray:
    """Return how long each response was waited for; `usual` serves where no time is recorded."""
    known = find_column(trials, "response_time") is not None
    times = numbers(trials, "response_time") if known else np.full(len(trials), np.nan)
    return np.where(answered, np.nan_to_num(times, nan=usual), limit)


def one_row_a_screen(
    trials: pd.DataFrame,
    length: np.ndarray,
    screens: Mapping[str, tuple[Any, Any, Any]],
    lead: float,
) -> pd.DataFrame:
    """Lay one run's trials end to end, starting `lead` seconds in.

    Each screen has a time within the trial, a duration, and marks for the trials that show it.
    """
    start, tables = lead + length.cumsum() - length, []
    for name, (offset, duration, shown) in screens.items():
        timing = {"onset": (start + offset).round(3), "duration": np.round(duration, 3)}
        rows = trials.assign(**timing, trial_type=name)
        tables.append(rows[np.broadcast_to(shown, len(trials))])
    events = pd.concat(tables).sort_values("onset", kind="stable").reset_index(drop=True)
    first = ["run", "onset", "duration", "trial_type", "trial"]
    return events[[*first, *(name for name in events if name not in [*first, "participant_id"])]]
