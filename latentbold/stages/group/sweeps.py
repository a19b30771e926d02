"""Which results hold when the GLMs are fitted at other values of the learning parameters."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from latentbold.geometry.maps import read_volume
from latentbold.stages.group import hypotheses, voxelwise
from latentbold.stages.group.model import build_model
from latentbold.stages.group.roi import RegionValues
from latentbold.stages.group.study import Sweep, ThisStudy
from latentbold.tables.files import read_table

_SHOWN = ["n", "mean", "ci_low", "ci_high", "t", "p"]


def write_regions(values: RegionValues) -> None:
    """Bring sweep_rois.tsv up to date: each region's effect at each value."""
    this = values.this
    tables = [
        values.of(this, contrast, sweep).assign(parameter=sweep[0], parameter_value=sweep[1])
        for contrast in this.contrasts
        for sweep in this.sweeps(contrast)
    ]
    if not tables:
        return
    table, keys = pd.concat(tables), ["contrast", "roi", "parameter", "parameter_value"]
    with this.results.step("sweep of regions", table=table) as step:
        if not step.current:
            from latentbold.roi import region_test

            rows = [
                dict(zip(keys, key, strict=True))
                | asdict(region_test(part["value"], permutations=20))
                for key, part in table.groupby(keys, sort=False)
            ]
            step.table("sweep_rois.tsv", pd.DataFrame(rows)[[*keys, *_SHOWN]])


def write_hypotheses(values: RegionValues) -> None:
    """Bring sweep_hypotheses.tsv up to date: each verdict at each value."""
    this, everything = values.this, values.this.plan.hypothesis
    points = [_sweeps(this, each.group, each.contrast) for each in everything]
    sweeps = sorted({sweep for own in points for sweep in own})
    if not sweeps:
        return
    # Every hypothesis is judged at every value, so that Holm's families stay whole.
    evidence = [
        [
            hypotheses.gather(values, h, s if s in own else None)
            for h, own in zip(everything, points, strict=True)
        ]
        for s in [None, *sweeps]
    ]
    with this.results.step(
        "sweep of hypotheses", evidence=evidence, points=points, settings=hypotheses.settings(this)
    ) as step:
        if step.current:
            return
        main, *others = (hypotheses.judge(this, each) for each in evidence)
        table = pd.concat(
            part.assign(parameter=sweep[0], parameter_value=sweep[1])[
                [sweep in own for own in points]
            ]
            for sweep, part in zip(sweeps, others, strict=True)
        ).sort_index(kind="stable")
        holds = (table["verdict"] == "supported").groupby(level=0).all() & (
            main["verdict"] == "supported"
        )
        columns = ["name", "contrast", "roi", "parameter", "parameter_value", *_SHOWN, "verdict"]
        step.table("sweep_hypotheses.tsv", table[columns].assign(holds_throughout=holds))


def cluster_rows(this: ThisStudy, test: dict[str, Any], threads: int) -> list[dict[str, Any]]:
    """Say whether each of a test's significant clusters meets one of its sign at each value."""
    sweeps = _sweeps(this, test["test"], test["contrast"])
    if not sweeps or not test["n_significant"]:
        return []
    table, labels = this.root / test["cluster_table"], this.root / test["cluster_labels"]
    rows = []
    for sweep in sweeps:
        model = build_model(this, test["test"], test["contrast"], sweep)
        key = f"{voxelwise.key(model.name, model.subject)} at {sweep}"
        with this.results.step(key, **voxelwise.inputs(this, model), main=[table, labels]) as step:
            if not step.current:
                from latentbold.stages.group.outputs import compute, load

                data = load(model.parts, model.test.mixed_effects, threads)
                found = compute(this, model, data, threads).image("thresholded").get_fdata()
                clusters = read_table(table).rename(columns={"peak_F": "peak_t"})
                step.facts["rows"] = _overlaps(clusters, read_volume(labels)[0], found)
        point = {"parameter": sweep[0], "parameter_value": sweep[1]}
        rows += [
            {"test": model.name, "contrast": model.subject} | row | point
            for row in step.facts["rows"]
        ]
    failed = {row["cluster"] for row in rows if not row["n_surviving"]}
    rows.sort(key=lambda row: row["cluster"])
    return [row | {"holds_throughout": row["cluster"] not in failed} for row in rows]


def _overlaps(
    clusters: pd.DataFrame, labels: np.ndarray, found: np.ndarray
) -> list[dict[str, Any]]:
    return [
        {key: row[key] for key in ("x", "y", "z")}
        | {"cluster": int(row["cluster"]), "n_voxels": int(row["n_voxels"])}
        | {"n_surviving": int((found[labels == row["cluster"]] * row["peak_t"] > 0).sum())}
        for row in clusters[clusters["significant"] == 1].to_dict("records")
    ]


def _sweeps(this: ThisStudy, name: str | None, subject: str) -> list[Sweep]:
    """The values at which a test can be repeated. Other studies were not swept with this one."""
    test = this.plan.group_tests[name] if name else None
    if test and test.studies:
        return []
    contrasts = test.paired if test and test.paired else (subject,)
    return sorted({sweep for contrast in contrasts for sweep in this.sweeps(contrast)})
