"""Conjunctions, and what each allows one to claim."""

from typing import Any

from latentbold.group.settings import Conjunction
from latentbold.plan import Plan
from latentbold.report.blocks import Block, Heading, Methods, Table, Text
from latentbold.report.brains import brain_figures, cluster_tables, viewers
from latentbold.store.folder import Store

TITLE = "Conjunctions"
ORDER = 50

_REFERENCES = [
    "Friston, K. J., Penny, W. D., & Glaser, D. E. (2005). Conjunction revisited. "
    "NeuroImage, 25, 661-667.",
    "Nichols, T., Brett, M., Andersson, J., Wager, T., & Poline, J.-B. (2005). Valid conjunction "
    "inference with the minimum statistic. NeuroImage, 25, 653-660.",
]


def build(store: Store, plan: Plan) -> list[Block]:
    """Each conjunction's claim, picture and clusters; then the overlaps."""
    index = store.table("conjunctions.tsv", ["conjunction"])
    if index is None:
        return []
    blocks: list[Block] = []
    images = {}
    for row in index.to_dict("records"):
        title = f"{row['conjunction']} ({row['null']}, uncorrected)"
        blocks += [Heading(title), Text(_claim(row, plan.conjunction[row["conjunction"]]))]
        if row["n_voxels"]:
            images[title] = store.root / row["thresholded_map"]
            blocks += brain_figures(
                f"conjunction {title}", title, images[title], row["space"], "minimum t"
            )
            blocks += cluster_tables(store, row["cluster_table"])
    if (overlap := store.table("overlap.tsv", ["conjunction", "map"])) is not None:
        blocks.append(Table(overlap, "Overlap with other maps, in voxels of the analysis mask"))
    return [*viewers(images, index["space"].iloc[0]), *blocks]


def methods(plan: Plan) -> Methods:
    """Each conjunction's maps, null and threshold."""
    return Methods([_account(*entry) for entry in plan.conjunction.items()], _REFERENCES)


def _claim(row: dict[Any, Any], spec: Conjunction) -> str:
    found = (
        f"{row['n_voxels']:,.0f} voxels pass for {row['of']} at p < {row['p_uncorrected']:g}, "
        f"uncorrected, in clusters of at least {row['min_voxels']:g}."
    )
    if not row["n_voxels"]:
        return f"{found} That does not show that the effects are absent."
    if spec.null == "conjunction":
        return f"{found} There, every one of these effects is {row['tail']}."
    return (
        f"{found} There, at least one of these effects is {row['tail']}; the global null cannot "
        f"show that all are. {row['n_voxels_conjunction_null']:,.0f} voxels also pass the "
        "conjunction null at the same threshold, which does show that."
    )


def _account(name: str, spec: Conjunction) -> str:
    overlap = f" Its overlap with {', '.join(spec.overlap)} is measured." if spec.overlap else ""
    return (
        f"The conjunction {name} tests the minimum t of {' and '.join(spec.of)} ({spec.tail}) "
        f"against the {spec.null} null (Friston et al., 2005; Nichols et al., 2005), at p < "
        f"{spec.p:g}, uncorrected, in clusters of at least {spec.min_voxels} voxels.{overlap}"
    )
