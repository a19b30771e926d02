"""What every table of settings shares, whether it comes from a plan or from a Python call."""

import os
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
)

from latentbold.core import limits

Item = TypeVar("Item")
Base = TypeVar("Base", bound="Section")


class Kind(StrEnum):
    """The things that a setting can name, as messages call them."""

    COLUMN = "column"
    COVARIATE = "covariate"
    FIT = "fit"
    GLM = "GLM"
    CONTRAST = "t contrast"
    ROI = "ROI"
    MASK = "ROI or conjunction"
    TEST = "group test"
    STUDY = "study"


class Reference(NamedTuple):
    """A name that a section's `key` uses. A contrast may be meant as the group `test` takes it."""

    kind: Kind
    name: str
    key: str = ""
    test: str | None = None


def refer(kind: Kind, names: Iterable[object], key: str = "") -> list[Reference]:
    """Make a reference of each value that is a name, and not None or a number."""
    return [Reference(kind, name, key) for name in names if isinstance(name, str)]


class Section(BaseModel):
    """A table of the plan. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def references(self) -> Iterator[Reference]:
        """Yield all that this section names. Name checks, reuse and the lock follow these."""
        yield from ()

    def named(self, kind: Kind) -> list[str]:
        """List the things of one kind that this section names."""
        return list(dict.fromkeys(ref.name for ref in self.references() if ref.kind == kind))

    def part(self, base: type[Base]) -> Base:
        """Return just the keys that this section inherits from `base`.

        A computation that is given a part cannot read the other keys, so they need not be hashed.
        """
        keys = {key: getattr(self, key) for key in base.model_fields}
        return cast(Base, base.model_construct(**keys))


def _locate(path: Path, info: ValidationInfo) -> Path:
    root = (info.context or {}).get("root", Path.cwd())
    return Path(os.path.normpath(Path(root, str(path).replace("\\", "/")).absolute()))


def _relative(path: Path, info: SerializationInfo) -> Any:
    """Keep a path a path, so that steps hash its content, unless it is written to a file."""
    spell = (info.context or {}).get("spell_path", str if info.mode == "json" else None)
    return spell(path) if spell else path


def _as_list(value: Any) -> list[Any]:
    if hasattr(value, "tolist"):  # from NumPy or pandas
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range | set) else [value]


def _as_label(value: Any) -> Any:
    return str(value) if type(value) is int else value


class _OrItem:
    """Tells editors that a list's only item may stand for it."""

    @staticmethod
    def __get_pydantic_json_schema__(core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        return {"anyOf": [schema["items"], schema]}


File = Annotated[Path, AfterValidator(_locate), PlainSerializer(_relative, return_type=Any)]
"""A path, written relative to the plan and held absolute."""

Many = Annotated[list[Item], BeforeValidator(_as_list), _OrItem]
"""A list that may be written as its only item."""

Several = Annotated[Sequence[Item], BeforeValidator(_as_list)]
"""The same, as a function's argument."""

TextOrInteger = Annotated[str, BeforeValidator(_as_label)]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARACTERS)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Permutations = Annotated[int, Field(ge=20, le=limits.PERMUTATIONS)]
