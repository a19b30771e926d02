"""Voxel-wise group tests."""

from typing import Any

import pandas as pd

from latentbold.geometry.maps import read_mask
from latentbold.group import corrections
from latentbold.group.settings import GroupTest
from latentbold.plan import Plan
from latentbold.report.blocks import Block, Heading, Methods, Table, Text
from latentbold.report.brains import PARTICIPANTS, brain_figures, cluster_tables, viewers
from latentbold.stats.permutation import KINDS
from latentbold.store.folder import Store

TITLE = "Group maps"
ORDER = 40


def build(store: Store, plan: Plan) -> list[Block]:
    """An overview and a viewer; then a picture and a table wherever something survives."""
    index = store.table("group_tests.tsv", ["test", "effect", "search"])
    if index is None or index.empty:
        return []
    index["correction"] = index["correction"].replace("none", "uncorrected")
    found = index[index["n_significant"] > 0].to_dict("records")
    columns = ["test", "contrast", "meaning", "n", "tail", "correction", "search", "status"]
    overview = index[[*columns, "n_significant"]].dropna(axis="columns", how="all")
    overview = overview.rename(columns={"meaning": "effect", "n_significant": "clusters"})
    images = {_title(row): store.root / row["thresholded_map"] for row in found}
    blocks: list[Block] = [
        Table(overview, "Every test. Each is corrected by itself, not for the number of tests"),
        *viewers(images, index["space"].iloc[0]),
    ]
    for row in found:
        title = _title(row)
        lenient = _is_lenient(plan.group_tests[row["test"]], row)
        caution = (
            " This method does not hold family-wise error down in real data." if lenient else ""
        )
        blocks += [Heading(title), Text(_details(row) + caution, "warn" if lenient else "")]
        blocks += brain_figures(
            f"map {title}", title, images[title], row["space"], row["statistic"]
        )
        blocks += cluster_tables(store, row["cluster_table"])
    blocks += _lost(store, index)
    correlations = store.table("covariate_correlations.tsv", ["test"])
    if correlations is not None:
        caption = "How tested covariates correlate with fitted parameters and the modulator's SD"
        note = (
            "A covariate that follows a fitted parameter, or the spread of a modulator, can "
            "correlate with the contrast through the regressor's scale alone."
        )
        blocks += [Heading("Covariates"), Text(note), Table(correlations, caption)]
    return blocks


def methods(plan: Plan) -> Methods:
    """Each test's design and correction."""
    if plan.behavior and not plan.glm and not plan.group:  # behaviour alone has no maps
        return Methods()
    tests = plan.group_tests
    references = [
        work for test in tests.values() for work in corrections.find(test.correction).REFERENCES
    ]
    return Methods([_account(name, test) for name, test in tests.items()], references)


def _lost(store: Store, index: pd.DataFrame) -> list[Block]:
    """Draw the voxels that some participants have but that were not tested, each pattern once."""
    blocks: list[Block] = []
    rows = index.dropna(subset="count_map") if "count_map" in index else index[:0]
    seen = set()
    for row in rows.to_dict("records"):
        counts, mask = store.root / row["count_map"], store.root / row["mask"]
        if (pattern := (store.hash(counts), store.hash(mask))) in seen:
            continue
        seen.add(pattern)
        if lost := int((read_mask(counts) & ~read_mask(mask)).sum()):
            title = _title(row)
            caption = f"{lost:,} voxels were not tested for {title}, or for others like it"
            shown = f"not tested {title}", caption, counts, row["space"], PARTICIPANTS
            blocks += brain_figures(*shown, outside=mask)
    return [Heading("Voxels that too few participants have"), *blocks] if blocks else []


def _title(row: dict[Any, Any]) -> str:
    caveat = ", uncorrected" if row["correction"] == "uncorrected" else ""
    return f"{row['contrast']} ({row['test']}{caveat})"


def _is_lenient(test: GroupTest, row: dict[Any, Any]) -> bool:
    simulated = row["correction"] == "cluster_simulation"
    return test.correction == "none" or (simulated and test.acf == "gaussian")


def _details(row: dict[Any, Any]) -> str:
    details = [f"{row['n']:g} participants", f"{row['dof']:g} degrees of freedom"]
    details.append(f"{row['n_searched']:,.0f} voxels searched")
    if pd.notna(row["threshold"]):
        details.append(f"clusters formed beyond {row['statistic']} = {row['threshold']:.2f}")
    if pd.notna(row["permutations"]):
        kind = KINDS.get(row["rearranged"])
        what = "simulations" if kind is None else "sign flips" if kind.flips else "permutations"
        exact = ", which is all that exist" if kind and kind.exact else ""
        details.append(f"{row['permutations']:,.0f} {what}{exact}")
    if pd.notna(row["smoothness"]):
        details.append(row["smoothness"])
    return f"The effect is {row['meaning']}: {', '.join(details)}."


def _account(name: str, test: GroupTest) -> str:
    tested = ", ".join(test.tested(["each contrast"]))
    effect = {"intercept": "mean"}.get(str(test.effect), f"effect {_joined(test.effect)}")
    tail = "two-tailed" if test.tail == "two" else f"one-tailed, {test.tail}"
    covariates = [f"{c} (uncentred)" if c in test.uncentered else c for c in test.covariates]
    columns = [f"{column} = {expression}" for column, expression in test.design.items()]
    rules = [f"{column}: {rule}" for column, rule in test.where.items()]
    sentences = [
        f"The group test {name} assesses the {effect} of {tested} at each voxel ({tail}).",
        test.paired and "The difference is taken within each participant.",
        rules and f"It takes the participants with {_joined(rules)}.",
        test.studies and f"It pools this study with {_joined(test.studies)}, allowing for study.",
        covariates and f"Its covariates are {_joined(covariates)}.",
        columns and f"Its design has the columns {_joined(columns)}.",
        test.mixed_effects is not False
        and "Where first-level variances exist, participants are weighted by those plus a REML "
        "estimate of the variance between them, made under the null hypothesis.",
        test.variance_by not in (None, "none")
        and f"Each level of {test.variance_by} has its own variance.",
        test.variance_by is None
        and test.effect != "intercept"
        and "Any groups that it compares have their own variances.",
        test.min_coverage < 1
        and f"A voxel is tested on those who have it, if they are {test.min_coverage:.0%} or more.",
        test.mask and f"The search is confined to {test.mask}.",
        corrections.find(test.correction).SENTENCE.format(**dict(test)),
        test.min_voxels > 1 and f"Clusters of fewer than {test.min_voxels} voxels are left out.",
    ]
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _joined(names: str | list[str]) -> str:
    return names if isinstance(names, str) else ", ".join(names)
