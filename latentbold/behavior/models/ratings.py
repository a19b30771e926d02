"""Models of ratings and predictions, with normal noise."""

import math

from latentbold.behavior.modeling.definition import (
    Label,
    Number,
    Positive,
    Rate,
    Rating,
    Real,
    Record,
    State,
    model,
)
from latentbold.behavior.modeling.rules import normal

_WEIGHT = Real(-20, 20, like="rating", per="outcome")


@model(
    parameters={
        "w_certain": _WEIGHT,
        "w_ev": _WEIGHT,
        "w_rpe": _WEIGHT,
        "gamma": Rate(),
        "baseline": Real(-3, 3, like="rating"),
        "noise": Positive(high=3, like="rating"),
    },
    inputs={
        "gamble": Label(
            levels=("safe", "gamble"),
            aliases={
                "safe": ("0", "no", "false", "certain"),
                "gamble": ("1", "yes", "true", "risky"),
            },
            optional=True,
        ),
        "safe": Number(when=("gamble", "safe")),
        "expected_value": Number(when=("gamble", "gamble")),
        "outcome": Number(when=("gamble", "gamble"), optional=True),
        "rating": Rating(optional=True),
    },
    state={"mood": State()},
    latents=["happiness", "rpe"],
    every_trial=True,
    reference="Rutledge, R. B., Skandali, N., Dayan, P., & Dolan, R. J. (2014). A computational "
    "and neural model of momentary subjective well-being. PNAS, 111(33), 12252-12257.",
)
def happiness(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Happiness as a fading sum of certain rewards, gambles' values and their prediction errors."""
    state.mood *= p.gamma
    if trial.gamble == 0:
        state.mood += p.w_certain * trial.safe
    elif trial.gamble == 1:
        out.rpe = trial.outcome - trial.expected_value
        state.mood += p.w_ev * trial.expected_value
        if not math.isnan(trial.outcome):
            state.mood += p.w_rpe * out.rpe
    out.happiness = p.baseline + state.mood
    return normal(trial.rating, out.happiness, p.noise)


@model(
    parameters={
        "alpha": Rate(),
        "noise": Positive(high=3, like="outcome"),
        "initial_value": Real(-3, 3, like="outcome"),
    },
    inputs={"prediction": Rating(), "outcome": Number(optional=True)},
    state={"belief": State("initial_value")},
    latents=["belief", "prediction_error", "update"],
    every_trial=True,
    reference="Nassar, M. R., Wilson, R. C., Heasly, B., & Gold, J. I. (2010). An approximately "
    "Bayesian delta-rule model explains the dynamics of belief updating in a changing environment. "
    "Journal of Neuroscience, 30(37), 12366-12378.",
)
def delta_rule(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Noisy predictions of a number, from a belief that follows the outcomes at a fixed rate."""
    out.belief = state.belief
    out.prediction_error = trial.outcome - state.belief
    out.update = p.alpha * out.prediction_error
    if not math.isnan(trial.outcome):
        state.belief += out.update
    return normal(trial.prediction, out.belief, p.noise)
