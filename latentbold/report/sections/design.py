"""The designs: timing, regressors, collinearity and coverage."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

import pandas as pd

from latentbold.core.errors import listing
from latentbold.dataset import Results
from latentbold.geometry.maps import read_geometry
from latentbold.plan import Plan
from latentbold.regressors.settings import HIGH_VIF
from latentbold.report import design_figures as figures
from latentbold.report.blocks import Block, Figure, Heading, Methods, Table, Text
from latentbold.report.design_methods import describe
from latentbold.tables.text import unguard

TITLE = "Designs"
ORDER = 30


def build(results: Results, plan: Plan) -> list[Block]:
    """Show the frame timing, and for each GLM a design and everyone's VIFs."""
    vifs = results.table("vif.tsv", text=["glm", "name", "culprits"])
    if vifs is None or not plan.glm or vifs.empty:
        return []
    participants = list(vifs["participant_id"].unique())
    blocks: list[Block] = [_timing(results, next(iter(plan.glm)), participants)]
    for name in plan.glm:
        own = vifs[vifs["glm"] == name]
        blocks.append(Heading(f"GLM {name}"))
        blocks += _design(results, name, participants[0], f"design {name}")
        if len(own):
            blocks += _collinearity(name, own)
    return blocks


def participant(results: Results, plan: Plan, participant: str) -> list[Block]:
    """Show a participant's designs, high VIFs and coverage."""
    blocks: list[Block] = []
    for name in plan.glm:
        blocks += _design(results, name, participant, f"{participant} design {name}")
        facts = _facts(results, f"design {name}", participant)
        blocks += [Text(f"In every run, {text}") for text in facts.get("routine", [])]
        rows = facts.get("vif", [])
        table = pd.DataFrame(rows, columns=["run", "kind", "name", "VIF", "efficiency", "culprits"])
        if len(high := table[table["VIF"] > HIGH_VIF]):
            blocks.append(Table(high, f"GLM {name}: VIFs over {HIGH_VIF}.", ["warn"] * len(high)))
    return blocks + _coverage(results, plan, participant)


def methods(plan: Plan) -> Methods:
    """Describe the first level."""
    return describe(plan)


def _facts(results: Results, key: str, participant: str) -> dict[str, Any]:
    record = results.record(key, participant)
    return record.facts if record else {}


def _timing(results: Results, glm: str, participants: list[str]) -> Text:
    timings = Counter(
        (run["t_r"], run["first_frame"], run["start_time"] is None)
        for name in participants
        for run in _facts(results, f"design {glm}", name).get("runs", [])
    )
    sentences = (
        f"In {count} run(s) the TR is {t_r:g} s, and regressors are sampled at {first:g} s, "
        f"{first + t_r:g} s and so on: "
        + (
            "the middle of each volume, as no StartTime is given."
            if default
            else "the StartTime of the sidecar."
        )
        for (t_r, first, default), count in timings.most_common()
    )
    return Text(" ".join(sentences))


def _design(results: Results, glm: str, participant: str, name: str) -> list[Block]:
    facts = _facts(results, f"design {glm}", participant)
    if not facts:
        return []
    run = facts["runs"][0]
    task = [key for key in run["columns"] if key in facts["task"]]
    if not task:
        return []
    others = [key for key in run["columns"] if key not in task]
    caption = (
        f"GLM {glm}, {participant}, run {run['number']}: the task regressors, each scaled to its "
        f"peak, and their correlations. The design also holds {listing(others, 12)}."
    )
    design = pd.read_csv(results.root / facts["files"][0], sep="\t", nrows=run["n_volumes"])
    draw = partial(figures.draw_design, design.rename(columns=unguard)[task], run)
    return [Figure(name, caption, draw, (8.0, figures.height(len(task))))]


def _collinearity(glm: str, vifs: pd.DataFrame) -> list[Block]:
    groups = vifs.groupby(["kind", "name"], sort=False)
    worst = vifs.loc[groups["vif"].idxmax()]
    high = (worst["vif"] > HIGH_VIF).to_numpy()
    table = pd.DataFrame(
        {
            "kind": worst["kind"].to_numpy(),
            "name": worst["name"].to_numpy(),
            "median VIF": groups["vif"].median().to_numpy(),
            "largest VIF": worst["vif"].to_numpy(),
            "largest in": worst["participant_id"].to_numpy(),
            "median efficiency": groups["efficiency"].median().to_numpy(),
            "to blame": worst["culprits"].where(high, "").to_numpy(),
        }
    )
    verdict = Text(f"No VIF is over {HIGH_VIF}; the largest is {vifs['vif'].max():.2f}.")
    if high.any():
        verdict = Text(
            f"VIFs are over {HIGH_VIF} for {listing(worst['name'][high].unique(), 10)}. Those "
            "estimates are unbiased but noisy, because other regressors can stand in for them.",
            "warn",
        )
    caption = f"GLM {glm}: a point for each participant and run. The line is at {HIGH_VIF}."
    size = 7.0, figures.height(len(table))
    return [
        verdict,
        Figure(f"vif {glm}", caption, partial(figures.draw_vifs, vifs), size),
        Table(
            table, f"GLM {glm}: collinearity.", ["warn" if h else "" for h in high], not high.any()
        ),
    ]


def _coverage(results: Results, plan: Plan, participant: str) -> list[Block]:
    found = (_facts(results, f"maps {name}", participant) for name in plan.glm)
    facts = next((own for own in found if own), None)
    if not facts:
        return []
    counts = ", ".join(f"{count:,} {what}" for what, count in facts["voxels"].items())
    first = next(iter(facts["maps"].values()))
    if not read_geometry(results.root / first["mask"]).is_anatomical:
        return [Text(f"Voxels: {counts}.")]
    caption = f"The analysed volume; darker is thicker. Voxels: {counts}."
    draw = partial(figures.draw_coverage, results.root / first["mask"])
    return [Figure(f"{participant} coverage", caption, draw, (7.0, 2.3))]
