"""Each participant's value in each region, from their maps and from their regional means."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from latentbold.core.errors import blame
from latentbold.geometry.maps import read_geometry, read_mask
from latentbold.group.study import THIS, MapFiles, Study, Sweep
from latentbold.roi.evidence import SERIES_VARIANCE, VOXEL_VARIANCE
from latentbold.roi.regions import Region
from latentbold.roi.tables import region_means
from latentbold.store.folder import Store
from latentbold.store.group import RegionMask, TableRows
from latentbold.store.maps import ParticipantRegions
from latentbold.store.records import Work

_KEYS = ["participant_id", "contrast", "roi"]


class RegionValues:
    """Reads each map once for all the plan's regions.

    Attributes
    ----------
    found
        The values read so far, by the name of their key.
    """

    def __init__(
        self,
        store: Store,
        regions: dict[str, RegionMask],
        fitted: list[ParticipantRegions] | None,
        found: dict[str, TableRows],
    ) -> None:
        self.store, self.regions, self.found = store, regions, dict(found)
        self._estimates = regional_table(
            fitted, "estimates", "parameter", "parameter_value", "variance"
        )
        self._split: dict[tuple[object, ...], dict[Any, pd.DataFrame]] = {}
        self._controls = regional_table(
            fitted, "controls", "control", "automatic", "state", "value", "variance"
        )
        self._places = self._controls.groupby(["contrast", "roi"]).indices

    def controls(self, contrasts: Iterable[str], roi: str) -> pd.DataFrame:
        """This study's rows for these contrasts in a region, with each rival added."""
        rows = [row for contrast in contrasts for row in self._places.get((contrast, roi), [])]
        return self._controls.iloc[rows]

    def in_region(
        self, study: Study, contrast: str, roi: str, sweep: Sweep | None, pooled: bool
    ) -> pd.DataFrame:
        """One region's rows of `of`, indexed by participant."""
        key = study.name, contrast, sweep, pooled
        if key not in self._split:
            table = self.of(study, contrast, sweep, pooled).set_index("participant_id")
            self._split[key] = dict(iter(table.groupby("roi")))
        return self._split[key][roi]

    def of(
        self, study: Study, contrast: str, sweep: Sweep | None = None, pooled: bool = False
    ) -> pd.DataFrame:
        """One row for each participant and region. Without a covered voxel the value is NaN.

        Only this study's own first level has regional means. Otherwise, and where it is `pooled`
        with another study, the rows have the mean of any variance maps.
        """
        sweep = sweep if sweep in study.sweeps(contrast) else None
        exact = study.name == THIS and not pooled and len(self._estimates) > 0
        key = TableRows.key(f"region values {study.name!r} {contrast!r} {sweep} {exact}")
        if key.name not in self.found:
            maps = MapFiles.of(study.rows(contrast, sweep), with_variances=not exact)
            self.found[key.name] = self.store.make(key, _read, contrast, maps, self.regions)
        table, rows = pd.DataFrame(self.found[key.name].rows), self._estimates
        if not exact:
            return table
        chosen = rows["parameter"].isna()
        if sweep:
            chosen = (rows["parameter"] == sweep[0]) & (rows["parameter_value"] == sweep[1])
        return table.merge(rows.loc[chosen, [*_KEYS, SERIES_VARIANCE]], how="left", on=_KEYS)


def regional_table(
    fitted: list[ParticipantRegions] | None, part: str, *columns: str
) -> pd.DataFrame:
    """Join one part of everyone's regional results."""
    rows = [
        row | {"participant_id": own.participant}
        for own in fitted or []
        for row in getattr(own, part)
    ]
    return pd.DataFrame(rows, columns=[*_KEYS, *columns])


def _read(work: Work, contrast: str, maps: MapFiles, masks: dict[str, RegionMask]) -> TableRows:
    regions = {name: Region(read_mask(mask.path), mask.size) for name, mask in masks.items()}
    geometry = read_geometry(next(iter(masks.values())).path)
    with blame(contrast):
        means = region_means(maps.paths, maps.masks, regions, geometry, work.threads)
        variances = region_means(maps.variances or [], maps.masks, regions, geometry, work.threads)
    rows = [
        {"participant_id": who, "contrast": contrast, "roi": name, "value": value}
        | {"n_voxels": count, "coverage": count / max(regions[name].size, 1)}
        | ({VOXEL_VARIANCE: variances[index][name][0]} if variances else {})
        for index, who in enumerate(maps.participants)
        for name, (value, count) in means[index].items()
    ]
    return TableRows(rows=rows)
