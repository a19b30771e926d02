"""Building blocks for the observational-learning task of Charpentier et al. (2020).

Three machines, of which one is unavailable on each trial, give three kinds of token. The partner
chooses on observe trials, and the participant on play trials.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from latentbold.behavior.modeling.definition import (
    Choice,
    Input,
    Label,
    Model,
    Number,
    Parameter,
    Positive,
    Rate,
    Record,
    State,
    Step,
    model,
)
from latentbold.behavior.modeling.rules import logistic

POSITIONS = ("left", "middle", "right")
COLOURS = ("green", "red", "blue")
OBSERVE = 0
OPTIMAL_TRUST = 0.99999

BETA = Positive(high=30)
TRUST = Rate(1e-9, 1 - 1e-9)  # at 0 or 1 the belief's normaliser can vanish
BELIEF = {"belief": State(1 / 3, 3), "prior": State(1 / 3, 3)}
ACTION_VALUE = {"action_value": State(0, 3)}

_INPUTS: dict[str, Input] = {
    "trial_kind": Label(levels=("observe", "play")),
    **{f"p_{at}_{colour}": Number(signed=False) for at in POSITIONS for colour in COLOURS},
    "unavailable_position": Label(levels=POSITIONS),
    "partner_choice": Label(
        levels=POSITIONS, when=("trial_kind", "observe"), unavailable="unavailable_position"
    ),
    "choice": Choice(
        levels=POSITIONS, when=("trial_kind", "play"), unavailable="unavailable_position"
    ),
}


def token_model(
    parameters: Mapping[str, Parameter],
    state: Mapping[str, State],
    latents: Sequence[str],
    *,
    sees_token: bool = False,
) -> Callable[[Step], Model]:
    """Declare a model of this task. One that `sees_token` also reads `outcome_token`."""
    token = Label(levels=COLOURS, after="choice", optional=True)
    return model(
        parameters=parameters,
        inputs={**_INPUTS, "outcome_token": token} if sees_token else _INPUTS,
        state=state,
        latents=[*latents, "p_leftmost"],
        reset="run",
        every_trial=True,
        reference="Charpentier, C. J., Iigaya, K., & O'Doherty, J. P. (2020). A "
        "neuro-computational account of arbitration between choice imitation and goal emulation "
        "during human observational learning. Neuron, 106(4), 687-699.",
    )


def chances(trial: Record, position: int) -> tuple[float, float, float]:
    """Return a machine's chance of giving each token."""
    if position == 0:
        return trial.p_left_green, trial.p_left_red, trial.p_left_blue
    if position == 1:
        return trial.p_middle_green, trial.p_middle_red, trial.p_middle_blue
    return trial.p_right_green, trial.p_right_red, trial.p_right_blue


def pair(trial: Record) -> tuple[int, int]:
    """Return the two available positions, from left to right."""
    return 1 if trial.unavailable_position == 0 else 0, 1 if trial.unavailable_position == 2 else 2


def other(trial: Record, position: int) -> int:
    """Return the available position that is not `position`."""
    return 3 - position - trial.unavailable_position


def worth(values: Record, trial: Record, position: int) -> float:
    """Return a machine's expected value, given a value for each token."""
    green, red, blue = chances(trial, position)
    return values[0] * green + values[1] * red + values[2] * blue


def evidence(trial: Record) -> tuple[bool, bool, bool]:
    """Tell, for each token, whether someone who wanted it would act as the partner did."""
    picked = chances(trial, trial.partner_choice)
    passed = chances(trial, other(trial, trial.partner_choice))
    return picked[0] > passed[0], picked[1] > passed[1], picked[2] > passed[2]


def infer(trust: float, trial: Record, state: Record) -> float:
    """Update the belief about the valuable token, and return the prior mass that survived."""
    fits, belief, total = evidence(trial), state.belief, 0.0
    leaked = belief[1] + belief[2], belief[0] + belief[2], belief[0] + belief[1]
    for token in range(3):
        state.prior[token] = trust * belief[token] + (1.0 - trust) * leaked[token] / 2
        total += state.prior[token] * fits[token]
    for token in range(3):
        belief[token] = state.prior[token] * fits[token] / total
    return total


def emulation_share(trial: Record, state: Record) -> float:
    """Return the leftmost available machine's share of the two machines' expected values."""
    left, right = pair(trial)
    value = worth(state.belief, trial, left)
    return value / (value + worth(state.belief, trial, right))


def emulate(beta: float, trial: Record, state: Record) -> float:
    """Return the probability that emulation takes the leftmost available machine."""
    return logistic(beta * (2.0 * emulation_share(trial, state) - 1.0))


def reinforce(rate: float, trial: Record, state: Record) -> None:
    """Raise the value of the partner's action, and lower that of the one passed over."""
    passed = other(trial, trial.partner_choice)
    state.action_value[trial.partner_choice] += rate * (
        1.0 - state.action_value[trial.partner_choice]
    )
    state.action_value[passed] += rate * (-1.0 - state.action_value[passed])


def imitation_lead(trial: Record, state: Record) -> float:
    """Return the leftmost available action's value less the other's."""
    left, right = pair(trial)
    return state.action_value[left] - state.action_value[right]


def of_choice(p_leftmost: float, trial: Record) -> float:
    """Turn the probability of the leftmost machine into that of the participant's choice."""
    return p_leftmost if trial.choice == pair(trial)[0] else 1.0 - p_leftmost


def answer(p_leftmost: float, trial: Record, out: Record) -> float:
    """Record a play trial's prediction, and return the choice's probability, floored at 1e-10."""
    out.p_leftmost = p_leftmost
    probability = of_choice(p_leftmost, trial)
    return probability if probability > 1e-10 else 1e-10


def bits(probability: float) -> float:
    """Return one term of an entropy, in bits."""
    return -probability * math.log2(probability) if probability > 0 else 0.0
