"""Put a participant's runs in the order they took place, and number them."""

import re
from datetime import datetime
from pathlib import Path

from latentbold.core.errors import InputError, listing
from latentbold.core.files import natural
from latentbold.dataset.names import Entities, canonical, parse_entities, stem, within
from latentbold.dataset.scans import Scans
from latentbold.plan import Plan


def number_runs(runs: list[Entities], folder: Path, plan: Plan) -> dict[int, Entities]:
    """Order runs by the plan, their names or their scan times. Learning never rests on a guess."""
    by_name = sorted(runs, key=lambda run: (_session_rank(run, plan), *_name_rank(run)))
    ordered = _by_plan(by_name, plan.data.order) if plan.data.order else by_name
    if plan.behavior and not plan.data.order and not _names_give_order(runs, plan):
        ordered = _by_scan_time(by_name, folder)
    labels = [run.get("run", "") for run in ordered]
    numbers = [int(label) for label in labels if label.isdecimal()]
    if len(numbers) < len(runs) or numbers != sorted(set(numbers)):
        numbers = list(range(1, len(runs) + 1))
    return dict(zip(numbers, ordered, strict=True))


def _session_rank(run: Entities, plan: Plan) -> int:
    listed = [canonical("ses", name.removeprefix("ses-")) for name in plan.data.session]
    session = canonical("ses", run.get("ses", ""))
    return listed.index(session) if session in listed else 0


def _name_rank(run: Entities) -> list[list[tuple[int, str]]]:
    return [natural(run.get("ses", "")), natural(run.get("run", "")), natural(stem(run))]


def _names_give_order(runs: list[Entities], plan: Plan) -> bool:
    places = {(run.get("ses"), canonical("run", run.get("run", ""))) for run in runs}
    words = {re.sub(r"\d+", "", run.get("ses", "")) for run in runs}
    return len(places) == len(runs) and (len(words) == 1 or plan.data.session != ["all"])


def _by_plan(runs: list[Entities], order: list[str]) -> list[Entities]:
    def position(run: Entities) -> int:
        fits = (within(parse_entities(entry), run) for entry in order)
        return next((index for index, fit in enumerate(fits) if fit), -1)

    positions = [(_session(run, order), position(run)) for run in runs]
    if len(set(positions)) < len(runs) or any(index < 0 for _, index in positions):
        raise InputError(
            f"data.order must have one entry for each of {listing(map(stem, runs))}, with enough "
            'entities to tell them apart, such as "dir-AP_run-1".'
        )
    sessions = list(dict.fromkeys(session for session, _ in positions))
    return sorted(runs, key=lambda run: (sessions.index(_session(run, order)), position(run)))


def _session(run: Entities, order: list[str]) -> str | None:
    """An order that names no session holds within each."""
    return None if any("ses-" in entry for entry in order) else run.get("ses")


def _by_scan_time(runs: list[Entities], folder: Path) -> list[Entities]:
    scans = Scans(folder)
    times = {index: _moment(str(scans.row(run).get("acq_time"))) for index, run in enumerate(runs)}
    if None in times.values() or len(set(times.values())) < len(runs):
        raise InputError(
            f"The names of {listing(map(stem, runs))} do not say which came first, and learning "
            'depends on it. List them in order under [data], as order = ["dir-AP", "dir-PA"] or '
            'session = ["pre", "post"], or give each an acq_time (2024-03-01T14:05:00) in a '
            "scans.tsv file."
        )
    return [runs[index] for index in sorted(times, key=lambda index: times[index] or 0)]


def _moment(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        return None
