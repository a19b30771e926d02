"""Under which lock, if any, an output folder first held each result.

A lock cannot show when it was made. But a folder can show that it held a contrast's results for
these participants without that lock, and then a hypothesis on them was not shown to come first.
Nothing here is ever removed, so deleting a contrast and adding it again changes nothing.
"""

import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from latentbold.core.files import label, read_json, write_atomic
from latentbold.plan import Plan
from latentbold.plan.lock import lock_of
from latentbold.store import names
from latentbold.store.description import Description
from latentbold.store.studies import read_sample
from latentbold.tables.files import read_table

HISTORY = ".history"
_FITS = "behavioural fits"  # one record, with participants' labels as their marks
GIVEN_MAP = ["a map"]  # what `infer` is given is told by its content alone


def identities(plan: Plan, contrasts: Iterable[str]) -> list[str]:
    """Give contrasts' names and their definitions, so that renaming one does not hide it."""
    found = []
    for contrast in contrasts:
        glm, name = names.split_contrast(plan, contrast)
        found += [contrast, "= " + "".join(str(plan.glm[glm].contrasts[name]).split())]
    return found


def remember(
    out: Path, participant: str, marks: Collection[str], held: Collection[str], lock: str | None
) -> None:
    """Record that the folder holds these results for the participant with these fingerprints."""
    entries = _entries(out, participant)
    known = {(mark, result) for e in entries for mark in e["marks"] for result in e["results"]}
    if any((mark, result) not in known for mark in marks for result in held):
        entries.append({"marks": sorted(marks), "results": sorted(set(held)), "lock": lock})
        write_atomic(_path(out, participant), json.dumps({"entries": entries}))


def held_without(
    out: Path, participant: str, marks: Collection[str], held: Collection[str], lock: str
) -> bool:
    """Tell whether any of these results was first made without this lock."""
    entries = [e for e in _entries(out, participant) if not set(marks).isdisjoint(e["marks"])]
    first = (next((e for e in entries if result in e["results"]), None) for result in held)
    return any(entry is not None and entry["lock"] != lock for entry in first)


def remember_fits(out: Path, plan: Plan, participants: Collection[str], lock: str | None) -> None:
    """Record that the folder holds these participants' estimates, under each of a plan's models."""
    remember(out, _FITS, participants, [fit.model for fit in plan.behavior.values()], lock)


def fitted_without(
    out: Path, plan: Plan, fit: str, participants: Collection[str], lock: str
) -> list[str]:
    """List those to whom a fit's model was first fitted without this lock."""
    entries = [e for e in _entries(out, _FITS) if plan.behavior[fit].model in e["results"]]
    first = {who: entry["lock"] for entry in reversed(entries) for who in entry["marks"]}
    return [who for who in participants if first.get(who, lock) != lock]


def adopt(out: Path, held: Description, plan: Plan) -> None:
    """Start the history of a format-1 folder. Its verdicts say whether it was run under a lock."""
    if (out / "fits.tsv").exists():
        fitted = set(read_table(out / "fits.tsv", ["participant_id"])["participant_id"])
        remember_fits(out, held.as_plan(out), fitted, None)
    if not (out / names.SAMPLE).exists():
        return
    lock, verdicts = lock_of(plan.path), out / "hypotheses.tsv"
    was_locked = verdicts.exists() and (read_table(verdicts)["status"] == "confirmatory").any()
    digest = lock["digest"] if lock and lock["format"] == 1 and was_locked else None
    old = held.as_plan(out)
    results = GIVEN_MAP if (out / names.INPUT_MAPS).exists() else identities(old, old.t_contrasts)
    for participant, marks in read_sample(out / names.SAMPLE).items():
        remember(out, participant, marks, results, digest)


def _path(out: Path, participant: str) -> Path:
    return out / HISTORY / f"{label(participant)[:80]}.json"


def _entries(out: Path, participant: str) -> list[dict[str, Any]]:
    path = _path(out, participant)
    return list(read_json(path)["entries"]) if path.exists() else []
