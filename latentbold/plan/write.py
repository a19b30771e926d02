"""Write a plan's keys as TOML that people can read and edit."""

from collections.abc import Iterator, Sequence
from textwrap import wrap
from typing import Any

import tomlkit

# How many levels of each section get a [header]; deeper tables are written inline.
DEPTH = {"glm": 4, "behavior": 2, "group": 2, "conjunction": 2, "model_selection": 2, "summary": 2}


def to_toml(keys: dict[str, Any], comments: Sequence[str] = ()) -> str:
    """Format a plan, under these paragraphs of comment."""
    top = "\n#\n".join(map(comment, comments))
    return "\n".join([top, *_table(keys, [])]).strip() + "\n"


def comment(text: str) -> str:
    """Turn any text into comment lines."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return "\n".join(f"# {line}" for line in wrap(printable, 96, break_on_hyphens=False))


def pair(key: str, value: Any) -> str:
    """Format one `key = value` line."""
    return f"{name(key)} = {_value(value)}"


def name(key: str) -> str:
    """Quote a key if it needs it."""
    return tomlkit.key(key).as_string()


def _value(value: Any) -> str:
    if isinstance(value, dict):
        inner = ", ".join(pair(key, item) for key, item in value.items() if item is not None)
        return f"{{ {inner} }}" if inner else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return tomlkit.item(value).as_string()


def _table(keys: dict[str, Any], path: list[str]) -> Iterator[str]:
    def has_header(key: str) -> bool:
        within_glm = path[:1] == ["glm"] and len(path) == 3 and path[2] != "events"
        deep = len(path) >= DEPTH.get([*path, key][0], 1)
        return isinstance(keys[key], dict) and not deep and not within_glm

    hypotheses = keys.get("hypothesis", []) if not path else []
    plain = [
        k for k in keys if keys[k] is not None and not has_header(k) and keys[k] is not hypotheses
    ]
    inner = list(filter(has_header, keys))
    if plain or (len(path) > 1 and not inner):
        yield f"\n[{'.'.join(map(name, path))}]" if path else ""
    yield from (pair(key, keys[key]) for key in plain)
    for key in inner:
        yield from _table(keys[key], [*path, key])
    for hypothesis in hypotheses:
        yield "\n[[hypothesis]]"
        yield from (pair(key, value) for key, value in hypothesis.items() if value is not None)
