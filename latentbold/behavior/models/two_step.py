"""The hybrid learner for the two-step task."""

import math

from latentbold.behavior.modeling.definition import (
    Choice,
    Label,
    Number,
    Positive,
    Rate,
    Real,
    Record,
    State,
    model,
)
from latentbold.behavior.modeling.rules import binary


def _transition(p: Record, state: Record, action: int, reached: int) -> float:
    """Return the believed chance that `action` leads to `reached`, from the counts so far."""
    if state.straight == 0:
        return 0.5
    return p.common if (state.straight > 0) == (action == reached) else 1.0 - p.common


def _net_value(p: Record, state: Record, action: int) -> float:
    planned = 0.0
    for reached in range(2):
        best = max(state.second[2 * reached], state.second[2 * reached + 1])
        planned += _transition(p, state, action, reached) * best
    return p.weight * planned + (1.0 - p.weight) * state.first[action]


@model(
    parameters={
        "alpha1": Rate(),
        "alpha2": Rate(),
        "beta1": Positive(per="outcome"),
        "beta2": Positive(per="outcome"),
        "eligibility": Rate(),
        "weight": Rate(),
        "perseveration": Real(),
        "common": Rate(0.5, 1, held=0.7),
    },
    inputs={
        "choice": Choice(levels=2),
        "state": Label(levels=2, after="choice", optional=True),
        "second_choice": Choice(levels=2),
        "outcome": Number(after=("state", "second_choice"), optional=True),
    },
    state={
        "first": State(0, 2),
        "second": State(0, 4),
        "previous": State(0),  # -1 or 1 for the last first-stage choice
        "straight": State(0),  # transitions from action i to state i, less the others
    },
    latents=[
        "chosen_value",
        "second_value",
        "spe",
        "rpe_transition",
        "rpe_transition_model_free",
        "rpe",
    ],
    reference="Daw, N. D., Gershman, S. J., Seymour, B., Dayan, P., & Dolan, R. J. (2011). "
    "Model-based influences on humans' choices and striatal prediction errors. Neuron, 69(6), "
    "1204-1215.",
)
def two_step(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Weighted mixture of model-based planning and model-free SARSA(lambda) learning."""
    values = _net_value(p, state, 0), _net_value(p, state, 1)
    advantage = p.beta1 * (values[1] - values[0]) + p.perseveration * state.previous
    probability = binary(advantage, trial.choice)
    out.chosen_value = values[trial.choice]
    state.previous = 2 * trial.choice - 1
    if trial.state < 0:
        return probability
    out.spe = 1.0 - _transition(p, state, trial.choice, trial.state)
    state.straight += 1 if trial.choice == trial.state else -1
    if trial.second_choice < 0:
        return probability

    pair = 2 * trial.state
    advantage = p.beta2 * (state.second[pair + 1] - state.second[pair])
    out.second_value = state.second[pair + trial.second_choice]
    out.rpe_transition = out.second_value - out.chosen_value
    out.rpe_transition_model_free = out.second_value - state.first[trial.choice]
    state.first[trial.choice] += p.alpha1 * out.rpe_transition_model_free
    if not math.isnan(trial.outcome):
        out.rpe = trial.outcome - out.second_value
        state.second[pair + trial.second_choice] += p.alpha2 * out.rpe
        state.first[trial.choice] += p.alpha1 * p.eligibility * out.rpe
    return probability * binary(advantage, trial.second_choice)
