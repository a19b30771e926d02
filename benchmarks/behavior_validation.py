"""Measure the behavioural figures that docs/models.md quotes.

Run: python benchmarks/behavior_validation.py
"""

import numpy as np
import pandas as pd
from common import SHARED

from latentbold import behavior
from latentbold.bids_templates.bandit import task as bandit
from latentbold.bids_templates.dunne2016 import task as dunne
from latentbold.tables.files import read_table

STUDIES = 40


def study(task, participants: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    tables = [task.simulate(rng, 4).assign(participant_id=n) for n in range(participants)]
    return pd.concat(tables, ignore_index=True)


def study_1() -> None:
    trials = read_table(SHARED / "data/charpentier2020_study1/trials.tsv")
    print("Study 1: model, NLL by maximum likelihood, iBIC, its range over three seeds")
    for name, model in behavior.builtin_models().items():
        if "partner_choice" in model.inputs:
            nll = behavior.fit(trials, name, "individual").scores["nll"].sum()
            ibic = [behavior.fit(trials, name, seed=n).scores["ibic"].sum() for n in range(3)]
            print(f"  {name:22} {nll:8.2f} {ibic[0]:7.1f} {np.ptp(ibic):4.1f}")


def slot_machines() -> None:
    rows, keys = [], {"columns": {"choice": "machine", "outcome": "reward"}}
    for seed in range(STUDIES):
        events = study(dunne, 17, seed).query("trial_type == 'cue'")
        splits = [{}, {"alpha": "condition"}, {"beta": "condition"}]
        one, *rivals = (
            behavior.fit(events, "model_free", "pooled", split=s, **keys) for s in splits
        )
        wins = [one.scores["bic"].sum() < rival.scores["bic"].sum() for rival in rivals]
        rows.append([*one.parameters.iloc[0, :2], *wins])
    table = pd.DataFrame(rows, columns=["alpha", "beta", "beats two rates", "beats two betas"])
    print(f"{STUDIES} simulated slot-machine studies (alpha 0.14, beta 6.18), pooled fits")
    print(table.agg(["mean", "std"]).round(3).to_string())


def bandits() -> None:
    errors = {"hierarchical": [], "individual": []}
    for seed in range(STUDIES):
        events = study(bandit, 20, seed)
        true = events.groupby(events["participant_id"].astype(str))[
            ["true_alpha", "true_beta"]
        ].first()
        for method, found in errors.items():
            fit = behavior.fit(events, "rescorla_wagner", method, columns={"outcome": "reward"})
            found.append(fit.parameters[["alpha", "beta"]] - true.to_numpy())
    print(f"{STUDIES} simulated bandit studies of 20 agents and 160 trials")
    for method, found in errors.items():
        print(f"  RMSE, {method}: {((pd.concat(found) ** 2).mean() ** 0.5).round(3).to_dict()}")


def scheduled(kind: str, rng: np.random.Generator, count: int = 160) -> pd.DataFrame:
    """Let an agent play two arms whose chances are fixed, walk apart, or swap every 20 trials."""
    chance = np.tile(rng.uniform(0.2, 0.8, 2), (count, 1))
    if kind == "random walk":
        for t in range(1, count):
            chance[t] = np.clip(chance[t - 1] + rng.normal(0, 0.05, 2), 0.1, 0.9)
    if kind == "reversals":
        chance = np.array([[0.8, 0.2], [0.2, 0.8]])[np.arange(count) // 20 % 2]
    blank = pd.DataFrame({"choice": ["a"] * count, "outcome": 1.0})
    agent = {"alpha": behavior.logistic(rng.normal(-0.7, 0.5)), "beta": rng.lognormal(1.5, 0.3)}
    results = {"outcome": rng.random(chance.shape) < chance}
    played = behavior.simulate(blank, "rescorla_wagner", agent, rng, results, options=["a", "b"])
    return played[["choice", "outcome"]].assign(a=chance[:, 0], b=chance[:, 1])


def predictive_checks() -> None:
    print(f"Predictive checks of the true model, {STUDIES} studies of 20 agents: `stay` statistics")
    for kind in ("fixed", "random walk", "reversals"):
        rng, found = np.random.default_rng(0), {"inferred": [], "stated": []}
        for _ in range(STUDIES):
            trials = pd.concat([scheduled(kind, rng).assign(participant_id=n) for n in range(20)])
            for name, payoffs in {"inferred": {}, "stated": {"a": "a", "b": "b"}}.items():
                fit = behavior.fit(trials, "rescorla_wagner", payoffs=payoffs)
                found[name].append(behavior.predictive_check(fit, simulations=200)[:3])
        for name, tables in found.items():
            table = pd.concat(tables)
            rate, gap = (table["p"] < 0.05).mean(), (table["observed"] - table["mean"]).mean()
            print(
                f"  {kind}, payoffs {name}: {rate:.1%} rejected; observed less simulated {gap:+.3f}"
            )


if __name__ == "__main__":
    if SHARED.is_dir():
        study_1()
    slot_machines()
    bandits()
    predictive_checks()
