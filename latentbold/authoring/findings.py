"""What a finished study found, as hypotheses for the next."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold import roi
from latentbold.core.files import label
from latentbold.geometry.maps import read_volume
from latentbold.group.covariates import design_of
from latentbold.group.distributions import Distribution
from latentbold.group.settings import GroupTest
from latentbold.group.study import MapFiles
from latentbold.plan import Plan
from latentbold.roi.power import unselected_effect
from latentbold.roi.settings import Hypothesis
from latentbold.roi.tables import region_means
from latentbold.store.names import SAMPLE
from latentbold.store.studies import SavedStudy
from latentbold.tables.files import read_table

LEVEL = 0.05
POWER_COLUMNS = ["contrast", "roi", "sign", "effect_size", "n_80", "n_90", "sized_for", "basis"]
CORRECTED, SMALLEST, OWN_VOXELS = "corrected for selection", "smallest effect", "own voxels"
BASES = {
    CORRECTED: "effects chosen for their significance run high, so a smaller d is assumed.",
    SMALLEST: "this study passed too narrowly to give an honest size, so the study is sized for "
    "d = {:g}. Choose another with --smallest-effect.",
    OWN_VOXELS: "a cluster's voxels were chosen for their values, so they give no honest size.",
}


@dataclass
class Finding:
    """A significant effect: the hypothesis that it suggests, and the region if it is a cluster.

    `passed_at` is the one-tailed p value that it had to reach, after any correction.
    """

    hypothesis: Hypothesis
    test: dict[str, Any]
    region: dict[str, Any] = field(default_factory=dict)
    passed_at: float = LEVEL / 2

    @property
    def keys(self) -> dict[str, Any]:
        """The hypothesis, with this study's effect beside it."""
        test = self.test
        earlier = {"mean": test["mean"], "low": test["ci_low"], "high": test["ci_high"]}
        rounded = {key: float(f"{value:.4g}") for key, value in earlier.items()}
        own = self.hypothesis.model_dump(exclude_defaults=True)
        return own | {"earlier": rounded | {"n": int(test["n"])}}

    def power(self, smallest: float) -> dict[str, Any]:
        """Size a replication. `smallest` is the least Cohen's d that is worth finding."""
        hypothesis, t, n = self.hypothesis, abs(self.test["t"]), int(self.test["n"])
        row = hypothesis.model_dump(include={"contrast", "roi", "sign"})
        if self.region:  # its voxels were chosen for their values, which no formula undoes
            return row | {"basis": OWN_VOXELS}
        threshold = Distribution(self.test["dof"]).threshold(self.passed_at)
        corrected = unselected_effect(t, n, self.test["dof"], threshold)
        planned, basis = (corrected, CORRECTED) if corrected >= smallest else (smallest, SMALLEST)
        needed = {f"n_{p}": roi.sample_size(planned, hypothesis.level, p / 100) for p in (80, 90)}
        return row | {"effect_size": t / n**0.5, **needed, "sized_for": planned, "basis": basis}


def findings(study: SavedStudy, plan: Plan, tests: dict[str, GroupTest]) -> list[Finding]:
    """Collect supported hypotheses, significant ROI means, and the clusters of these tests."""
    found: dict[tuple[str, str, str | None], Finding] = {}
    for finding in [*_supported(study, plan), *_regions(study), *_clusters(study, tests)]:
        hypothesis = finding.hypothesis
        if hypothesis.group is None or hypothesis.group in tests:
            found.setdefault((hypothesis.contrast, hypothesis.roi, hypothesis.group), finding)
    return list(found.values())


def _rows(path: Path) -> list[dict[str, Any]]:
    return read_table(path, ["roi"]).to_dict("records") if path.exists() else []


def _sign(value: float) -> str:
    return "positive" if value > 0 else "negative"


def _supported(study: SavedStudy, plan: Plan) -> Iterator[Finding]:
    for hypothesis, row in zip(plan.hypothesis, _rows(study.root / "hypotheses.tsv"), strict=False):
        if row["verdict"] == "supported":
            correction = row["p"] / row["p_holm"] if row["p_holm"] > 0 else 1
            yield Finding(hypothesis, row, passed_at=hypothesis.level * min(correction, 1))


def _regions(study: SavedStudy) -> Iterator[Finding]:
    for row in _rows(study.root / "roi_tests.tsv"):
        if row.get("p_holm", row["p"]) < LEVEL:
            keys = {"contrast": row["contrast"], "roi": row["roi"], "sign": _sign(row["mean"])}
            correction = row["p"] / row["p_holm"] if row.get("p_holm", 0) > 0 else 1
            yield Finding(Hypothesis(**keys), row, passed_at=LEVEL / 2 * correction)


def _clusters(study: SavedStudy, tests: dict[str, GroupTest]) -> Iterator[Finding]:
    usable = (t for t in study.tests if t.test in tests and t.statistic == "t" and t.n_significant)
    for number, found in enumerate(usable, start=1):
        test, people = tests[found.test], list(read_table(found.design)["participant_id"])
        design = design_of(test, study.covariates.loc[people])
        (labels, geometry), table = (
            read_volume(found.cluster_labels),
            read_table(found.cluster_table),
        )
        regions = {
            str(int(cluster)): roi.Region(labels == cluster, int((labels == cluster).sum()))
            for cluster in table.loc[table["significant"] == 1, "cluster"]
        }
        means = []
        for contrast in test.paired or [found.contrast]:
            maps = MapFiles.of(study.rows(contrast).loc[people])
            rows = region_means(maps.paths, maps.masks, regions, geometry, threads=1)
            means.append(pd.DataFrame(rows).map(lambda mean_and_count: mean_and_count[0]))
        for cluster, values in (means[0] - means[1] if test.paired else means[0]).items():
            result = asdict(roi.region_test(values, design, "two", 20))
            name = f"{label(found.contrast)[:40]}_test{number}_cluster{cluster}"
            keys = {"contrast": found.contrast, "roi": name, "sign": _sign(result["mean"])}
            chosen_by = {"contrast": found.contrast, "effect": found.effect}
            region = {
                "image": found.cluster_labels,
                "labels": [int(str(cluster))],
                "selected_by": chosen_by | {"sample": study.root / SAMPLE},
            }
            group = None if found.is_plain_mean else found.test
            yield Finding(Hypothesis(**keys, group=group), result, region)
