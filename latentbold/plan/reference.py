"""Describe the plan from its schema: as JSON Schema for editors, and as a page of the manual."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from latentbold.core.settings import Section
from latentbold.plan.schema import Plan

KINDS = {"string": "text", "number": "number", "integer": "whole number", "boolean": "true/false"}


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a plan file."""
    schema = Plan.model_json_schema()
    tables, waiting = {"Plan": schema, **schema["$defs"]}, [Section]
    while waiting:
        section = waiting.pop()
        waiting += section.__subclasses__()
        if section.__name__ in tables:
            for key, text in _docstrings(section).items():
                tables[section.__name__]["properties"][key]["description"] = text
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def markdown() -> str:
    """Return a table of keys for each section."""
    schema = json_schema()
    lines = list(_section("The top level", schema, schema["$defs"], {}))
    return "\n".join(lines).strip() + "\n"


def _docstrings(section: type[Section]) -> dict[str, str]:
    """Read the text under each field. Pydantic could, but at every import, which is slow."""
    found = {}
    for base in (base for base in reversed(section.__mro__) if issubclass(base, Section)):
        definition: Any = ast.parse(inspect.getsource(base)).body[0]
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    found[key] = inspect.cleandoc(text)
    return found


def _section(
    title: str, table: dict[str, Any], known: dict[str, Any], seen: dict[str, Any]
) -> Iterator[str]:
    yield from (f"## {title}", "", _line(table["description"]), "")
    yield from ("| key | value | default | meaning |", "|---|---|---|---|")
    inner: list[tuple[str, str]] = []
    for key, field in table["properties"].items():
        if title == "`[glm.<name>]`" and key in known["FirstLevel"]["properties"]:
            continue
        default = field.get("default")
        shown = f"`{json.dumps(default)}`" if isinstance(default, str | int | float) else ""
        shown = "required" if key in table.get("required", []) else shown
        yield f"| `{key}` | {_kind(field)} | {shown} | {_line(field.get('description', ''))} |"
        place = f"{title.strip('`[]')}.{key}" if title.startswith("`") else key
        inner += _tables(field, place)
    yield ""
    fresh = [(place, name) for place, name in inner if seen.setdefault(name, place) == place]
    for place, name in dict.fromkeys(fresh):
        yield from _section(f"`[{place}]`", known[name], known, seen)


def _tables(field: Any, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(field, dict):
        if "$ref" in field:
            yield place, field["$ref"].rpartition("/")[2]
        for option in [*field.get("anyOf", []), field.get("items")]:
            yield from _tables(option, place)
        yield from _tables(field.get("additionalProperties"), f"{place}.<name>")


def _kind(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        options = (_kind(option) for option in field["anyOf"] if option.get("type") != "null")
        return " or ".join(dict.fromkeys(" or ".join(options).split(" or ")))
    if "enum" in field or "const" in field:
        return ", ".join(
            f"`{json.dumps(value)}`" for value in field.get("enum", [field.get("const")])
        )
    return "list" if field.get("type") == "array" else KINDS.get(field.get("type", ""), "table")


def _line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
