"""The plan: one file that states a whole analysis."""

import os
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PrivateAttr, model_validator

from latentbold.behavior.settings import BehaviorChecks, FitSection, ParameterTest, Summary
from latentbold.core.errors import InputError, listing, unknown
from latentbold.core.files import label, require_distinct_labels
from latentbold.core.settings import File, Kind, Many, Name, Reference, Section
from latentbold.group.settings import Conjunction, GroupTest, SelectionSection, split_study
from latentbold.plan.data import Data
from latentbold.plan.first_level import FirstLevel, Glm, Variant
from latentbold.regressors.settings import Exclusions
from latentbold.roi.settings import Hypothesis, Roi, RoiTests
from latentbold.tables.settings import Expression
from latentbold.tables.syntax import fold, names_in

BASELINE = "baseline"


class Replication(Section):
    """Analyses across two studies. They wait here until `replicate` writes the second one's plan,
    in which this study is called `first`."""

    conjunction: dict[Name, Conjunction] = {}
    """Conjunctions to run there. Default: one for each contrast with a significant result."""
    group: dict[Name, GroupTest] = {}
    """Group tests to add there, such as pooled ones."""


class Foundation(Section):
    """The keys on which every result rests."""

    format: Literal[1] = 1
    """The version of the plan format."""
    seed: NonNegativeInt = 0
    """The same inputs and seed give the same results, at any `--nprocs`."""
    data: Data = Data()
    """Which files to analyse."""
    exclusions: Exclusions = Exclusions()
    """Rules on motion and missed trials that leave runs or participants out of every GLM."""


class Plan(Foundation):
    """A whole analysis."""

    columns: dict[Name, Expression] = {}
    """Columns derived, run by run, from the events and latents."""
    behavior: dict[Name, FitSection] = {}
    """Named fits of learning models; several are compared."""
    behavior_checks: BehaviorChecks = BehaviorChecks()
    """Cross-validation, recovery and other checks of the fits."""
    parameter_test: dict[Name, ParameterTest] = {}
    """Named tests of a model's parameters: between groups or conditions, on a score, or against a
    value."""
    summary: dict[Name, Summary] = {}
    """Named averages of each participant's behaviour or latents."""
    first_level: FirstLevel = FirstLevel()
    """Settings for every GLM."""
    glm: dict[Name, Glm] = {}
    """Named first-level models."""
    roi: dict[Name, Roi] = {}
    """Named regions of interest."""
    roi_tests: RoiTests = RoiTests()
    """Options for the tests of every contrast in every region."""
    group: dict[Name, GroupTest] = {}
    """Named group tests. With none, a test named `mean` runs with the defaults."""
    hypothesis: Many[Hypothesis] = []
    """Signed predictions, each of which gets a verdict."""
    studies: dict[Name, File] = {}
    """Other result folders, for conjunctions and pooled tests."""
    conjunction: dict[Name, Conjunction] = {}
    """Named minimum-T conjunctions."""
    model_selection: dict[Name, SelectionSection] = {}
    """Named comparisons of GLMs."""
    replication: Replication = Replication()
    """Analyses for the plan that `replicate` drafts."""

    _path: Path | None = PrivateAttr(default=None)

    @property
    def path(self) -> Path | None:
        """The file that the plan was read from."""
        return self._path

    @property
    def contrasts(self) -> list[str]:
        """Every first-level contrast, as `glm.contrast`."""
        return [f"{name}.{key}" for name, glm in self.glm.items() for key in glm.contrasts]

    @property
    def t_contrasts(self) -> list[str]:
        """The contrasts that have an effect map, and so go on to the group."""
        return [
            f"{name}.{key}"
            for name, glm in self.glm.items()
            for key, expression in glm.contrasts.items()
            if isinstance(expression, str)
        ]

    @property
    def group_tests(self) -> dict[str, GroupTest]:
        """The group tests that run."""
        return self.group or {"mean": GroupTest()}

    @property
    def variants(self) -> list[Variant]:
        """Each GLM, followed by its sweep."""
        found = []
        for name, glm in self.glm.items():
            found.append(Variant(name))
            for parameter, values in glm.sweep.items():
                found += [Variant(name, parameter, value) for value in dict.fromkeys(values)]
        return found

    def contrasts_of(self, hypothesis: Hypothesis) -> tuple[str, ...]:
        """The first-level contrast that a hypothesis tests, or the two that it subtracts."""
        test = self.group_tests.get(hypothesis.group or "")
        return test.paired if test and test.paired else (hypothesis.contrast,)

    def controlled(self, glm: str) -> dict[str, list[str]]:
        """A GLM's contrasts on modulators that hypotheses test, with the rivals they name."""
        found: dict[str, list[str]] = {}
        for name in self.glm[glm].contrasts:
            own = [h for h in self.hypothesis if f"{glm}.{name}" in self.contrasts_of(h)]
            if own and self.glm[glm].modulators_in(name):
                found[name] = list(dict.fromkeys(rival for each in own for rival in each.rivals))
        return found

    def baseline(self, selection: str) -> str:
        """Name a selection's GLM without modulators. One of its own may be that already."""
        for name in self.model_selection[selection].glms:
            if label(name).casefold() == BASELINE:
                return (
                    f"{BASELINE} without modulators"
                    if self.glm[name].modulator_regressors()
                    else name
                )
        return BASELINE

    def sections(self) -> Iterator[tuple[str, Section]]:
        """Yield each table of the plan, and its place as messages give it."""
        for key, value in self:
            if isinstance(value, Section):
                yield key, value
            elif isinstance(value, list):
                yield from ((f"{key} {number}", each) for number, each in enumerate(value, 1))
            elif isinstance(value, dict):
                tables = (item for item in value.items() if isinstance(item[1], Section))
                yield from ((f"{key}.{name}", table) for name, table in tables)

    @cached_property
    def columns_named(self) -> set[str]:
        """Every column of the events that the plan names, spelt for comparison."""
        named = [name for _, section in self.sections() for name in section.named(Kind.COLUMN)]
        named += [name for expression in self.columns.values() for name in names_in(expression)]
        return set(map(fold, named))

    def check_references(self, contrasts: list[str] | None) -> None:
        """Refuse a name that stands for nothing. `contrasts` have maps; None if not yet known."""
        known: dict[Kind, Collection[str] | None] = {
            Kind.FIT: self.behavior,
            Kind.GLM: self.glm,
            Kind.ROI: self.roi,
            Kind.MASK: [*self.roi, *self.conjunction],
            Kind.TEST: self.group_tests,
            Kind.STUDY: self.studies,
        }
        for place, section in self.sections():
            for reference in section.references():
                where = f"{place}.{reference.key}" if reference.key else place
                names = known.get(reference.kind)
                if names is not None and reference.name not in names:
                    raise unknown(reference.kind, reference.name, names, where)
                if reference.kind == Kind.CONTRAST and contrasts is not None:
                    self._check_contrast(
                        reference, contrasts, where, isinstance(section, Conjunction)
                    )

    def _check_contrast(
        self, reference: Reference, contrasts: list[str], where: str, across_studies: bool
    ) -> None:
        name = reference.name
        if across_studies and split_study(name, self.studies)[0]:
            return  # the other study's folder says what it has
        if across_studies and ":" in name and name not in contrasts:
            raise unknown(Kind.STUDY, name.partition(":")[0], self.studies, where)
        if reference.test:
            contrasts = list(self.group_tests[reference.test].tested(contrasts))
            where += f" (group.{reference.test})"
        if name not in contrasts:
            raise unknown(Kind.CONTRAST, name, contrasts, where)

    @property
    def files(self) -> list[Path]:
        """Every file and folder that the plan names."""
        found: list[Path] = []
        self.model_dump(context={"spell_path": found.append})
        return list(dict.fromkeys(found))

    def resolved(self, folder: Path) -> dict[str, Any]:
        """Return every key, defaults included, with paths relative to a folder."""
        context = {"spell_path": lambda path: os.path.relpath(path, folder)}
        return self.model_dump(mode="json", context=context)

    @model_validator(mode="before")
    @classmethod
    def _inherit_first_level(cls, keys: Any) -> Any:
        shared, glms = (keys.get(key) for key in ("first_level", "glm"))
        if not isinstance(shared, dict) or not isinstance(glms, dict):
            return keys
        shared = {key: value for key, value in shared.items() if key in FirstLevel.model_fields}
        merged = {key: shared | glm if isinstance(glm, dict) else glm for key, glm in glms.items()}
        return keys | {"glm": merged}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for section in ("behavior", "glm", "roi", "group", "conjunction", "model_selection"):
            require_distinct_labels(getattr(self, section), section)
        for name, glm in self.glm.items():
            require_distinct_labels(glm.contrasts, f"glm.{name}.contrasts")
        if len(set(self.contrasts)) < len(self.contrasts):
            raise InputError("two contrasts share one `glm.contrast` name. Drop the dots in them.")
        if "this" in self.studies:
            raise InputError("studies: 'this' stands for the present study. Choose another name.")
        self._check_conjunctions()
        self.check_references(self.t_contrasts if self.glm else None)
        self._check_selections()
        self._check_rivals()
        return self

    def _check_rivals(self) -> None:
        if not any(hypothesis.rivals for hypothesis in self.hypothesis):
            return
        controlled = {f"{glm}.{name}" for glm in self.glm for name in self.controlled(glm)}
        for number, hypothesis in enumerate(self.hypothesis, start=1):
            if hypothesis.rivals and controlled.isdisjoint(self.contrasts_of(hypothesis)):
                raise InputError(
                    f"hypothesis {number}.rivals: a rival is added beside a modulator of one of "
                    f"the plan's GLMs, and {hypothesis.contrast} has none. Remove the key."
                )

    def _check_conjunctions(self) -> None:
        tests = self.group_tests
        for test in tests.values():
            if test.mask in self.roi and test.mask in self.conjunction:
                raise InputError(f"'{test.mask}' is both an ROI and a conjunction. Rename one.")
        usable = [name for name, test in tests.items() if test.mask not in self.conjunction]
        for name, conjunction in self.conjunction.items():
            for study, _, used in conjunction.terms(self.studies):
                if study is None and used is not None and used not in usable:
                    kind = "group test, not masked by a conjunction,"
                    raise unknown(kind, used, usable, f"conjunction.{name}")

    def _check_selections(self) -> None:
        compared = {glm for selection in self.model_selection.values() for glm in selection.glms}
        for name, glm in self.glm.items():
            if not glm.contrasts and name not in compared:
                raise InputError(
                    f"glm.{name} needs the key 'contrasts', or a model selection to join."
                )
        for name, selection in self.model_selection.items():
            if len(set(selection.glms)) < len(selection.glms):
                raise InputError(f"model_selection.{name}.glms names a GLM twice.")
            for key in ("smoothing_fwhm", "scaling", "noise_model"):
                if len({getattr(self.glm[glm], key) for glm in selection.glms}) > 1:
                    raise InputError(
                        f"model_selection.{name}: {listing(selection.glms)} differ in {key}, so "
                        "they do not see the same data. Give them the same value."
                    )
