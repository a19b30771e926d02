"""What a finished study found, as hypotheses for the next."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold import roi
from latentbold.core.files import label
from latentbold.geometry.maps import read_volume
from latentbold.group.settings import GroupTest
from latentbold.plan import Plan
from latentbold.roi.settings import Hypothesis
from latentbold.stages.group import maps
from latentbold.stages.group.covariates import build_design
from latentbold.stages.group.study import SAMPLE, Study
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


def findings(study: Study, plan: Plan, tests: dict[str, GroupTest]) -> list[Finding]:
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


def _supported(study: Study, plan: Plan) -> Iterator[Finding]:
    for hypothesis, row in zip(plan.hypothesis, _rows(study.root / "hypotheses.tsv"), strict=False):
        if row["verdict"] == "supported":
            yield Finding(hypothesis, row)


def _regions(study: Study) -> Iterator[Finding]:
    for row in _rows(study.root / "roi_tests.tsv"):
        if row.get("p_holm", row["p"]) < LEVEL:
            keys = {"contrast": row["contrast"], "roi": row["roi"], "sign": _sign(row["mean"])}
            yield Finding(Hypothesis(**keys), row)


def _clusters(study: Study, tests: dict[str, GroupTest]) -> Iterator[Finding]:
    index = study.tests
    usable = index["test"].isin(tests) & (index["statistic"] == "t") & (index["n_significant"] > 0)
    for number, row in enumerate(index[usable].to_dict("records"), start=1):
        test = tests[row["test"]]
        people = read_table(study.root / row["design"])["participant_id"]
        design = build_design(test, study.covariates.loc[people])
        plain = row["sample"] == "plain" and pd.isna(row["covariates"])
        labels = read_volume(study.root / row["cluster_labels"])[0]
        table = read_table(study.root / row["cluster_table"])
        regions = {
            int(cluster): roi.Region(labels == cluster, int((labels == cluster).sum()))
            for cluster in table.loc[table["significant"] == 1, "cluster"]
        }
        first, *second = (
            _means(study.rows(contrast).loc[people], regions)
            for contrast in test.paired or [row["contrast"]]
        )
        for cluster, values in (first - second[0] if second else first).items():
            result = asdict(roi.region_test(values, design, "two", 20))
            name = f"{label(row['contrast'])[:40]}_test{number}_cluster{cluster}"
            keys = {"contrast": row["contrast"], "roi": name, "sign": _sign(result["mean"])}
            chosen_by = {"contrast": row["contrast"], "effect": row["effect"]}
            region = {
                "image": study.root / row["cluster_labels"],
                "labels": [cluster],
                "selected_by": chosen_by | {"sample": study.root / SAMPLE},
            }
            yield Finding(Hypothesis(**keys, group=None if plain else row["test"]), result, region)


def _means(rows: pd.DataFrame, regions: dict[int, roi.Region]) -> pd.DataFrame:
    volumes = map(roi.load_map, map(Path, rows["path"]), maps.files(rows, "mask"))
    means = [[region.mean(volume)[0] for region in regions.values()] for volume, _ in volumes]
    return pd.DataFrame(means, index=rows.index, columns=list(regions))
