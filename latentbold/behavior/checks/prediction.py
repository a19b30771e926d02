"""How well a fit predicts patterns of behaviour that were not fitted."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from latentbold.behavior.checks.signatures import Played, Signature, conditions_of, usual_signature
from latentbold.behavior.checks.simulation import Simulator
from latentbold.behavior.estimation.result import Fit
from latentbold.behavior.settings import Simulations
from latentbold.core.settings import Several
from latentbold.core.validation import checked

_TRIALS_AT_ONCE = 250_000


@checked
def predictive_check(
    fit: Fit,
    signature: Signature = usual_signature,
    simulations: Simulations = 1000,
    conditions: Several[str] = (),
    threads: PositiveInt = 1,
) -> pd.DataFrame:
    """Compare a signature's mean over participants with its spread over simulated studies.

    Each participant is replaced by agents with that participant's own estimates. The result has
    each statistic's `observed` value; the `mean`, `sd` and central 95% (`low`, `high`) of its
    simulated values; and `p`, twice the share of simulations in the nearer tail.

    Parameters
    ----------
    conditions
        Columns by which times and ratings are taken apart. By default, those of any splits, or
        else the pairs on offer, or else the evidence.
    """
    sample = fit.sample
    simulator, labels = Simulator(sample), conditions_of(sample, conditions)

    def measure(name: str, rng: np.random.Generator) -> pd.DataFrame:
        own, table = sample.of(name), sample.trials[name].rows.table()
        first, batch = sample.spans[sample.position[name], 0], max(1, _TRIALS_AT_ONCE // len(own))
        trials = own["_scored"] > 0, labels[first : first + len(own)]
        sizes = np.diff([*range(0, simulations, batch), simulations])
        agents = (simulator.play(name, fit.values(name), size, rng) for size in sizes)
        parts = []
        for records in itertools.chain([own[None]], agents):
            found = signature(Played(sample, name, table, records, *trials)).items()
            parts.append(
                pd.DataFrame({k if isinstance(k, tuple) else (k, ""): x for k, x in found})
            )
        return pd.concat(parts, ignore_index=True)

    rngs = np.random.default_rng([fit.seed, 4]).spawn(len(sample.participants))
    measured = [measure(sample.participants[0], rngs[0])]  # this prepares what the threads share
    with ThreadPoolExecutor(threads) as pool:
        measured += pool.map(measure, sample.participants[1:], rngs[1:])
    means = pd.concat(measured).groupby(level=0).mean().dropna(axis=1)
    observed, simulated = means.iloc[0], means.iloc[1:]
    tail = np.minimum((simulated <= observed).sum(), (simulated >= observed).sum())
    columns = {
        "observed": observed,
        "mean": simulated.mean(),
        "sd": simulated.std(),
        "low": simulated.quantile(0.025),
        "high": simulated.quantile(0.975),
        "p": np.minimum(2 * (tail + 1) / (simulations + 1), 1),
    }
    table = pd.DataFrame(columns).rename_axis(["statistic", "condition"]).reset_index()
    condition = table.pop("condition")
    return table.assign(condition=condition.where(condition != "")) if any(condition) else table
