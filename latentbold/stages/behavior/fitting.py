"""Run a fit and store it, or put a stored one together again for its checks."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.estimation.fitting import POPULATION_COLUMNS, Estimates
from latentbold.behavior.estimation.groups import LEAST_FOR_A_PRIOR
from latentbold.behavior.estimation.result import Fit, fit_sample
from latentbold.core.errors import listing
from latentbold.dataset import Step
from latentbold.dataset.behavior_store import Stored, stored_name
from latentbold.stages.behavior.study import Study

log = logging.getLogger("latentbold")


def _sample(study: Study, name: str, participants: list[str]) -> Sample:
    return Sample(study.trials(name, participants), study.settings(name), study.coding(name))


def run(study: Study, name: str, steps: Mapping[str, Step], threads: int) -> None:
    """Fit the participants named, and write each one's result through their step."""
    method, sample = study.plan.behavior[name].method, _sample(study, name, list(steps))
    log.info("Fitting %s (%s) to %d participant(s)", name, method, len(steps))
    sample.verify()
    fit = fit_sample(sample, method, study.groups(name), study.analysis.seed, threads)
    parameters, scores, bounds = (
        t.to_dict("index") for t in (fit.parameters, fit.scores, fit.bounds_met)
    )
    for who, trials in sample.trials.items():
        facts = {
            "parameters": parameters[who],
            "notes": dict.fromkeys(sample.space.held, "held") | bounds.get(who, {}),
            "scores": scores[who],
            "run": trials.labels("run"),
            "trial": trials.labels("trial"),
        }
        stored = Stored(facts, sample.latents(who, fit.values(who)), trials.rows.of_row)
        steps[who].file(stored_name(study.plan, who, name), stored.to_bytes())
    if len(steps) >= LEAST_FOR_A_PRIOR and fit.idle:  # one participant's may be idle by chance
        steps[sample.participants[0]].note(
            f"Fit {name}: no choice probability depends on {listing(fit.idle)}, so the estimates "
            "mean nothing. Look at the model, or hold it with `set`.",
            warn=True,
        )
    if method != "individual":
        steps[sample.participants[0]].facts["population"] = fit.population.to_dict("records")


def restore(study: Study, name: str, participants: list[str]) -> Fit:
    """Rebuild a finished fit: of `participants` if it is individual, and otherwise of everyone."""
    method = study.plan.behavior[name].method
    sample = _sample(study, name, participants if method == "individual" else study.everyone)
    facts = [Stored.read(path).facts for path in study.files(name, sample.participants).values()]
    values = np.array([[one["parameters"][key] for key in sample.space.free] for one in facts])
    scores = pd.DataFrame([one["scores"] for one in facts])
    nll, converged, marginal = (
        scores[key].to_numpy() for key in ("nll", "converged", "log_marginal")
    )
    population = pd.DataFrame(study.population(name), columns=POPULATION_COLUMNS)
    estimates = Estimates(values, nll, converged, marginal, population)
    return Fit(sample, method, study.groups(name), study.analysis.seed, estimates)
