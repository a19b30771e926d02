"""What a GLM asks for and a participant lacks. One participant may lack it; everyone may not."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from latentbold.core.errors import InputError, combined, listing
from latentbold.regressors.selection import matches
from latentbold.regressors.settings import DesignSpec
from latentbold.tables.columns import as_text, column, find_column
from latentbold.tables.settings import Where


@dataclass(frozen=True)
class Absence:
    """A selection of rows, or a pattern of confounds, that matched nothing.

    `message` is the error to give, after the GLM's name, if it matches nothing for anyone.
    """

    message: str = field(compare=False)
    wheres: list[Where] = field(default_factory=list)
    confound: str | None = None

    def may_be_in(self, events: pd.DataFrame) -> bool:
        """Tell whether these events have such rows, or might once latents have joined them."""
        return may_match(events, self.wheres)


def may_match(events: pd.DataFrame, wheres: list[Where]) -> bool:
    """Tell whether any row meets these selections, or might once latents have joined the events."""
    needs_latents = not all(find_column(events, key) for where in wheres for key in where)
    return needs_latents or bool(matches(events, wheres).any())


def require_columns(table: pd.DataFrame, names: Iterable[str], has_latents: bool) -> None:
    """Refuse a column that a GLM names and the events lack, in a plan that has fits."""
    for name in names:
        try:
            column(table, name)
        except InputError as error:
            if has_latents:
                raise
            hint = "If it is a latent, name its fit with `behavior` in the GLM."
            raise InputError(f"{error} {hint}") from None


def absent_rows(spec: DesignSpec, events: pd.DataFrame) -> list[Absence]:
    """Find the events, and the labels listed in their selections, that match no row.

    A selection by a latent that has yet to join the events is passed over.
    """
    return [
        Absence(
            f".events.{name}: {no_row(events, wheres)} "
            "Mend it or, if it need not occur, set optional = true.",
            wheres,
        )
        for name, wheres in _required(spec)
        if not may_match(events, wheres)
    ]


def absent_confound(pattern: str, available: Sequence[str]) -> Absence:
    """Describe a pattern that matched in none of a participant's runs."""
    problem = f": the confound pattern '{pattern}' matches no column in any run."
    return Absence(f"{problem} Available: {listing(available)}.", confound=pattern)


def refuse_universal(
    glm: str, absences: list[list[Absence]], others_may_have: Callable[[Absence], bool]
) -> None:
    """Raise for what all these participants lack, unless someone else in the dataset has it."""
    shared = [each for each in absences[0] if all(each in own for own in absences)]
    if problems := [f"glm.{glm}{each.message}" for each in shared if not others_may_have(each)]:
        raise combined(problems)


def no_row(table: pd.DataFrame, wheres: list[Where]) -> str:
    """Say that nothing meets a selection, and what its columns do hold."""
    rules = [rule for where in wheres for rule in where.items()]
    asked = " and ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in rules)
    held = (
        f"{key}: {listing(sorted(as_text(column(table, key)).dropna().unique()), 20)}"
        for key, _ in rules
    )
    return f"no row has {asked}. Available: {'; '.join(held)}."


def _required(spec: DesignSpec) -> Iterator[tuple[str, list[Where]]]:
    """Yield each selection that must match some row, and each label in a list as one of its own."""
    for name, event in spec.events.items():
        if event.may_be_absent(name):
            continue
        for rows in event.selections(name):
            yield name, rows.wheres
            for key, values in (rule for where in rows.wheres for rule in where.items()):
                if isinstance(values, list) and len(values) > 1:
                    labels = (value for value in values if isinstance(value, str))
                    yield from ((name, [{key: label}]) for label in labels if label != "n/a")
