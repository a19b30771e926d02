"""The designs: timing, regressors, collinearity and coverage."""

from __future__ import annotations

from collections import Counter
from functools import partial

import pandas as pd

from latentbold.core.errors import listing
from latentbold.geometry.maps import read_geometry
from latentbold.plan import Plan
from latentbold.regressors.design import frame_times
from latentbold.regressors.settings import HIGH_VIF
from latentbold.report import design_figures as figures
from latentbold.report.blocks import Block, Figure, Heading, Methods, Table, Text
from latentbold.report.caveats import rival_summary
from latentbold.report.design_methods import describe
from latentbold.store.designs import SavedDesign, design_files
from latentbold.store.folder import Store
from latentbold.store.maps import GlmMaps
from latentbold.tables.files import read_result

TITLE = "Designs"
ORDER = 30


def build(store: Store, plan: Plan) -> list[Block]:
    """Show the frame timing, and for each GLM a design and everyone's VIFs."""
    vifs = store.table("vif.tsv", text=["glm", "name", "culprits"])
    if vifs is None or not plan.glm or vifs.empty:
        return []
    participants = list(vifs["participant_id"].unique())
    rivals = store.table("rivals.tsv", text=["glm", "event", "modulator", "rival"])
    blocks: list[Block] = [_timing(store, next(iter(plan.glm)), participants)]
    for name in plan.glm:
        own = vifs[vifs["glm"] == name]
        blocks.append(Heading(f"GLM {name}"))
        blocks += _design(store, plan, name, participants[0], f"design {name}")
        if len(own):
            blocks += _collinearity(name, own)
        if rivals is not None and (rivals["glm"] == name).any():
            table = rival_summary(rivals[rivals["glm"] == name]).drop(columns="glm")
            blocks.append(Table(table, "How modulators correlate with their rivals, over trials"))
    return blocks


def participant(store: Store, plan: Plan, participant: str) -> list[Block]:
    """Show a participant's designs, high VIFs and coverage."""
    blocks: list[Block] = []
    for name in plan.glm:
        design = store.load(SavedDesign.key(name, participant))
        if design is None:
            continue
        blocks += _design(store, plan, name, participant, f"{participant} design {name}")
        blocks += [Text(f"In every run, {text}") for text in design.routine]
        table = pd.DataFrame(
            design.vifs, columns=["run", "kind", "name", "VIF", "efficiency", "culprits"]
        )
        if len(high := table[table["VIF"] > HIGH_VIF]):
            blocks.append(Table(high, f"GLM {name}: VIFs over {HIGH_VIF}.", ["warn"] * len(high)))
    return blocks + _coverage(store, plan, participant)


def methods(plan: Plan) -> Methods:
    """Describe the first level."""
    return describe(plan)


def _timing(store: Store, glm: str, participants: list[str]) -> Text:
    designs = filter(None, (store.load(SavedDesign.key(glm, name)) for name in participants))
    timings = Counter(
        (run.t_r, frame_times(1, run.t_r, run.start_time)[0], run.start_time is None)
        for design in designs
        for run in design.matrices.runs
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


def _design(store: Store, plan: Plan, glm: str, participant: str, name: str) -> list[Block]:
    """Draw the first run. A folder without records does not say its TR, so volumes are counted."""
    saved, files = (
        store.load(SavedDesign.key(glm, participant)),
        design_files(store.root, glm, participant),
    )
    if saved:
        run = saved.matrices.runs[0]
        design = read_result(saved.matrices.files[0], run.n_volumes)
        columns, times = (
            saved.matrices.columns[0],
            frame_times(run.n_volumes, run.t_r, run.start_time),
        )
        about = f"GLM {glm}, {participant}, run {run.number}"
    elif files:
        design = read_result(files[0])
        columns, times, about = list(design.columns), None, f"GLM {glm}, {participant}"
    else:
        return []
    regressors = set(plan.glm[glm].regressors())
    task = [key for key in columns if key in regressors]
    others = [key for key in columns if key not in regressors]
    caption = (
        f"{about}: the task regressors, each scaled to its peak, and their correlations. "
        f"The design also holds {listing(others, 12)}."
    )
    draw = partial(figures.draw_design, design[task], times)
    return [Figure(name, caption, draw, (8.0, figures.height(len(task))))] if task else []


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


def _coverage(store: Store, plan: Plan, participant: str) -> list[Block]:
    found = (store.load(GlmMaps.key(name, participant)) for name in plan.glm)
    maps = next((own for own in found if own and own.contrasts), None)
    if maps is None:
        return []
    counts = "{:,} in any mask, {:,} in every mask, {:,} analysed".format(*maps.coverage)
    mask = next(iter(maps.contrasts.values())).mask
    if not read_geometry(mask).is_anatomical:
        return [Text(f"Voxels: {counts}.")]
    caption = f"The analysed volume; darker is thicker. Voxels: {counts}."
    draw = partial(figures.draw_coverage, mask)
    return [Figure(f"{participant} coverage", caption, draw, (7.0, 2.3))]
