"""Time the behavioural fits, beside plain NumPy and SciPy and, if it is installed, cpm.

Run: python benchmarks/behavior_speed.py
For the cpm comparison, first: pip install cpm-toolbox
"""

import importlib.util
import tempfile
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from common import LATENTBOLD, SHARED, measure
from scipy import optimize, special

from latentbold import behavior

PARTICIPANTS, TRIALS, STARTS = 200, 300, 20
PLAIN_PARTICIPANTS = 20  # the plain fit is timed on these; its cost is the same for each
MODEL = "rescorla_wagner"


def simulated(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate Rescorla-Wagner agents on a two-armed bandit that drifts."""
    alpha = special.expit(rng.normal(-0.7, 0.7, PARTICIPANTS))
    beta, who = rng.lognormal(1.3, 0.4, PARTICIPANTS), np.arange(PARTICIPANTS)
    value, phase, steps = np.zeros((PARTICIPANTS, 2)), rng.uniform(0, 6, (PARTICIPANTS, 2)), []
    for trial in range(TRIALS):
        choice = (beta[:, None] * value + rng.gumbel(size=value.shape)).argmax(axis=1)
        outcome = rng.random(PARTICIPANTS) < 0.5 + 0.35 * np.sin(trial / 12 + phase[who, choice])
        value[who, choice] += alpha * (outcome - value[who, choice])
        columns = {"trial": trial + 1, "choice": choice, "outcome": outcome.astype(int)}
        steps.append(pd.DataFrame({"participant_id": [f"sub-{n:03}" for n in who], **columns}))
    return pd.concat(steps).sort_values(["participant_id", "trial"], ignore_index=True)


def plain_fit(trials: pd.DataFrame, rng: np.random.Generator) -> float:
    """Fit one participant as a lab's own script would."""
    pairs = list(zip(trials["choice"].tolist(), trials["outcome"].tolist(), strict=True))

    def nll(x: np.ndarray) -> float:
        (alpha, beta), value, total = x, np.zeros(2), 0.0
        for choice, outcome in pairs:
            weights = np.exp(beta * value)
            total -= np.log(weights[choice] / weights.sum())
            value[choice] += alpha * (outcome - value[choice])
        return total

    starts = rng.uniform([0, 0], [1, 10], (STARTS, 2))
    return min(optimize.minimize(nll, x, bounds=[(0, 1), (0, 50)]).fun for x in starts)


def command(table: Path, out: Path, *flags: str) -> float:
    """Time the whole `fit` command on two cores."""
    return measure([*LATENTBOLD, "fit", table, out, "--nprocs", 2, *flags]).seconds


def against_scipy(trials: pd.DataFrame, folder: Path) -> None:
    table, flags = folder / "trials.tsv", ["--model", MODEL, "--method", "individual"]
    trials.to_csv(table, sep="\t", index=False)
    command(table, folder / "warm", *flags)
    start, rng = time.perf_counter(), np.random.default_rng(0)
    some = list(trials.groupby("participant_id"))[:PLAIN_PARTICIPANTS]
    theirs = [plain_fit(rows, rng) for _, rows in some]
    plain = (time.perf_counter() - start) * PARTICIPANTS / PLAIN_PARTICIPANTS
    print(f"{PARTICIPANTS} participants of {TRIALS} trials, maximum likelihood, {STARTS} starts")
    print(f"  NumPy and SciPy: {plain:.0f} s (scaled from {PLAIN_PARTICIPANTS} participants)")
    for name, extra in {"with the report": [], "without it": ["--no-report"]}.items():
        seconds = np.median(
            [command(table, folder / f"{name} {n}", *flags, *extra) for n in range(3)]
        )
        print(f"  latentbold fit, {name}: {seconds:.1f} s, {plain / seconds:.0f} times faster")
    ours = pd.read_csv(folder / "warm/fits.tsv", sep="\t")["nll"][:PLAIN_PARTICIPANTS]
    print(f"  our NLL less theirs: {(ours - theirs).min():.1e} to {(ours - theirs).max():.1e}")
    seconds = command(table, folder / "hierarchical", "--model", MODEL)
    print(f"  latentbold fit, hierarchical, with the report: {seconds:.1f} s")


def against_cpm(trials: pd.DataFrame) -> None:
    """Time both packages' empirical-Bayes fits in this process, on one core, once compiled."""
    from cpm.applications.reinforcement_learning import RLRW
    from cpm.hierarchical import EmpiricalBayes
    from cpm.optimisation import FminBound, minimise

    data = pd.DataFrame({"ppt": trials["participant_id"], "arm_left": 1, "arm_right": 2})
    data = data.assign(reward_left=trials["outcome"], reward_right=trials["outcome"])
    data = data.assign(response=trials["choice"], observed=trials["choice"])
    model = RLRW(data[:TRIALS], dimensions=2, parameters_settings=[[0.5, 0, 1], [5, 0, 20]])
    model.run()
    optimiser = FminBound(
        model=model,
        data=data.groupby("ppt"),
        minimisation=minimise.LogLikelihood.bernoulli,
        number_of_starts=1,
        prior=True,
        ppt_identifier="ppt",
        approx_grad=True,
    )
    # One chain, one start and a loose tolerance: much less work than its defaults.
    peer = EmpiricalBayes(optimiser, iteration=30, tolerance=0.01, chain=1, quiet=True)
    np.random.seed(0)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        peer.optimise()
    theirs = time.perf_counter() - start
    behavior.fit(trials[: 5 * TRIALS], MODEL, set={"initial_value": 0.5})
    start = time.perf_counter()
    fit = behavior.fit(trials, MODEL, set={"initial_value": 0.5})  # where cpm's values start
    ours, rounds = time.perf_counter() - start, peer.fit["iteration"].max()
    r = np.corrcoef(peer.fit["alpha"][-PARTICIPANTS:], fit.parameters["alpha"])[0, 1]
    print(
        f"Hierarchical fit of the same data: cpm {version('cpm-toolbox')} {theirs:.1f} s "
        f"({rounds} rounds)"
    )
    print(
        f"  latentbold {ours:.2f} s with iBIC and intervals, {theirs / ours:.0f} times faster; "
        f"alphas r = {r:.3f}"
    )


def study_1(folder: Path) -> None:
    table = SHARED / "data/charpentier2020_study1/trials.tsv"
    names = [
        name
        for name, model in behavior.builtin_models().items()
        if "partner_choice" in model.inputs
    ]
    flags = [word for name in names for word in ("--model", name)]
    command(table, folder / "study warm", *flags, "--method", "pooled", "--no-report")
    for method in ("individual", "hierarchical"):
        seconds = command(table, folder / f"study {method}", *flags, "--method", method)
        print(f"Study 1, {len(names)} models, {method}, with the report: {seconds:.1f} s")


if __name__ == "__main__":
    bandit = simulated(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as scratch:
        against_scipy(bandit, Path(scratch))
        if SHARED.is_dir():
            study_1(Path(scratch))
    if importlib.util.find_spec("cpm"):
        against_cpm(bandit)
    else:
        print("cpm is not installed, so that comparison is skipped.")
