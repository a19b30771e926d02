"""Products: the typed results that steps make, keep and hand to one another."""

import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
)

Made = TypeVar("Made", bound="Product")


def _absolute(path: Path, info: ValidationInfo) -> Path:
    return info.context["root"] / path if info.context else path


def _relative(path: Path, info: SerializationInfo) -> Any:
    return str(path).removeprefix(f"{info.context['root']}{os.sep}") if info.context else path


OutFile = Annotated[Path, AfterValidator(_absolute), PlainSerializer(_relative, return_type=Any)]
"""A file in OUT. It is saved relative to OUT, so that the folder can be moved."""


class Key(NamedTuple, Generic[Made]):
    """Where a product is kept: under a name, with a participant's results or with the study's."""

    kind: type[Made]
    name: str
    participant: str | None


class Product(BaseModel):
    """What a step has made. `KIND` starts the name of each one that is kept in OUT."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    KIND: ClassVar[str] = ""

    @classmethod
    def key(cls, name: str = "", participant: str | None = None) -> Key[Self]:
        """Return the key of the product that has this name."""
        return Key(cls, " ".join(filter(None, [cls.KIND, name])), participant)

    def saved(self, root: Path) -> dict[str, Any]:
        """Return the product as data for JSON. `root` is OUT."""
        return self.model_dump(context={"root": root})

    @classmethod
    def load(cls, saved: dict[str, Any], root: Path) -> Self:
        """Undo `saved`."""
        return cls.model_validate(saved, context={"root": root})


class Tables(Product):
    """Tables that need no further description, by their names in OUT."""

    files: dict[str, OutFile] = {}
