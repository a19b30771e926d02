"""The Hierarchical Gaussian Filter."""

import math

from latentbold.behavior.modeling.definition import (
    Choice,
    Label,
    Positive,
    Real,
    Record,
    State,
    model,
)
from latentbold.behavior.modeling.rules import binary, logistic

_ALIASES = {"0": ("no", "false"), "1": ("yes", "true")}


def _update(observation: int, p: Record, state: Record, out: Record) -> bool:
    """Make the classic update, and tell whether the third level's precision stays positive."""
    volatility = math.exp(min(p.kappa * state.mu3 + p.omega2, 300.0))
    expected2, expected3 = state.sigma2 + volatility, state.sigma3 + math.exp(p.omega3)
    if observation < 0:  # time passes, and nothing is seen
        state.sigma2, state.sigma3 = expected2, expected3
        return True
    prediction = logistic(state.mu2)
    delta1 = observation - prediction
    sigma2 = 1.0 / (1.0 / expected2 + prediction * (1.0 - prediction))
    delta2 = (sigma2 + (sigma2 * delta1) ** 2) / expected2 - 1.0
    weight = volatility / expected2
    precision3 = 1.0 / expected3 + p.kappa**2 * weight * (weight + (2 * weight - 1) * delta2) / 2
    if not 0.0 < precision3 < math.inf:
        return False
    state.mu2 += sigma2 * delta1
    state.mu3 += p.kappa * weight * delta2 / precision3 / 2.0
    state.sigma2, state.sigma3 = sigma2, 1.0 / precision3
    out.delta1, out.delta2 = delta1, delta2
    out.epsilon2, out.epsilon3 = sigma2 * delta1, delta2 / expected2 / precision3
    return True


@model(
    parameters={
        "omega2": Real(-10, 2),
        "beta": Positive(),
        "omega3": Real(-12, 0, held=-6),
        "kappa": Positive(high=5, held=1),
        "initial_mu2": Real(held=0),
        "initial_sigma2": Positive(high=10, held=1),
        "initial_mu3": Real(held=1),
        "initial_sigma3": Positive(high=10, held=1),
    },
    inputs={
        "choice": Choice(levels=("0", "1"), aliases=_ALIASES),
        "observation": Label(levels=("0", "1"), aliases=_ALIASES, optional=True),
    },
    state={
        **{name: State(f"initial_{name}") for name in ("mu2", "sigma2", "mu3", "sigma3")},
        "invalid": State(),
    },
    latents=[
        *("prediction", "delta1", "delta2", "epsilon2", "epsilon3"),
        *("mu2", "mu3", "sigma2", "sigma3"),
    ],
    every_trial=True,
    reference="Mathys, C., Daunizeau, J., Friston, K. J., & Stephan, K. E. (2011). A Bayesian "
    "foundation for individual learning under uncertainty. Frontiers in Human Neuroscience, 5, 39.",
)
def hgf_binary(p: Record, trial: Record, state: Record, out: Record) -> float:
    """The three-level Hierarchical Gaussian Filter for binary observations."""
    if state.invalid:
        return 0.0
    tendency = state.mu2
    if not _update(trial.observation, p, state, out):
        state.invalid = 1.0
        return 0.0
    if out.wanted:
        out.prediction = logistic(tendency)
        out.mu2, out.mu3, out.sigma2, out.sigma3 = state.mu2, state.mu3, state.sigma2, state.sigma3
    return binary(p.beta * tendency, trial.choice)
