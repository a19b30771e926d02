"""The plan: one file that states a whole analysis."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PrivateAttr, model_validator

from latentbold.core.errors import InputError, unknown
from latentbold.core.files import label
from latentbold.plan.base import Expression, File, Many, Name, Section, words
from latentbold.plan.behavior import BehaviorChecks, Fit, Summary, check_behavior
from latentbold.plan.data import Data
from latentbold.plan.first_level import Exclusions, FirstLevel, Glm, check_first_level
from latentbold.plan.group import Conjunction, GroupTest, Hypothesis, ModelSelection, Roi, RoiTests
from latentbold.plan.group_names import check_group_names


class Replication(Section):
    """Analyses across two studies. They wait here until `replicate` writes the second one's plan,
    in which this study is called `first`."""

    conjunction: dict[Name, Conjunction] = {}
    """Conjunctions to run there. Default: one for each contrast with a significant result."""
    group: dict[Name, GroupTest] = {}
    """Group tests to add there, such as pooled ones."""


class Plan(Section):
    """A whole analysis."""

    format: Literal[1] = 1
    """The version of the plan format."""
    seed: NonNegativeInt = 0
    """The same inputs and seed give the same results, at any `--nprocs`."""
    data: Data = Data()
    """Which files to analyse."""
    columns: dict[Name, Expression] = {}
    """Columns derived, run by run, from the events and latents."""
    behavior: dict[Name, Fit] = {}
    """Named fits of learning models; several are compared."""
    behavior_checks: BehaviorChecks = BehaviorChecks()
    """Cross-validation, recovery and other checks of the fits."""
    summary: dict[Name, Summary] = {}
    """Named averages of each participant's behaviour or latents."""
    first_level: FirstLevel = FirstLevel()
    """Settings for every GLM."""
    exclusions: Exclusions = Exclusions()
    """Rules on motion and missed trials that leave runs or participants out of every GLM."""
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
    model_selection: dict[Name, ModelSelection] = {}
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

    @cached_property
    def words(self) -> set[str]:
        """Every name that the sections on events could mean as a column, in lower case."""
        return words(self.model_dump(include={"columns", "behavior", "summary", "glm"}))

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
        check_behavior(self.behavior, self.behavior_checks)
        for section in ("behavior", "glm", "roi", "group", "conjunction", "model_selection"):
            _distinct_labels(getattr(self, section), section)
        for name, glm in self.glm.items():
            _distinct_labels(glm.contrasts, f"glm.{name}.contrasts")
            for fit in glm.behavior:
                if fit not in self.behavior:
                    raise unknown("fit", fit, self.behavior, f"glm.{name}.behavior")
        compared = {name: chosen.glms for name, chosen in self.model_selection.items()}
        check_first_level(self.glm, compared, self.exclusions, list(self.behavior))
        if len(set(self.contrasts)) < len(self.contrasts):
            raise InputError("two contrasts share one `glm.contrast` name. Drop the dots in them.")
        check_group_names(self)
        return self


def _distinct_labels(names: Iterable[str], where: str) -> None:
    """Refuse names that would share a file, even on a disk that ignores case."""
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(label(name).casefold(), name)
        if other != name:
            raise InputError(
                f"{where}: '{other}' and '{name}' would both be '{label(name)}' in file names, "
                "which keep only letters and digits. Rename one."
            )
