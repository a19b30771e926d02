"""The plan's group-level sections."""

from typing import Literal

from latentbold.plan.base import File, Many, Probability, Section


class Roi(Section):
    """A region of interest."""

    spheres: list[tuple[float, float, float]] = []
    """Centres in MNI mm."""
    radius: float | None = None
    """The spheres' radius in mm."""
    image: File | None = None
    """A mask or atlas."""
    labels: Many[int] = []
    """The atlas labels to take."""


class GroupTest(Section):
    """A test across participants."""

    contrasts: Many[str] | None = None
    """Default: all."""


class Hypothesis(Section):
    """A signed prediction for one contrast in one region."""

    name: str | None = None
    """A name for tables and the report."""
    contrast: str
    """As `glm.contrast`."""
    roi: str
    """The region."""
    sign: Literal["positive", "negative"]
    """The predicted direction."""
    level: Probability = 0.05
    """The one-tailed significance level."""
    test: Literal["t", "permutation"] = "t"
    """Which p value decides."""
    group: str | None = None
    """A `[group.*]` whose effect is tested in place of the mean."""


class Conjunction(Section):
    """The minimum T over several maps."""

    of: list[str]
    """Contrasts, with `study:` in front for another study's."""


class ModelSelection(Section):
    """Which GLM explains each voxel best."""

    glms: list[str]
    """The GLMs to compare."""
    mask: str | None = None
    """An ROI. Default: the analysis mask."""
