"""The settings of regions, their tests and hypotheses, as a plan states them."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from latentbold.core.settings import (
    File,
    Kind,
    Many,
    Permutations,
    Probability,
    Reference,
    Section,
    refer,
)

Radius = Annotated[float, Field(gt=0, le=100)]


class SelectedBy(Section):
    """The result from which a region was drawn. It cannot be tested again in the same people."""

    contrast: str
    """The contrast that was tested."""
    effect: str = "intercept"
    """The group effect that was tested."""
    sample: File
    """A copy of that study's `sample.tsv`."""


class Roi(Section):
    """A region of interest: spheres, or part of an image."""

    spheres: list[tuple[float, float, float]] = []
    """Centres in MNI mm; the region is the union of the spheres."""
    radius: Radius | None = None
    """The spheres' radius in mm."""
    image: File | None = None
    """A mask, atlas, probability map or saved clusters. It is resampled to the data."""
    labels: Many[int] = []
    """The labels to take from the image. Default: every voxel that is not zero."""
    threshold: PositiveFloat | None = None
    """Take the image's voxels that reach this value."""
    selected_by: SelectedBy | None = None
    """The result that chose this region. Not needed for an image still in its results folder."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.spheres) == (self.image is not None):
            raise ValueError("a region needs either `spheres` and `radius`, or an `image`")
        if bool(self.spheres) != (self.radius is not None):
            raise ValueError("`spheres` and `radius` go together")
        if any(abs(mm) > 1000 for centre in self.spheres for mm in centre):
            raise ValueError("a sphere's centre is over a metre from the origin; give it in mm")
        if sum([bool(self.spheres), bool(self.labels), self.threshold is not None]) > 1:
            raise ValueError("give only one of `spheres`, `labels` and `threshold`")
        return self


class RoiTests(Section):
    """The two-tailed tests of each contrast's mean in each region."""

    contrasts: Many[str] | None = None
    """The contrasts to test. Default: all."""
    holm: bool = False
    """Add p values corrected by Holm's method over each contrast's regions."""
    equivalence: PositiveFloat | None = None
    """Add a test that the mean lies within this distance of zero, in the contrast's units."""
    mixed_effects: bool = True
    """Weight participants by their first-level variance, where there is one, and take standard
    errors that hold if they are not equally noisy. It serves the hypotheses too."""
    pool_variances: bool = False
    """Give all participants one variance in a hypothesis on groups, whatever its `variance_by`."""
    permutations: Permutations = 10000
    """Sign flips or permutations for each region, and for each hypothesis."""

    def references(self) -> Iterator[Reference]:
        yield from refer(Kind.CONTRAST, self.contrasts or [], "contrasts")


class Earlier(Section):
    """An effect that an earlier study found."""

    mean: float
    """Its estimate."""
    low: float
    """The lower end of its 95% interval."""
    high: float
    """The upper end."""
    n: PositiveInt
    """Its sample size."""


class Prediction(Section):
    """The keys of a hypothesis that decide its verdict."""

    contrast: str
    """As `glm.contrast`. For a paired `group`, `first - second`."""
    roi: str
    """The region."""
    sign: Literal["positive", "negative"]
    """The predicted direction."""
    level: Probability = 0.05
    """The one-tailed significance level."""
    test: Literal["t", "permutation"] = "t"
    """Which p value decides."""
    group: str | None = None
    """A `[group.*]` whose participants, design and effect are used in place of the mean."""
    family: str | None = None
    """Hypotheses with the same family are corrected together by Holm's method."""
    equivalence: PositiveFloat | None = None
    """Also test that the effect lies within this distance of zero, in the contrast's units."""

    def references(self) -> Iterator[Reference]:
        yield Reference(Kind.ROI, self.roi)
        yield from refer(Kind.TEST, [self.group])
        yield Reference(Kind.CONTRAST, self.contrast, test=self.group)


class Hypothesis(Prediction):
    """A signed prediction for one contrast in one region."""

    name: str | None = None
    """A name for tables and the report."""
    rivals: Many[str] = []
    """Columns to control for, besides the model's inputs and the response time."""
    earlier: Earlier | None = None
    """An earlier study's effect, to show beside this one."""

    def references(self) -> Iterator[Reference]:
        yield from super().references()
        yield from refer(Kind.COLUMN, self.rivals)

    @property
    def title(self) -> str:
        """The name, or one made from the prediction."""
        through = f" ({self.group})" if self.group else ""
        return self.name or f"{self.contrast}{through} {self.sign} in {self.roi}"
