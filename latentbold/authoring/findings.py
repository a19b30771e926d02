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
from latentbold.group.settings import GroupTest
from latentbold.group.study import MapFiles
from latentbold.plan import Plan
from latentbold.roi.settings import Hypothesis
from latentbold.roi.tables import region_means
from latentbold.store.names import SAMPLE
from latentbold.store.studies import SavedStudy
from latentbold.tables.files import read_table

LEVEL = 0.05


@dataclass
class Finding:
    """A significant effect: the hypothesis that it suggests, and the region if it is a cluster."""

    hypothesis: Hypothesis
    test: dict[str, Any]
    region: dict[str, Any] = field(default_factory=dict)

    @property
    def keys(self) -> dict[str, Any]:
        """The hypothesis, with this study's effect beside it."""
        test = self.test
        earlier = {"mean": test["mean"], "low": test["ci_low"], "high": test["ci_high"]}
        rounded = {key: float(f"{value:.4g}") for key, value in earlier.items()}
        own = self.hypothesis.model_dump(exclude_defaults=True)
        return own | {"earlier": rounded | {"n": int(test["n"])}}

    @property
    def power(self) -> dict[str, Any]:
        """The participants needed to find the effect again, were it as large as it looked."""
        hypothesis, size = self.hypothesis, abs(self.test["t"]) / self.test["n"] ** 0.5
        needed = {f"n_{p}": roi.sample_size(size, hypothesis.level, p / 100) for p in (80, 90)}
        named = hypothesis.model_dump(include={"contrast", "roi", "sign"})
        return named | {"effect_size": size, **needed}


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
            yield Finding(hypothesis, row)


def _regions(study: SavedStudy) -> Iterator[Finding]:
    for row in _rows(study.root / "roi_tests.tsv"):
        if row.get("p_holm", row["p"]) < LEVEL:
            keys = {"contrast": row["contrast"], "roi": row["roi"], "sign": _sign(row["mean"])}
            yield Finding(Hypothesis(**keys), row)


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
