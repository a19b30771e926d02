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
from latentbold.plan.behavior import Fit
from latentbold.plan.data import Data
from latentbold.plan.first_level import FirstLevel, Glm
from latentbold.plan.group import Conjunction, GroupTest, Hypothesis, ModelSelection, Roi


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
    first_level: FirstLevel = FirstLevel()
    """Settings for every GLM."""
    glm: dict[Name, Glm] = {}
    """Named first-level models."""
    roi: dict[Name, Roi] = {}
    """Named regions of interest."""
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

    _path: Path | None = PrivateAttr(default=None)

    @property
    def path(self) -> Path | None:
        """The file that the plan was read from."""
        return self._path

    @property
    def contrasts(self) -> list[str]:
        """Every first-level contrast, as `glm.contrast`."""
        return [f"{name}.{key}" for name, glm in self.glm.items() for key in glm.contrasts]

    @cached_property
    def words(self) -> set[str]:
        """Every name that the sections on events could mean as a column, in lower case."""
        return words(self.model_dump(include={"columns", "behavior", "glm"}))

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
            _distinct_labels(getattr(self, section), section)
        for name, glm in self.glm.items():
            _distinct_labels(glm.contrasts, f"glm.{name}.contrasts")
            for fit in glm.behavior:
                if fit not in self.behavior:
                    raise unknown("fit", fit, self.behavior, f"glm.{name}.behavior")
        if len(set(self.contrasts)) < len(self.contrasts):
            raise InputError("two contrasts share one `glm.contrast` name. Drop the dots in them.")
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
