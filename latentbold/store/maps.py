"""The products of the first level."""

from latentbold.glm.coverage import Coverage
from latentbold.store.products import OutFile, Product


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


class ParticipantMaps(Product):
    """A participant's maps, by variant and by model selection."""

    participant: str
    glms: dict[str, GlmMaps] = {}
    evidence: dict[str, EvidenceMaps] = {}


class MapIndex(Product):
    """The table of everyone's maps, and its effect and variance maps outside any sweep."""

    maps_table: OutFile
    contrast_maps: list[OutFile]
    variance_maps: list[OutFile]
