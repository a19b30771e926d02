"""The plan's group-level sections."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from latentbold.core import limits
from latentbold.core.corrections import CORRECTIONS
from latentbold.core.errors import unknown
from latentbold.plan.base import Expression, File, Many, Name, Probability, Section, Where

Permutations = Annotated[int, Field(ge=20, le=limits.PERMUTATIONS)]
if TYPE_CHECKING:
    Correction = str
else:
    Correction = Literal[*CORRECTIONS]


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
    radius: Annotated[float, Field(gt=0, le=100)] | None = None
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
    permutations: Permutations = 10000
    """Sign flips or permutations for each region, and for each hypothesis."""


class Atlas(Section):
    """Anatomical labels for peaks."""

    image: File
    """An image of whole numbers, in the space of the data."""
    names: File | None = None
    """A table with the columns `index` and `name`. Default: show the numbers."""


class GroupTest(Section):
    """A voxel-wise test across participants."""

    contrasts: Many[str] | None = None
    """The contrasts to test, one at a time. Default: all."""
    paired: tuple[str, str] | None = None
    """Two contrasts, in place of `contrasts`: test each participant's first minus their second."""
    where: Where = {}
    """Take only these participants, chosen by any of their covariates."""
    studies: Many[str] = []
    """Pool with these `[studies]`. The covariate `study` is added, and is `this` here."""
    covariates: Many[str] = []
    """From participants.tsv or the maps table, fitted parameters (`fit.parameter`), or behavioural
    summaries. Numbers are centred and text is sum-coded, so the intercept is the mean."""
    uncentered: Many[str] = []
    """Covariates at whose zero the mean is tested."""
    categorical: Many[str] = []
    """Covariates whose numbers are only labels."""
    design: dict[Name, Expression] = {}
    """In place of `covariates`: every column of the design, as an expression, used as given."""
    effect: str | Annotated[list[str], Field(min_length=1)] = "intercept"
    """The mean (`intercept`) or a covariate. Two levels are compared as the first minus the second,
    in alphabetical order; more make an F test. With `design`, a weighted sum of its columns, or a
    list of them for an F test."""
    mixed_effects: bool = False
    """Weight participants by their first-level variance plus the variance between them."""
    variance_by: str | None = None
    """A covariate whose levels each have their own variance, as in SPM's two-sample test."""
    tail: Literal["two", "positive", "negative"] = "two"
    """The signs to search. Two tails share one error rate."""
    correction: Correction = "cluster_permutation"
    """The correction for the voxels searched. `none` thresholds at `cluster_p`."""
    level: Probability = 0.05
    """The family-wise error rate, or the false discovery rate."""
    cluster_p: Annotated[float, Field(gt=0, lt=0.5)] = 0.001
    """The cluster-forming p value, shared between the tails of a two-tailed test."""
    min_voxels: PositiveInt = 1
    """Leave out smaller clusters."""
    permutations: Permutations = 10000
    """Permutations, or simulations. A small sample's are enumerated exactly."""
    acf: Literal["mixed", "gaussian"] = "mixed"
    """The noise for `cluster_simulation`. `gaussian` is only for replicating older work."""
    mask: str | None = None
    """An ROI or a conjunction within which to search and correct."""
    atlas: Atlas | None = None
    """Name each peak from this atlas."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        clashes = {
            "`paired` takes the place of `contrasts`": self.paired and self.contrasts,
            "`paired` needs two different contrasts": self.paired and len(set(self.paired)) < 2,
            "`design` takes the place of `covariates`": self.design and self.covariates,
            "a list of effects needs `design`": isinstance(self.effect, list) and not self.design,
            "`mixed_effects` and `variance_by` exclude each other": self.mixed_effects
            and self.variance_by,
            "`mixed_effects` needs the difference as a first-level contrast, not as `paired`": (
                self.mixed_effects and self.paired
            ),
        }
        for message, clash in clashes.items():
            if clash:
                raise ValueError(message)
        for key in ("uncentered", "categorical"):
            for name in set(getattr(self, key)) - set(self.covariates):
                raise unknown("covariate", name, self.covariates, key)
        effects = ["intercept", *self.covariates, *(["study"] if self.studies else [])]
        if not self.design and self.effect not in effects:
            raise unknown("effect", self.effect, effects, "effect (list it in `covariates` too)")
        return self

    def subjects(self, available: list[str]) -> dict[str, tuple[str, ...]]:
        """Name each thing that is tested, with the contrast, or pair of contrasts, behind it."""
        if self.paired:
            return {" - ".join(self.paired): self.paired}
        return {name: (name,) for name in (available if self.contrasts is None else self.contrasts)}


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


class Hypothesis(Section):
    """A signed prediction for one contrast in one region."""

    name: str | None = None
    """A name for tables and the report."""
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
    earlier: Earlier | None = None
    """An earlier study's effect, to show beside this one."""

    @property
    def title(self) -> str:
        """The name, or one made from the prediction."""
        through = f" ({self.group})" if self.group else ""
        return self.name or f"{self.contrast}{through} {self.sign} in {self.roi}"


class Conjunction(Section):
    """The minimum T over several group maps."""

    of: Annotated[list[str], Field(min_length=2)]
    """Contrasts, with `study:` in front for another study's."""
    group: Many[str] = []
    """The `[group.*]` whose t maps to use: one for all, or one for each. Default: plain means."""
    null: Literal["conjunction", "global"] = "conjunction"
    """`conjunction` can show that every effect is present; `global`, only that at least one is."""
    p: Probability = 0.001
    """The one-tailed, uncorrected threshold."""
    min_voxels: PositiveInt = 1
    """Leave out smaller clusters."""
    tail: Literal["positive", "negative"] = "positive"
    """The sign of the effects."""
    overlap: dict[Name, File] = {}
    """Maps, by name, whose voxels above zero are compared with the result."""
    atlas: Atlas | None = None
    """Name each peak from this atlas."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.group) not in (0, 1, len(self.of)):
            raise ValueError("`group` needs one name, or one for each entry of `of`")
        if len(set(zip(self.of, self._tests(), strict=True))) < len(self.of):
            raise ValueError("`of` names the same map twice")
        return self

    def terms(self, studies: Collection[str]) -> list[tuple[str | None, str, str | None]]:
        """List each map's study (None for this one), contrast and group test."""
        split = [(*entry.partition(":")[::2], entry) for entry in self.of]
        return [
            (study, contrast, test) if contrast and study in studies else (None, entry, test)
            for (study, contrast, entry), test in zip(split, self._tests(), strict=True)
        ]

    def _tests(self) -> list[str | None]:
        names: list[str | None] = [*self.group] or [None]
        return names * (len(self.of) // len(names))


class ModelSelection(Section):
    """Which GLM explains each voxel best."""

    glms: Annotated[list[str], Field(min_length=2)]
    """The GLMs to compare."""
    mask: str | None = None
    """An ROI over which to average. Default: the analysis mask."""
