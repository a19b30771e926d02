"""The error that users can mend themselves, and helpers that word it."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class InputError(ValueError):
    """A problem with the input or the plan, told without a traceback."""


def listing(names: Iterable[object], most: int = 40) -> str:
    """Join names for a message, cutting a long list short."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest if words else "none"


def unknown(kind: str, name: object, available: Iterable[object], where: str = "") -> InputError:
    """Build the error for a name that does not exist, with the nearest one that does.

    Parameters
    ----------
    kind
        What was looked for, such as "column".
    where
        The file or plan key in which it was looked for.
    """
    names = [str(option) for option in available]
    folded = {option.casefold(): option for option in names}
    nearest = get_close_matches(str(name).casefold()[:200], folded, n=1)
    hint = f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""
    prefix = f"{where}: " if where else ""
    return InputError(f"{prefix}there is no {kind} '{name}'.{hint} Available: {listing(names)}.")


def combined(problems: Iterable[object], most: int = 20) -> InputError:
    """Build one error that lists several problems, each once."""
    texts = list(dict.fromkeys(str(problem) for problem in problems))
    if len(texts) == 1:
        return InputError(texts[0])
    lines = [f"{len(texts)} problems:", *(f"- {text}" for text in texts[:most])]
    if len(texts) > most:
        lines.append(f"- and {len(texts) - most} more")
    return InputError("\n".join(lines))


def for_each(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Apply a function to every item, and only then raise all its input errors as one."""
    values, problems = [], []
    for item in items:
        try:
            values.append(function(item))
        except InputError as problem:
            problems.append(problem)
    if problems:
        raise combined(problems)
    return values
