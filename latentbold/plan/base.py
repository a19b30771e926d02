"""What the sections of a plan share."""

import os
from pathlib import Path
from typing import Annotated, Any, TypeVar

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
from latentbold.core.errors import unknown
from latentbold.tables.syntax import TOKEN, parse

Item = TypeVar("Item")


class Section(BaseModel):
    """A table of the plan. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def _locate(path: Path, info: ValidationInfo) -> Path:
    root = (info.context or {}).get("root", Path.cwd())
    return Path(os.path.normpath(Path(root, str(path).replace("\\", "/")).absolute()))


def _relative(path: Path, info: SerializationInfo) -> Any:
    """Keep a path a path, so that steps hash its content, unless it is written to a file."""
    spell = (info.context or {}).get("spell_path", str if info.mode == "json" else None)
    return spell(path) if spell else path


def _parsed(expression: str) -> str:
    parse(expression)
    return expression


def _check_where(where: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> bool:
        values = value if isinstance(value, list) else [value]
        return all(isinstance(item, str | int | float) for item in values)

    tests = {
        "min": lambda value: type(value) in (int, float),
        "max": lambda value: type(value) in (int, float),
        "missing": lambda value: isinstance(value, bool),
        "not": plain,
    }
    for name, rule in where.items():
        for key in rule if isinstance(rule, dict) else ():
            if key not in tests:
                raise unknown("key", key, tests, f"for column '{name}'")
        if not (
            all(tests[k](v) for k, v in rule.items()) if isinstance(rule, dict) else plain(rule)
        ):
            raise ValueError(
                f"column '{name}' needs a value, a list of values, or a table such as "
                "{ min = 1, max = 4 }, { missing = true } or { not = [0] }"
            )
    return where


class _OrItem:
    """Tells editors that a list's only item may stand for it."""

    @staticmethod
    def __get_pydantic_json_schema__(core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        return {"anyOf": [schema["items"], schema]}


def words(keys: Any) -> set[str]:
    """Collect, in lower case, every key and text in part of a plan, and the names within them."""
    if isinstance(keys, dict):
        return words([*keys, *keys.values()])
    if isinstance(keys, list | tuple):
        return set().union(*map(words, keys))
    if not isinstance(keys, str):
        return set()
    text = keys.casefold()
    return {text, *(token["quoted"] or token[0] for token in TOKEN.finditer(text))}


File = Annotated[Path, AfterValidator(_locate), PlainSerializer(_relative, return_type=Any)]
"""A path, written relative to the plan and held absolute."""

Many = Annotated[list[Item], BeforeValidator(lambda x: x if isinstance(x, list) else [x]), _OrItem]
"""A list that may be written as its only item."""

Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARACTERS)]
Expression = Annotated[str, AfterValidator(_parsed)]
Where = Annotated[dict[str, Any], AfterValidator(_check_where)]
Probability = Annotated[float, Field(gt=0, lt=1)]
