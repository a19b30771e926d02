"""The methods text for the behavioural fits and their checks."""

from collections import Counter
from itertools import starmap

from latentbold.behavior.modeling.definition import Model
from latentbold.behavior.registry import find_model
from latentbold.behavior.settings import FitSection
from latentbold.core.errors import listing
from latentbold.plan import Plan
from latentbold.plan.write import pair
from latentbold.report.blocks import Methods

_HUYS = (
    "Huys, Q. J. M., Cools, R., Gölzer, M., Friedel, E., Heinz, A., Dolan, R. J., & Dayan, P. "
    "(2011). Disentangling the roles of approach, activation and valence in instrumental and "
    "Pavlovian responding. PLoS Computational Biology, 7(4), e1002028."
)
CHUNG = (
    "Chung, Y., Rabe-Hesketh, S., Dorie, V., Gelman, A., & Liu, J. (2013). A nondegenerate "
    "penalized likelihood estimator for variance parameters in multilevel models. Psychometrika, "
    "78(4), 685-709."
)
_RIGOUX = (
    "Rigoux, L., Stephan, K. E., Friston, K. J., & Daunizeau, J. (2014). Bayesian model selection "
    "for group studies - revisited. NeuroImage, 84, 971-985."
)
_METHODS = {
    "individual": "fitted to each participant by bounded maximum likelihood, from ten starting "
    "points for each free parameter, with profile-likelihood intervals",
    "pooled": "fitted to all participants' responses with one set of parameters, by bounded "
    "maximum likelihood from ten starting points for each free parameter, with profile-likelihood "
    "intervals",
    "hierarchical": "fitted hierarchically: a normal prior on the unconstrained parameters is "
    "estimated by expectation-maximisation with a Laplace approximation (Huys et al., 2011), and "
    "each participant's estimate is the mode of their posterior. The population's description "
    "and all intervals come from importance sampling, under weak priors (Chung et al., 2013)",
}
_HELD_OUT = (
    "Prediction ({fits}) is scored by the log-likelihood of each participant's held-out {unit}, in "
    "up to five folds, with the whole study fitted again for each."
)
_CHECKS = {
    "cross_validation": "Out-of-sample accuracy ({fits}) is the mean probability given to each "
    "participant's choices by the mean estimates of other participants, in five folds.",
    "recovery": "Recovery of parameters and latents ({fits}) is measured in {studies} studies "
    "simulated on the participants' own trial sequences.",
    "confusion": "Model confusion ({fits}) is measured in {studies} studies simulated from each.",
    "predictive": "A behavioural signature is compared with its values in {simulations} studies "
    "simulated at the participants' estimates ({fits}).",
}


def _about(name: str, fit: FitSection, model: Model) -> str:
    freed = {*fit.free, *fit.split}
    free = [
        f"{key} (one for each {fit.split[key]})" if key in fit.split else key
        for key, kind in model.parameters.items()
        if key not in fit.set and (kind.held is None or key in freed)
    ]
    cited = f" ({_short(model.reference)})" if model.reference else ""
    text = f"[{name}] {model.description.rstrip('.')}{cited}. Free parameters: {listing(free)}."
    reading = fit.model_dump(
        include={"where", "columns", "missing", "recode"}, exclude_defaults=True
    )
    if reading:
        text += f" It reads the trials with {'; '.join(starmap(pair, reading.items()))}."
    text += "".join(f" {key} is held at {value:g}." for key, value in fit.set.items())
    for key, kind in model.parameters.items():
        if model.continuous and kind.held and key not in {*fit.set, *freed}:
            text += f" {key} is held at {kind.held:g}."
        if kind.or_midpoint and key not in {*fit.set, *freed}:
            text += (
                f" {key} is held, for all participants, at {kind.held:g} or at the midpoint of the "
                "outcomes, whichever gives their choices the higher likelihood."
            )
    if model.state:
        reset = None if fit.reset == "none" else fit.reset or model.reset
        text += (
            f" Learning starts afresh with each {reset}."
            if reset
            else " Learning carries across runs."
        )
    if fit.groups_column:
        text += f" Each level of {fit.prior_by} has its own prior."
    return text


def _short(reference: str) -> str:
    """Shorten "Name, A., & Other, B. (2000). Title." for citing in the text."""
    authors, bracket, rest = reference.partition(" (")
    names = [part.removeprefix("& ") for part in authors.split(", ")[::2]]
    who = " & ".join(names) if len(names) < 3 else f"{names[0]} et al."
    return f"{who}, {rest.partition(')')[0]}" if bracket else reference


def describe(plan: Plan) -> Methods:
    """Say, from the plan alone, how behaviour is modelled."""
    text, fits, checks = Methods(), plan.behavior, plan.behavior_checks
    models = {name: find_model(fit.address) for name, fit in fits.items()}
    counts = Counter(fit.method for fit in fits.values())
    for method, count in counts.items():
        opening = "One model is" if count == 1 else f"{count} models are"
        each = [_about(n, fit, models[n]) for n, fit in fits.items() if fit.method == method]
        closing = "Missed and forced trials add nothing to the likelihood."
        if count > 1 and method == "pooled":
            closing += " The models are compared by BIC."
        elif count > 1:
            criterion = "integrated BIC" if method == "hierarchical" else "BIC"
            closing += f" The models are compared by {criterion}, and by protected exceedance "
            closing += "probabilities (Rigoux et al., 2014)."
            text.references.append(_RIGOUX)
        text.paragraphs.append(" ".join([f"{opening} {_METHODS[method]}.", *each, closing]))
    text.references += [model.reference for model in models.values() if model.reference]
    if "hierarchical" in counts:
        text.references += [_HUYS, CHUNG]
    wording = _CHECKS | (
        {} if checks.held_out == "participants" else {"cross_validation": _HELD_OUT}
    )
    unit = "runs (or trials, without suitable runs)" if checks.held_out == "runs" else "trials"
    counts_of = {"studies": checks.studies, "simulations": checks.simulations}
    sentences = [
        sentence.format(fits=listing(names), unit=unit, **counts_of)
        for check, sentence in wording.items()
        if (names := checks.fits(check, fits))
    ]
    for name, summary in plan.summary.items():
        kind = "a difference between two means" if summary.minus is not None else "the mean"
        cells = f" for each {' and '.join(summary.by)}, with an ANOVA"
        sentences.append(
            f"The summary {name} is {kind} of {summary.value}{cells if summary.by else ''}."
        )
    if sentences:
        text.paragraphs.append(" ".join(sentences))
    text.references = list(dict.fromkeys(text.references))
    return text
