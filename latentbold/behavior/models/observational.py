"""The single-strategy models of Charpentier et al. (2020): numbers 1 to 6, and 9."""

import math

from latentbold.behavior.modeling.definition import Rate, Record, State
from latentbold.behavior.modeling.rules import logistic
from latentbold.behavior.models._tokens import (
    ACTION_VALUE,
    BELIEF,
    BETA,
    OBSERVE,
    OPTIMAL_TRUST,
    TRUST,
    answer,
    emulate,
    evidence,
    imitation_lead,
    infer,
    pair,
    reinforce,
    token_model,
    worth,
)

_FIXED_RATE = {"beta": BETA, "alpha": Rate()}
_DYNAMIC_RATE = {"beta": BETA, "eta": Rate(), "alpha0": Rate()}
_RATE = {"rate": State("alpha0"), "started": State(0)}
_TOKEN_VALUE = {"token_value": State(0, 3)}
_BELIEFS = ["belief_green", "belief_red", "belief_blue", "kl_divergence"]
_IMITATION = ["action_prediction_error", "imitation_value_difference"]
_EMULATION_RL = ["token_prediction_error", "value_difference"]


def _emulation(beta: float, trust: float, trial: Record, state: Record, out: Record) -> float:
    if trial.trial_kind == OBSERVE:
        survived = infer(trust, trial, state)
        if out.wanted:
            out.kl_divergence = -math.log(survived)
    out.belief_green, out.belief_red = state.belief[0], state.belief[1]
    out.belief_blue = state.belief[2]
    return 1.0 if trial.trial_kind == OBSERVE else answer(emulate(beta, trial, state), trial, out)


def _imitation(beta: float, rate: float, trial: Record, state: Record, out: Record) -> float:
    out.imitation_value_difference = imitation_lead(trial, state)
    if trial.trial_kind != OBSERVE:
        return answer(logistic(beta * out.imitation_value_difference), trial, out)
    out.action_prediction_error = 1.0 - state.action_value[trial.partner_choice]
    reinforce(rate, trial, state)
    return 1.0


def _token_surprise(trial: Record, state: Record) -> float:
    fits, total = evidence(trial), 0.0
    for token in range(3):
        total += abs(2.0 * fits[token] - 1.0 - state.token_value[token])
    return total / 3


def _choose_by_tokens(beta: float, trial: Record, state: Record, out: Record) -> float:
    left, right = pair(trial)
    values = state.token_value
    out.value_difference = worth(values, trial, left) - worth(values, trial, right)
    return answer(logistic(beta * out.value_difference), trial, out)


def _emulation_rl(beta: float, rate: float, trial: Record, state: Record, out: Record) -> float:
    if trial.trial_kind != OBSERVE:
        return _choose_by_tokens(beta, trial, state, out)
    if out.wanted:
        out.token_prediction_error = _token_surprise(trial, state)
    fits = evidence(trial)
    for token in range(3):
        state.token_value[token] += rate * (2.0 * fits[token] - 1.0 - state.token_value[token])
    return 1.0


def _adapt(surprise: float, p: Record, state: Record, out: Record) -> None:
    """Move the learning rate towards the surprise, on every observe trial but the first."""
    if state.started:
        state.rate += p.eta * (surprise - state.rate)
    state.started = 1.0
    out.learning_rate = state.rate


@token_model({"beta": BETA}, BELIEF, _BELIEFS)
def emulation_optimal(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Emulation: inference of the partner's goal, with almost full trust in the current belief."""
    return _emulation(p.beta, OPTIMAL_TRUST, trial, state, out)


@token_model({"beta": BETA, "trust": TRUST}, BELIEF, _BELIEFS)
def emulation(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Emulation: inference of the partner's goal, with fitted trust in the current belief."""
    return _emulation(p.beta, p.trust, trial, state, out)


@token_model(_FIXED_RATE, ACTION_VALUE, _IMITATION)
def imitation(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Imitation: reinforcement of the partner's actions at a fixed rate."""
    return _imitation(p.beta, p.alpha, trial, state, out)


@token_model(_DYNAMIC_RATE, {**ACTION_VALUE, **_RATE}, [*_IMITATION, "learning_rate"])
def imitation_dynamic(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Imitation: reinforcement of the partner's actions at a rate that follows surprise."""
    if trial.trial_kind == OBSERVE:
        _adapt(abs(1.0 - state.action_value[trial.partner_choice]), p, state, out)
    return _imitation(p.beta, state.rate, trial, state, out)


@token_model(_FIXED_RATE, _TOKEN_VALUE, _EMULATION_RL)
def emulation_rl(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Emulation by reinforcement of the tokens that the partner's choices favour."""
    return _emulation_rl(p.beta, p.alpha, trial, state, out)


@token_model(_DYNAMIC_RATE, {**_TOKEN_VALUE, **_RATE}, [*_EMULATION_RL, "learning_rate"])
def emulation_rl_dynamic(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Emulation by reinforcement of tokens, at a rate that follows surprise."""
    if trial.trial_kind == OBSERVE:
        _adapt(_token_surprise(trial, state), p, state, out)
    return _emulation_rl(p.beta, state.rate, trial, state, out)


@token_model(
    _FIXED_RATE,
    {"token_value": State(1 / 3, 3)},
    ["token_prediction_error", "value_difference"],
    sees_token=True,
)
def outcome_rl(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Reinforcement of whichever token was shown, whoever chose."""
    probability = 1.0
    if trial.trial_kind != OBSERVE:
        probability = _choose_by_tokens(p.beta, trial, state, out)
    if trial.outcome_token >= 0:
        out.token_prediction_error = 1.0 - state.token_value[trial.outcome_token]
        for token in range(3):
            shown = 1.0 if token == trial.outcome_token else 0.0
            state.token_value[token] += p.alpha * (shown - state.token_value[token])
    return probability
