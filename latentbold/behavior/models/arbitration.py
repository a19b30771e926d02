"""The arbitration models of Charpentier et al. (2020): numbers 7, 8 and 10."""

import math

from latentbold.behavior.modeling.definition import Rate, Real, Record, State
from latentbold.behavior.modeling.rules import logistic
from latentbold.behavior.models._tokens import (
    ACTION_VALUE,
    BELIEF,
    BETA,
    COLOURS,
    OBSERVE,
    OPTIMAL_TRUST,
    POSITIONS,
    TRUST,
    answer,
    bits,
    emulate,
    emulation_share,
    imitation_lead,
    infer,
    of_choice,
    other,
    pair,
    reinforce,
    token_model,
    worth,
)

_PARAMETERS = {"beta_emulation": BETA, "beta_imitation": BETA, "bias": Real()}

# The ranges that scale the reliabilities start from the study's practice trials and only widen.
_STATE = {
    **BELIEF,
    "entropy_min": State(0.3373, kept=True),
    "entropy_max": State(0.9680, kept=True),
    "reliability_emulation": State(0.5),
    "last_pick": State(-1),
}
_RL_STATE = {
    **_STATE,
    **ACTION_VALUE,
    "error_max": State(1.91614, kept=True),
    "reliability_imitation": State(0.5),
}

_LATENTS = [
    *(f"{kind}_{colour}" for kind in ("prior", "belief") for colour in COLOURS),
    "emulation_value_leftmost",
    "action_entropy",
    "reliability_emulation",
    "arbitration_weight",
    "reliability_emulation_pre",
    "arbitration_weight_pre",
    "token_entropy",
    "imitation_value_difference",
    "previous_action_available",
    "kl_divergence",
    "action_repeat",
    "action_change",
    "p_leftmost_emulation",
    "p_leftmost_imitation",
    "propensity_emulation",
    "propensity_imitation",
    "chosen_advantage_emulation",
    "chosen_advantage_imitation",
    "chosen_value",
    "token_value",
    "reward_prediction_error",
]
_RL_LATENTS = [
    *_LATENTS,
    *(f"imitation_value_{position}" for position in POSITIONS),
    "action_prediction_error",
    "reliability_imitation",
    "reliability_difference",
    "reliability_imitation_pre",
    "reliability_difference_pre",
]


def _observe(trust: float, trial: Record, state: Record, out: Record) -> None:
    """Update the belief and the reliability of emulation."""
    survived = infer(trust, trial, state)
    share = emulation_share(trial, state)
    out.action_entropy = entropy = bits(share) + bits(1.0 - share)
    state.entropy_min = low = min(state.entropy_min, entropy)
    state.entropy_max = high = max(state.entropy_max, entropy)
    state.reliability_emulation = 1.0 - (entropy - low) / (high - low)
    if out.wanted:
        out.kl_divergence = -math.log(survived)


def _play(weight: float, p: Record, trial: Record, state: Record, out: Record) -> float:
    """Mix the two strategies' choice probabilities."""
    out.p_leftmost_emulation = emulate(p.beta_emulation, trial, state)
    out.p_leftmost_imitation = logistic(p.beta_imitation * out.imitation_value_difference)
    mixed = weight * out.p_leftmost_emulation + (1.0 - weight) * out.p_leftmost_imitation
    return answer(mixed, trial, out)


def _describe(trial: Record, state: Record, out: Record) -> None:
    """Write the latents that the likelihood does not need, after the trial's update."""
    observed = trial.trial_kind == OBSERVE
    prior, belief = state.prior if observed else state.belief, state.belief
    out.prior_green, out.prior_red, out.prior_blue = prior[0], prior[1], prior[2]
    out.belief_green, out.belief_red, out.belief_blue = belief[0], belief[1], belief[2]
    out.token_entropy = bits(prior[0]) + bits(prior[1]) + bits(prior[2])
    out.emulation_value_leftmost = emulation_share(trial, state)
    out.reliability_emulation = state.reliability_emulation
    if state.last_pick >= 0:
        out.previous_action_available = 1.0 * (state.last_pick != trial.unavailable_position)
    picked = trial.partner_choice if observed else trial.choice
    if picked < 0:
        return
    out.chosen_value = worth(prior, trial, picked)
    if trial.outcome_token >= 0:
        out.token_value = belief[trial.outcome_token]
        out.reward_prediction_error = out.token_value - out.chosen_value
    if observed:
        repeated, changed = state.last_pick == picked, state.last_pick == other(trial, picked)
        out.action_repeat = 1.0 * repeated - 1.0 * changed
        out.action_change = 1.0 * changed - 1.0 * repeated
        state.last_pick = picked
    else:
        side = 1.0 if picked == pair(trial)[0] else -1.0
        out.propensity_emulation = of_choice(out.p_leftmost_emulation, trial)
        out.propensity_imitation = of_choice(out.p_leftmost_imitation, trial)
        out.chosen_advantage_emulation = side * (2.0 * out.emulation_value_leftmost - 1.0)
        out.chosen_advantage_imitation = side * out.imitation_value_difference


def _arbitrate(trust: float, p: Record, trial: Record, state: Record, out: Record) -> float:
    lead = state.reliability_emulation - state.reliability_imitation
    if out.wanted and state.last_pick >= 0:
        out.reliability_emulation_pre = state.reliability_emulation
        out.reliability_imitation_pre = state.reliability_imitation
        out.reliability_difference_pre = lead
        out.arbitration_weight_pre = logistic(lead + p.bias)
    out.imitation_value_difference = imitation_lead(trial, state)
    probability = 1.0
    if trial.trial_kind == OBSERVE:
        _observe(trust, trial, state, out)
        out.action_prediction_error = error = 1.0 - state.action_value[trial.partner_choice]
        state.error_max = max(state.error_max, error)
        state.reliability_imitation = 1.0 - error / state.error_max
        reinforce(p.alpha, trial, state)
    else:
        probability = _play(logistic(lead + p.bias), p, trial, state, out)
    if out.wanted:
        _describe(trial, state, out)
        out.imitation_value_left = state.action_value[0]
        out.imitation_value_middle = state.action_value[1]
        out.imitation_value_right = state.action_value[2]
        out.reliability_imitation = state.reliability_imitation
        out.reliability_difference = state.reliability_emulation - state.reliability_imitation
        out.arbitration_weight = logistic(out.reliability_difference + p.bias)
    return probability


@token_model({**_PARAMETERS, "alpha": Rate()}, _RL_STATE, _RL_LATENTS, sees_token=True)
def arbitration(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Arbitration between emulation and imitation by the difference in their reliabilities."""
    return _arbitrate(OPTIMAL_TRUST, p, trial, state, out)


@token_model(
    {**_PARAMETERS, "alpha": Rate(), "trust": TRUST}, _RL_STATE, _RL_LATENTS, sees_token=True
)
def arbitration_trust(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Arbitration between emulation and imitation, with fitted trust in the current belief."""
    return _arbitrate(p.trust, p, trial, state, out)


def _one_step_weight(p: Record, state: Record) -> float:
    return logistic(2.0 * state.reliability_emulation - 1.0 + p.bias)


@token_model(
    _PARAMETERS, {**_STATE, "picked_at": State(0, 3), "clock": State(0)}, _LATENTS, sees_token=True
)
def arbitration_one_step(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Arbitration, by emulation's reliability, with copying the partner's last available pick."""
    if out.wanted and state.last_pick >= 0:
        out.reliability_emulation_pre = state.reliability_emulation
        out.arbitration_weight_pre = _one_step_weight(p, state)
    left, right = pair(trial)
    out.imitation_value_difference = max(
        -1.0, min(1.0, state.picked_at[left] - state.picked_at[right])
    )
    probability = 1.0
    if trial.trial_kind == OBSERVE:
        _observe(OPTIMAL_TRUST, trial, state, out)
        state.clock += 1.0
        state.picked_at[trial.partner_choice] = state.clock
    else:
        probability = _play(_one_step_weight(p, state), p, trial, state, out)
    if out.wanted:
        _describe(trial, state, out)
        out.arbitration_weight = _one_step_weight(p, state)
    return probability
