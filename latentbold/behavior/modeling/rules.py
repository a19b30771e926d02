"""Response rules for steps to call. Like any plain function, they are compiled with the step."""

import math

from latentbold.behavior.modeling.definition import Record


def _exp(x: float) -> float:
    """Exponentiate without overflow. Unlike `min`, this comparison lets a NaN through."""
    return math.exp(700.0 if x > 700.0 else x)


def logistic(x: float) -> float:
    """Return 1 / (1 + exp(-x))."""
    return 1.0 / (1.0 + _exp(-x))


def softmax(values: Record, beta: float, trial: Record) -> float:
    """Return the probability of ``trial.choice`` among the options on offer.

    Parameters
    ----------
    values
        One value for each option.
    beta
        The inverse temperature.
    trial
        The step's own `trial` argument.
    """
    total = 1.0
    for other in range(len(trial.offered) - 1):
        option = other + (other >= trial.choice)  # this skips the choice without a branch
        if trial.offered[option]:
            total += _exp(beta * (values[option] - values[trial.choice]))
    return 1.0 / total


def binary(advantage: float, choice: int) -> float:
    """Return the probability of `choice`, 0 or 1, given the log odds of option 1."""
    return logistic(advantage if choice == 1 else -advantage)


def unchosen(trial: Record) -> int:
    """Return the option that was shown beside ``trial.choice``, or -1 unless there was just one."""
    return trial._pair - trial.choice if trial._pair >= 0 and trial.choice >= 0 else -1


def normal(value: float, mean: float, sd: float) -> float:
    """Return the log density of a rating with normal noise, or 0 if the rating is n/a."""
    if math.isnan(value):
        return 0.0
    if sd <= 0.0:
        return -math.inf
    return -0.5 * ((value - mean) / sd) ** 2 - math.log(sd * math.sqrt(2.0 * math.pi))
