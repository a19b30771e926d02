"""The products of the first level."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentbold.glm.coverage import Coverage
from latentbold.store.products import OutFile, Product

if TYPE_CHECKING:
    from latentbold.glm.regional import RunMeans


class ImageHashes(Product):
    """A participant's images have been hashed, and their record remembers the hashes."""

    KIND = "images"


class ContrastMap(Product):
    """One participant's maps of a contrast, by statistic."""

    maps: dict[str, OutFile]
    mask: OutFile
    dof: int


class GlmMaps(Product):
    """One participant's contrasts in one variant of a GLM."""

    KIND = "maps"
    contrasts: dict[str, ContrastMap]
    coverage: Coverage


class EvidenceMaps(Product):
    """One participant's log evidence for each GLM of a model selection."""

    KIND = "evidence"
    maps: dict[str, OutFile]
    mask: OutFile


class RegionSeries(Product):
    """One participant's regional means as one GLM sees them: all runs end to end, by regions.

    `runs` has each run's length, pass band and blank volumes.
    """

    KIND = "series"
    file: OutFile
    regions: list[str]
    runs: list[tuple[int, int, list[int]]]

    def read(self) -> "list[RunMeans]":
        """Read each run's series."""
        from latentbold.glm.regional import RunMeans

        parts = np.split(np.load(self.file), np.cumsum([run[0] for run in self.runs])[:-1])
        return [
            RunMeans(pd.DataFrame(part, columns=self.regions), band, blank)
            for part, (_, band, blank) in zip(parts, self.runs, strict=True)
        ]


class RegionRows(Product):
    """Rows of results that were fitted to one participant's regional means."""

    KIND = "regional"
    rows: list[dict[str, Any]]


class ParticipantRegions(Product):
    """A participant's results from their regional means.

    Attributes
    ----------
    estimates, controls, evidence
        Rows with `contrast roi variance` and any sweep; with `contrast roi control automatic state
        value variance`; and with `selection glm region cvlme`.
    """

    participant: str
    estimates: list[dict[str, Any]] = []
    controls: list[dict[str, Any]] = []
    evidence: list[dict[str, Any]] = []


class ParticipantMaps(Product):
    """A participant's maps, by variant and by model selection, and their series by GLM."""

    participant: str
    glms: dict[str, GlmMaps] = {}
    evidence: dict[str, EvidenceMaps] = {}
    series: dict[str, RegionSeries] = {}


class MapIndex(Product):
    """The table of everyone's maps, and its effect and variance maps outside any sweep."""

    maps_table: OutFile
    contrast_maps: list[OutFile]
    variance_maps: list[OutFile]
