"""Models of choice between described options, where nothing is learned."""

from latentbold.behavior.modeling.definition import (
    Choice,
    Number,
    Positive,
    Rate,
    Real,
    Record,
    model,
)
from latentbold.behavior.modeling.rules import binary


@model(
    parameters={
        "loss_aversion": Positive(high=10),
        "beta": Positive(high=300, per="gain"),
        "curvature": Rate(0.1, 2, held=1),
        "bias": Real(-10, 10, held=0),
    },
    inputs={
        "gain": Number(signed=False),
        "loss": Number(),
        "choice": Choice(
            levels=("reject", "accept"),
            aliases={
                "reject": ("0", "no", "false", "weakly_reject", "strongly_reject"),
                "accept": ("1", "yes", "true", "weakly_accept", "strongly_accept"),
            },
            missing=("NoResp",),
        ),
    },
    latents=["subjective_value", "gain_utility", "loss_utility", "chosen_value", "p_accept"],
    every_trial=True,
    reference="Tom, S. M., Fox, C. R., Trepel, C., & Poldrack, R. A. (2007). The neural basis of "
    "loss aversion in decision-making under risk. Science, 315(5811), 515-518.",
)
def prospect_theory(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Prospect theory for accepting or rejecting an even gamble between a gain and a loss."""
    out.gain_utility = trial.gain**p.curvature
    out.loss_utility = p.loss_aversion * abs(trial.loss) ** p.curvature
    out.subjective_value = 0.5 * (out.gain_utility - out.loss_utility)
    advantage = p.beta * out.subjective_value + p.bias
    if out.wanted:
        out.p_accept = binary(advantage, 1)
    if trial.choice >= 0:
        out.chosen_value = out.subjective_value * trial.choice
    return binary(advantage, trial.choice)


@model(
    parameters={
        "k": Positive(high=300, per="delay_later"),
        "beta": Positive(high=300, per="amount_later"),
    },
    inputs={
        "amount_sooner": Number(),
        "amount_later": Number(),
        "delay_sooner": Number(signed=False, default=0),
        "delay_later": Number(signed=False),
        "choice": Choice(
            levels=("sooner", "later"),
            aliases={
                "sooner": ("0", "immediate", "now", "ss"),
                "later": ("1", "delayed", "ll"),
            },
        ),
    },
    latents=["value_sooner", "value_later", "value_difference", "chosen_value"],
    every_trial=True,
    reference="Mazur, J. E. (1987). An adjusting procedure for studying delayed reinforcement. In "
    "Quantitative Analyses of Behavior, vol. 5, 55-73.",
)
def hyperbolic_discounting(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Hyperbolic discounting of a sooner and a later amount, with logistic choice."""
    out.value_sooner = trial.amount_sooner / (1.0 + p.k * trial.delay_sooner)
    out.value_later = trial.amount_later / (1.0 + p.k * trial.delay_later)
    out.value_difference = out.value_later - out.value_sooner
    if trial.choice >= 0:
        out.chosen_value = out.value_later if trial.choice == 1 else out.value_sooner
    return binary(p.beta * out.value_difference, trial.choice)
