"""The settings of voxel-wise tests, conjunctions and model selection, as a plan states them."""

import pkgutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from latentbold.core.errors import unknown
from latentbold.core.settings import (
    File,
    Kind,
    Many,
    Name,
    Permutations,
    Probability,
    Reference,
    Section,
    refer,
)
from latentbold.tables.settings import Expression, Where
from latentbold.tables.syntax import names_in

# Each module in that folder is a correction. None is imported here, so that a plan loads quickly.
_FOLDER = str(Path(__file__).with_name("corrections"))
CORRECTIONS = sorted(module.name for module in pkgutil.iter_modules([_FOLDER]))
if TYPE_CHECKING:
    Correction = str
else:
    Correction = Literal[*CORRECTIONS]

MIN_COVERAGE = 0.8
Coverage = Annotated[float, Field(gt=0, le=1)]


class Atlas(Section):
    """Anatomical labels for peaks."""

    image: File
    """An image of whole numbers, in the space of the data."""
    names: File | None = None
    """A table with the columns `index` and `name`. Default: show the numbers."""


class Thresholding(Section):
    """How a map of statistics is searched, and corrected for the search."""

    correction: Correction = "cluster_permutation"
    """The correction for the voxels searched. `none` thresholds at `cluster_p`."""
    tail: Literal["two", "positive", "negative"] = "two"
    """The signs to search. Two tails share one error rate."""
    cluster_p: Annotated[float, Field(gt=0, lt=0.5)] = 0.001
    """The cluster-forming p value, shared between the tails of a two-tailed test."""
    level: Probability = 0.05
    """The family-wise error rate, or the false discovery rate."""
    min_voxels: PositiveInt = 1
    """Leave out smaller clusters."""
    permutations: Permutations = 10000
    """Permutations, or simulations. A small sample's are enumerated exactly."""
    acf: Literal["mixed", "gaussian"] = "mixed"
    """The noise for `cluster_simulation`. `gaussian` is only for replicating older work."""


class GroupEffect(Section):
    """Whose maps a group test takes, its design, and the effect that it tests."""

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
    variance_by: str | None = None
    """A covariate whose levels each have their own variance, or "none". Default: the factor that
    is tested."""

    @property
    def effects(self) -> list[str]:
        """`effect`, always as a list."""
        return [self.effect] if isinstance(self.effect, str) else self.effect

    @property
    def is_of_mean(self) -> bool:
        """Whether the effect is simply the participants' mean."""
        return self.effect == "intercept" and not self.design and not self.uncentered

    def references(self) -> Iterator[Reference]:
        yield from refer(Kind.CONTRAST, self.paired or (), "paired")
        yield from refer(Kind.STUDY, self.studies, "studies")
        yield from refer(Kind.COVARIATE, [*self.where, *self.covariates])
        if self.variance_by != "none":
            yield from refer(Kind.COVARIATE, [self.variance_by])
        for expression in self.design.values():
            yield from refer(Kind.COVARIATE, names_in(expression))


class GroupTest(Thresholding, GroupEffect):
    """A voxel-wise test across participants."""

    contrasts: Many[str] | None = None
    """The contrasts to test, one at a time. Default: all."""
    mixed_effects: bool | None = None
    """Weight participants by their first-level variance plus the variance between them. Default:
    wherever there are variance maps. `false` treats participants as equally noisy."""
    min_coverage: Coverage = MIN_COVERAGE
    """The share of the participants that a voxel needs. It is tested on those who have it."""
    mask: str | None = None
    """An ROI or a conjunction within which to search and correct."""
    atlas: Atlas | None = None
    """Name each peak from this atlas."""

    def references(self) -> Iterator[Reference]:
        yield from super().references()
        yield from refer(Kind.CONTRAST, self.contrasts or (), "contrasts")
        yield from refer(Kind.MASK, [self.mask], "mask")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        clashes = {
            "`paired` takes the place of `contrasts`": self.paired and self.contrasts,
            "`paired` needs two different contrasts": self.paired and len(set(self.paired)) < 2,
            "`design` takes the place of `covariates`": self.design and self.covariates,
            "a list of effects needs `design`": isinstance(self.effect, list) and not self.design,
        }
        for message, clash in clashes.items():
            if clash:
                raise ValueError(message)
        for key in ("uncentered", "categorical"):
            if strays := set(getattr(self, key)) - set(self.covariates):
                raise unknown("covariate", min(strays), self.covariates, key)
        effects = ["intercept", *self.covariates, *(["study"] if self.studies else [])]
        if not self.design and self.effect not in effects:
            raise unknown("effect", self.effect, effects, "effect (list it in `covariates` too)")
        return self

    def tested(self, available: list[str]) -> dict[str, tuple[str, ...]]:
        """Name each contrast or difference that is tested, with the contrasts behind it."""
        if self.paired:
            return {" - ".join(self.paired): self.paired}
        return {name: (name,) for name in (available if self.contrasts is None else self.contrasts)}


class Conjunction(Section):
    """The minimum T over several group maps."""

    of: Annotated[list[str], Field(min_length=2)]
    """Contrasts, with `study:` in front for another study's."""
    group: Many[str] = []
    """The `[group.*]` whose t maps to use: one for all, or one for each. Default: plain means."""
    mixed_effects: bool = True
    """For a mean that no group test has made: `false` takes it by least squares, at the voxels
    that everyone has."""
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

    def references(self) -> Iterator[Reference]:
        for entry, test in zip(self.of, self._tests(), strict=True):
            yield Reference(Kind.CONTRAST, entry, test=test)

    def terms(self, studies: Collection[str]) -> list[tuple[str | None, str, str | None]]:
        """List each map's study (None for this one), contrast and group test."""
        return [(*split_study(ref.name, studies), ref.test) for ref in self.references()]

    def _tests(self) -> list[str | None]:
        names: list[str | None] = [*self.group] or [None]
        return names * (len(self.of) // len(names))


class SelectionSection(Section):
    """Which GLM explains each voxel and region best. A baseline without modulators joins them."""

    glms: Annotated[list[str], Field(min_length=2)]
    """The GLMs to compare."""
    mask: str | None = None
    """An ROI to list first, and over which to average the voxels' exceedance probabilities."""

    def references(self) -> Iterator[Reference]:
        yield from refer(Kind.GLM, self.glms, "glms")
        yield from refer(Kind.ROI, [self.mask], "mask")


def split_study(entry: str, studies: Collection[str]) -> tuple[str | None, str]:
    """Split `study:contrast`. The study is None where the contrast is this study's own."""
    study, _, contrast = entry.partition(":")
    return (study, contrast) if contrast and study in studies else (None, entry)
