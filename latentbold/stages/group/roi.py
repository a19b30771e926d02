"""Each participant's value in each region, and the tests of their means."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from latentbold.core.errors import blame, listing
from latentbold.geometry.base import require_one_geometry
from latentbold.geometry.maps import load_map, read_volume
from latentbold.stages.group import maps, rules
from latentbold.stages.group.roi_masks import saved_region
from latentbold.stages.group.study import Study, Sweep, ThisStudy

STATISTICS = [
    "n",
    "mean",
    "t",
    "p",
    "p_permutation",
    "dof",
    "sd",
    "ci_low",
    "ci_high",
    "effect_size",
]
_COLUMNS = ["participant_id", "contrast", "roi", "value", "n_voxels", "coverage"]


class RegionValues:
    """Reads each map once for all the plan's regions, and remembers what it found."""

    def __init__(self, this: ThisStudy, threads: int) -> None:
        self.this, self.threads = this, threads
        self.regions = {name: saved_region(this, name) for name in this.plan.roi}
        self._found: dict[str, pd.DataFrame] = {}

    def of(self, study: Study, contrast: str, sweep: Sweep | None = None) -> pd.DataFrame:
        """One row for each participant and region. Without a covered voxel the value is NaN."""
        sweep = sweep if sweep in study.sweeps(contrast) else None
        key = f"region values {study.name!r} {contrast!r} {sweep}"
        if key not in self._found:
            rows = study.rows(contrast, sweep)
            images = [
                *zip(rows.index, map(Path, rows["path"]), maps.files(rows, "mask"), strict=True)
            ]
            with self.this.results.step(key, images=images, regions=self.regions) as step:
                if not step.current:
                    with blame(contrast):
                        step.facts["rows"] = self._extract(contrast, images)
            self._found[key] = pd.DataFrame(step.facts["rows"], columns=_COLUMNS)
        return self._found[key]

    def _extract(self, contrast: str, images: list[tuple[str, Path, Path | None]]) -> list[list]:
        from latentbold.roi import Region

        regions = {n: Region(read_volume(r.path)[0] > 0, r.size) for n, r in self.regions.items()}
        expected = self.this.grid

        def read(who: str, path: Path, mask: Path | None) -> list[list]:
            volume, grid = load_map(path, mask)
            require_one_geometry({"this study": expected, str(path): grid})
            means = [
                (name, *cast(Any, region).mean(volume), region.size)
                for name, region in regions.items()
            ]
            return [
                [who, contrast, name, mean, n, n / max(size, 1)] for name, mean, n, size in means
            ]

        with ThreadPoolExecutor(self.threads) as pool:
            return [row for rows in pool.map(lambda entry: read(*entry), images) for row in rows]


def write_tables(values: RegionValues) -> None:
    """Bring roi_values.tsv and roi_tests.tsv up to date."""
    this = values.this
    options = this.plan.roi_tests
    contrasts = this.contrasts if options.contrasts is None else options.contrasts
    if not this.contrasts:
        return
    table = pd.concat([values.of(this, contrast) for contrast in this.contrasts])
    selections = {name: rules.selection_of(this, name) for name in this.plan.roi}
    circular = [
        (contrast, name)
        for contrast in contrasts
        for name, selection in selections.items()
        if rules.circular_mean(this, selection, contrast)
    ]
    with this.results.step(
        "region tests", table=table, options=options, circular=circular, seed=this.plan.seed
    ) as step:
        if step.current:
            return
        step.table("roi_values.tsv", table)
        step.table(
            "roi_tests.tsv", _tests(this, table[table["contrast"].isin(contrasts)], circular)
        )
        for contrast, name in circular:
            step.note(f"{contrast} is not tested in {name}: it selected that region in these data.")
        for name, rows in table.groupby("roi", sort=False):
            lacking = rows.loc[rows["n_voxels"] == 0, "participant_id"].unique()
            if len(lacking):
                who = "anyone" if not rows["n_voxels"].any() else listing(lacking)
                step.note(f"The ROI {name} has no voxel with data for {who}.", warn=True)
            elif rows["coverage"].min() < 0.5:
                least = rows.iloc[int(rows["coverage"].argmin())]
                step.note(
                    f"Only {least['coverage']:.0%} of the ROI {name} has data for "
                    f"{least['participant_id']}.",
                    True,
                )


def _tests(this: ThisStudy, table: pd.DataFrame, circular: list[tuple[str, str]]) -> pd.DataFrame:
    from latentbold import roi

    options, found = this.plan.roi_tests, []
    for (contrast, name), rows in table.groupby(["contrast", "roi"], sort=False):
        test = roi.RegionTest(int(rows["value"].count()), reason="circular: it selected the region")
        if (contrast, name) not in circular:
            test = roi.region_test(
                rows["value"],
                None,
                "two",
                options.permutations,
                options.equivalence,
                this.plan.seed,
            )
        found.append(
            {"contrast": contrast, "roi": name, "coverage": rows["coverage"].mean()} | asdict(test)
        )
    columns = ["contrast", "roi", *STATISTICS, "p_equivalence", "coverage", "reason"]
    tests = pd.DataFrame(found, columns=columns)
    if options.holm:
        tests.insert(len(columns) - 2, "p_holm", tests.groupby("contrast")["p"].transform(roi.holm))
    return tests if options.equivalence else tests.drop(columns="p_equivalence")


def by_participant(table: pd.DataFrame, name: str, column: str = "value") -> pd.Series:
    """One region's values, indexed by participant."""
    return table[table["roi"] == name].set_index("participant_id")[column].astype(np.float64)
