"""What a reader must know beside the verdicts, in the terminal, a notebook and the report alike."""

import pandas as pd

from latentbold.core.errors import listing
from latentbold.stats.controls import CONSTANT


def caveats(verdicts: pd.DataFrame, controls: pd.DataFrame | None) -> list[str]:
    """Word the controls that were not passed, fragile verdicts, and why a lock does not count."""
    verdicts = verdicts.reindex(columns=["name", "verdict", "hinges_on", "status_reason"])
    found = []
    if controls is not None:
        supported = verdicts.loc[verdicts["verdict"] == "supported", "name"]
        failed = controls[controls["name"].isin(supported) & (controls["result"] != "passed")]
        for row in failed.to_dict("records"):
            why = f"with {row['control']} in the model, t = {row['t']:.2f} and p = {row['p']:.2g}"
            if row["result"] == "not separable":
                why = f"these data cannot tell its modulator from {row['control']}"
            if row["result"] == CONSTANT:
                found.append(f"{row['name']}: {row['control']} does not vary, so is no control.")
                continue
            found.append(f"{row['name']} is not shown to be specific: {why}.")
    for row in verdicts.dropna(subset="hinges_on").to_dict("records"):
        people, other = str(row["hinges_on"]).split(", "), "supported"
        if row["verdict"] == "supported":
            other = "not supported"
        who = people[0] if len(people) == 1 else f"any one of {listing(people, 6)}"
        found.append(f"{row['name']} would be {other} without {who}.")
    return found + lock_caveats(verdicts, "name")


def lock_caveats(table: pd.DataFrame, key: str) -> list[str]:
    """Word why a lock does not count for the hypotheses that a column names."""
    return [
        f"Exploratory despite the lock, because {reason}: {listing(names.unique(), 4)}."
        for reason, names in table.groupby("status_reason", sort=False)[key]
    ]


def winners(rows: pd.DataFrame) -> str:
    """Word where each GLM of one model selection wins, and where none does."""
    won = rows[rows["winner"] == 1]
    sentences = [f"{glm} wins in {listing(own)}." for glm, own in won.groupby("glm")["region"]]
    if undecided := [name for name in rows["region"].unique() if name not in set(won["region"])]:
        sentences.append(
            f"No GLM clearly beats both the baseline and the rest in {listing(undecided)}."
        )
    return " ".join(sentences)


def rival_summary(rivals: pd.DataFrame) -> pd.DataFrame:
    """Reduce `rivals.tsv` to the median and the range of each correlation over participants."""
    groups = rivals.groupby(["glm", "event", "modulator", "rival"], sort=False)["r"]
    return groups.agg(**{"median r": "median", "lowest": "min", "highest": "max"}).reset_index()
