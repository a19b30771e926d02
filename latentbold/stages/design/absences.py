"""What the plan asks for and no one has. One participant may lack it; a whole dataset may not."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError, combined, listing
from latentbold.plan.first_level import Glm
from latentbold.regressors.confounds import matching
from latentbold.stages.analysis import Analysis
from latentbold.stages.design.events import Where, is_optional, matches
from latentbold.tables.columns import as_text, column, find_column

Absences = dict[str, str]
"""For each wish, written as JSON, the message to give if no participant meets it."""


def absent_rows(name: str, glm: Glm, table: pd.DataFrame) -> Absences:
    """Find the events, and the labels listed in their selections, that match no row."""
    return {
        json.dumps(["rows", wheres]): f"glm.{name}.events.{event}: {no_row(table, wheres)} "
        "Mend it or, if it need not occur, set optional = true."
        for event, wheres in _wishes(glm)
        if not matches(table, wheres).any()
    }


def absent_confounds(name: str, patterns: Collection[str], available: Sequence[str]) -> Absences:
    """Word the absence of patterns that matched in none of a participant's runs."""
    return {
        json.dumps(["confound", pattern]): f"glm.{name}: the confound pattern '{pattern}' matches "
        f"no column in any run. Available: {listing(available)}."
        for pattern in patterns
    }


def no_row(table: pd.DataFrame, wheres: list[Where]) -> str:
    """Say that nothing meets a selection, and what its columns do hold."""
    rules = [rule for where in wheres for rule in where.items()]
    asked = " and ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in rules)
    held = (
        f"{key}: {listing(sorted(as_text(column(table, key)).dropna().unique()), 20)}"
        for key, _ in rules
    )
    return f"no row has {asked}. Available: {'; '.join(held)}."


def _wishes(glm: Glm) -> Iterator[tuple[str, list[Where]]]:
    for name, event in glm.events.items():
        for wheres, *_ in [] if is_optional(name, event) else event.selections(name):
            yield name, wheres
            for key, values in (rule for where in wheres for rule in where.items()):
                if isinstance(values, list) and len(values) > 1:
                    labels = (value for value in values if isinstance(value, str))
                    yield from ((name, [{key: label}]) for label in labels if label != "n/a")


def refuse_universal(
    analysis: Analysis, participants: Sequence[str], found: list[Absences]
) -> None:
    """Raise for what these participants all lack, unless someone else in the dataset has it."""
    others = sorted(set(analysis.dataset.participants) - set(participants))
    problems = [
        message
        for wish, message in (found[0] if found else {}).items()
        if all(wish in absences for absences in found)
        and not any(_may_have(analysis, other, *json.loads(wish)) for other in others)
    ]
    if problems:
        raise combined(problems)


def _may_have(analysis: Analysis, participant: str, kind: str, wanted: Any) -> bool:
    try:
        if kind == "confound":
            runs = analysis.dataset.runs(participant)
            return any(matching(run.read_confounds(), wanted) for run in runs)
        events = analysis.dataset.events(participant)
    except InputError:  # that participant's own job reports it
        return False
    needs_latents = not all(find_column(events, key) for where in wanted for key in where)
    return needs_latents or bool(matches(events, wanted).any())
