"""Models of a choice between two options together with its time."""

import math

from latentbold.behavior.modeling.definition import (
    Choice,
    Number,
    Positive,
    Rate,
    Real,
    Record,
    ResponseTime,
    State,
    model,
)
from latentbold.behavior.modeling.diffusion import wiener
from latentbold.behavior.modeling.rules import logistic, unchosen
from latentbold.behavior.models.bandits import INITIAL_VALUE, OUTCOMES, VALUE_LATENTS, learn

_RESPONSES = {"choice": Choice(between_two=True), "response_time": ResponseTime()}
_DECISION = {
    "boundary": Positive(high=10),
    "nondecision": Positive(high=5),
    "start": Rate(0.05, 0.95, held=0.5),
    "lapse": Rate(0, 0.5, held=0.002),
    "drift_sd": Positive(high=10, held=0),
    "nondecision_range": Positive(high=2, held=0),
}
_LATENTS = ["drift_rate", "chosen_drift", "decision_time", "expected_decision_time", "confidence"]


def _decide(drift: float, p: Record, trial: Record, out: Record) -> float:
    """Score a trial on which the upper boundary stands for the later of its two options."""
    upper = trial.choice > unchosen(trial)
    if out.wanted:
        _describe(drift, upper, p, trial, out)
    if not trial._scored:
        return 0.0
    return wiener(
        trial.response_time,
        upper,
        drift,
        p.boundary,
        p.nondecision,
        p.start,
        p.lapse,
        p.drift_sd,
        p.nondecision_range,
    )


def _describe(drift: float, upper: bool, p: Record, trial: Record, out: Record) -> None:
    out.drift_rate, out.chosen_drift = drift, drift if upper else -drift
    out.expected_decision_time = _expected_time(drift, p.boundary, p.start)
    if not math.isnan(trial.response_time):
        out.decision_time = max(trial.response_time - p.nondecision, 0.0)
        distance = p.boundary * (1.0 - p.start if upper else p.start)
        out.confidence = _confidence(abs(drift), p.drift_sd, distance, out.decision_time)


def _expected_time(drift: float, boundary: float, start: float) -> float:
    """Return the mean time to either boundary, at a constant drift."""
    if drift < 0.0:
        drift, start = -drift, 1.0 - start
    if drift * boundary < 1e-6:
        return boundary**2 * start * (1.0 - start)
    upper = math.expm1(-2.0 * drift * boundary * start) / math.expm1(-2.0 * drift * boundary)
    return boundary * (upper - start) / drift


def _confidence(size: float, sd: float, distance: float, time: float) -> float:
    """Return the chance that the trial's drift favoured the choice, given the path that led to it.

    The observer knows the size of the mean drift, and takes either sign to be as likely.
    """
    spread = 1.0 + sd**2 * time
    towards = logistic(2.0 * size * distance / spread)
    if sd == 0.0:
        return towards
    pull, width = sd**2 * distance, sd * math.sqrt(2.0 * spread)
    if_towards, if_away = math.erfc(-(pull + size) / width), math.erfc(-(pull - size) / width)
    return (towards * if_towards + (1.0 - towards) * if_away) / 2.0


@model(
    parameters={"drift": Real(-20, 20, per="evidence"), **_DECISION},
    inputs={**_RESPONSES, "evidence": Number(default=1)},
    latents=_LATENTS,
    reference="Ratcliff, R., & McKoon, G. (2008). The diffusion decision model: theory and data "
    "for two-choice decision tasks. Neural Computation, 20(4), 873-922.",
)
def drift_diffusion(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Drift diffusion of evidence between two boundaries, with unit noise."""
    return _decide(p.drift * trial.evidence, p, trial, out)


@model(
    parameters={"alpha": Rate(), "drift": Positive(per="outcome"), **_DECISION, **INITIAL_VALUE},
    inputs={**_RESPONSES, **OUTCOMES},
    state={"value": State("initial_value", "options")},
    latents=[*VALUE_LATENTS, "unchosen_value", *_LATENTS],
    reference="Pedersen, M. L., Frank, M. J., & Biele, G. (2017). The drift diffusion model as the "
    "choice rule in reinforcement learning. Psychonomic Bulletin & Review, 24, 1234-1251.",
)
def rescorla_wagner_diffusion(p: Record, trial: Record, state: Record, out: Record) -> float:
    """Rescorla-Wagner learning whose difference in values sets the drift of a diffusion."""
    other = unchosen(trial)
    out.unchosen_value = state.value[other]
    lead = state.value[max(trial.choice, other)] - state.value[min(trial.choice, other)]
    learn(p.alpha, p.alpha, trial, state, out)
    return _decide(p.drift * lead, p, trial, out)
