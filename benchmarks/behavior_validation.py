"""Measure the behavioural figures that docs/models.md quotes.

Run: python benchmarks/behavior_validation.py
"""

import numpy as np
import pandas as pd
from common import SHARED

from latentbold import behavior
from latentbold.bids_templates.bandit import task as bandit
from latentbold.bids_templates.dunne2016 import task as dunne
from latentbold.core.tables import read_table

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
    errors, checks = {"hierarchical": [], "individual": []}, []
    for seed in range(STUDIES):
        events = study(bandit, 20, seed)
        true = events.groupby(events["participant_id"].astype(str))[
            ["true_alpha", "true_beta"]
        ].first()
        for method, found in errors.items():
            fit = behavior.fit(events, "rescorla_wagner", method, columns={"outcome": "reward"})
            found.append(fit.parameters[["alpha", "beta"]] - true.to_numpy())
            if method == "hierarchical":
                checks.append(behavior.predictive_check(fit, simulations=200))
    print(f"{STUDIES} simulated bandit studies of 20 agents and 160 trials")
    for method, found in errors.items():
        print(f"  RMSE, {method}: {((pd.concat(found) ** 2).mean() ** 0.5).round(3).to_dict()}")
    table = pd.concat(checks).eval("rejected = p < 0.05").eval("gap = observed - mean")
    print("  Predictive check of the true model: share rejected, observed less simulated")
    print(table.groupby("statistic")[["rejected", "gap"]].mean().round(3).to_string())


if __name__ == "__main__":
    if SHARED.is_dir():
        study_1()
    slot_machines()
    bandits()
