"""Each participant's value in each region, and the tests of their means."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.core.errors import Note, listing
from latentbold.geometry.base import Geometry, require_one_geometry
from latentbold.geometry.maps import load_map
from latentbold.roi.evidence import precision_of
from latentbold.roi.regions import Region
from latentbold.roi.settings import RoiTests
from latentbold.roi.statistics import RegionTest, region_test
from latentbold.stats.multiplicity import holm

MAIN_STATISTICS = ["n", "mean", "t", "p", "p_permutation"]
SWEEP_STATISTICS = ["n", "mean", "ci_low", "ci_high", "t", "p"]


def region_means(
    paths: Sequence[Path],
    masks: Sequence[Path | None],
    regions: Mapping[str, Region],
    geometry: Geometry,
    threads: int,
) -> list[dict[str, tuple[float, int]]]:
    """Read each map once, and give its mean and its number of voxels with data in each region."""

    def read(path: Path, mask: Path | None) -> dict[str, tuple[float, int]]:
        values, own = load_map(path, mask)
        require_one_geometry({"this study": geometry, str(path): own})
        return {name: region.mean(values) for name, region in regions.items()}

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(read, paths, masks))


def mean_tests(
    values: pd.DataFrame, options: RoiTests, circular: Collection[tuple[str, str]], seed: int
) -> pd.DataFrame:
    """Test each contrast in each region, two-tailed, but for the `circular` pairs of them."""
    if options.contrasts is not None:
        values = values[values["contrast"].isin(options.contrasts)]
    found = []
    for (contrast, name), rows in values.groupby(["contrast", "roi"], sort=False):
        if (contrast, name) in circular:
            test = RegionTest(int(rows["value"].count()), reason="circular: it selected the region")
        else:
            bound, precision = options.equivalence, precision_of([rows], options)
            test = region_test(
                rows["value"], None, "two", options.permutations, bound, seed, precision
            )
        keys = {"contrast": contrast, "roi": name, "coverage": rows["coverage"].mean()}
        found.append(keys | asdict(test))
    columns = ["contrast", "roi", *MAIN_STATISTICS, "dof", "sd", "ci_low", "ci_high", "effect_size"]
    tests = pd.DataFrame(found, columns=[*columns, "p_equivalence", "coverage", "reason"])
    if options.holm:
        tests.insert(len(columns) + 1, "p_holm", tests.groupby("contrast")["p"].transform(holm))
    return tests if options.equivalence else tests.drop(columns="p_equivalence")


def sweep_tests(values: pd.DataFrame, options: RoiTests) -> pd.DataFrame:
    """Test each contrast in each region at each `parameter` and `parameter_value`."""
    keys = ["contrast", "roi", "parameter", "parameter_value"]
    rows: list[dict[str, Any]] = []
    for key, part in values.groupby(keys, sort=False):
        test = region_test(part["value"], permutations=20, precision=precision_of([part], options))
        rows.append(dict(zip(keys, key, strict=True)) | asdict(test))
    return pd.DataFrame(rows)[[*keys, *SWEEP_STATISTICS]]


def coverage_notes(values: pd.DataFrame) -> Iterator[Note]:
    """Warn of each region in which someone has little or no data."""
    for name, rows in values.groupby("roi", sort=False):
        lacking = rows.loc[rows["n_voxels"] == 0, "participant_id"].unique()
        least = rows.iloc[int(rows["coverage"].argmin())]
        if len(lacking):
            who = listing(lacking) if rows["n_voxels"].any() else "anyone"
            yield Note(f"The ROI {name} has no voxel with data for {who}.", warn=True)
        elif least["coverage"] < 0.5:
            share, who = least["coverage"], least["participant_id"]
            yield Note(f"Only {share:.0%} of the ROI {name} has data for {who}.", warn=True)
