"""Who and what was left out, and each participant's motion."""

from __future__ import annotations

from functools import partial

from latentbold.core.errors import listing
from latentbold.plan import Plan
from latentbold.regressors.settings import Exclusions, Limits
from latentbold.report.blocks import Block, Figure, Methods, Table, Text
from latentbold.report.design_figures import draw_motion
from latentbold.store.designs import Screening
from latentbold.store.folder import Store
from latentbold.tables.files import read_table

TITLE = "Exclusions"
ORDER = 80
METHODS_ORDER = 29


def build(store: Store, plan: Plan) -> list[Block]:
    """List what the plan names and what its rules caught."""
    table = store.table("exclusions.tsv")
    if table is None:
        return []
    blocks: list[Block] = [Text(text) for text in methods(plan).paragraphs]
    if table.empty:
        return [*blocks, Text("No rule left out a run or a participant.")]
    whole = table["run"].isna()
    runs = table[~whole].drop_duplicates(["participant_id", "run"])
    people = table["participant_id"][whole].nunique()
    count = f"Rules left out {people} participant(s) and {len(runs)} run(s)."
    shown = table.assign(run=table["run"].map("{:g}".format).where(~whole, "all"))
    return [*blocks, Text(count, "warn"), Table(shown, "Each rule that was broken.")]


def participant(store: Store, plan: Plan, participant: str) -> list[Block]:
    """Show a participant's motion, and say if they were left out."""
    screening = store.load(Screening.key("", participant))
    if screening is None:
        return []
    kept = screening.kept
    blocks: list[Block] = [] if kept else [Text("Left out of the imaging analysis.", "bad")]
    if screening.motion:
        motion = read_table(screening.motion)
        limit = plan.first_level.censor_fd or plan.exclusions.fd_threshold
        caption = (
            f"Framewise displacement: mean {motion['framewise_displacement'].mean():.2f} mm. "
            f"The line is at {limit:g} mm; runs left out are red."
        )
        draw = partial(draw_motion, motion, kept, limit)
        blocks.append(Figure(f"{participant} motion", caption, draw, (8.0, 2.0)))
    return blocks


def methods(plan: Plan) -> Methods:
    """State the exclusions and the rules."""
    rules, sentences = plan.exclusions, []
    if plan.data.exclude:
        sentences.append(f"The plan excludes {listing(plan.data.exclude, 1000)}.")
    few = [f"fewer than {rules.min_runs} runs remaining"] if rules.min_runs > 1 else []
    for unit, reasons in (
        ("run", _reasons(rules.run, rules)),
        ("participant", _reasons(rules.participant, rules) + few),
    ):
        if reasons and plan.glm:
            sentences.append(
                f"A {unit} with {', or '.join(reasons)} is left out of the imaging analysis."
            )
    return Methods([" ".join(sentences)] if sentences else [])


def _reasons(limits: Limits, rules: Exclusions) -> list[str]:
    wording = {
        "mean_fd": "a mean framewise displacement over {:g} mm",
        "max_fd": "any framewise displacement over {:g} mm",
        "high_motion": f"over {{:.1%}} of volumes displaced by more than {rules.fd_threshold:g} mm",
        "missed": "over {:.1%} of trials missed",
    }
    return [
        wording[rule].format(limit).replace(".0%", "%")
        for rule, limit in limits
        if limit is not None
    ]
