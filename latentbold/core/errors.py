"""The error that users can mend themselves, and helpers that word it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

PLACE = re.compile(r"sub-[A-Za-z0-9]+(_[a-z]+-[A-Za-z0-9]+)*")


class InputError(ValueError):
    """A problem with the input or the plan, told without a traceback."""


class Note(NamedTuple):
    """A decision made for the user, which the log and the report tell of."""

    text: str
    warn: bool = False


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


@contextmanager
def blame(where: object) -> Iterator[None]:
    """Say which file, or part of the plan, an input error belongs to."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def combined(problems: Iterable[object], most: int = 20) -> InputError:
    """Build one error that lists several problems; one that many participants share, once."""
    texts = [text for each in problems for text in getattr(each, "problems", [str(each)])]
    alike: dict[str, list[str]] = {}
    for text in sorted(set(texts)):
        alike.setdefault(PLACE.sub("", text), []).append(text)
    lines = []
    for first, *others in alike.values():
        places = dict.fromkeys(found[0] for other in others if (found := PLACE.search(other)))
        lines.append(f"{first} (Likewise for {listing(places, 8)}.)" if places else first)
    if len(lines) > 1:
        more = [f"- and {len(lines) - most} more"] if len(lines) > most else []
        lines = [f"{len(lines)} problems:", *(f"- {line}" for line in lines[:most]), *more]
    error = InputError("\n".join(lines))
    vars(error)["problems"] = texts  # so that combining it again does not nest
    return error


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
