"""Leave OUT true to the plan, after a run that ended well or one that did not."""

from collections.abc import Collection
from typing import Any

from latentbold.stages import pages
from latentbold.stages.analysis import COMPLETE, Analysis, Command
from latentbold.store.description import DESCRIPTION, Description
from latentbold.store.pages import Report, Settled
from latentbold.store.products import Product


def after_success(analysis: Analysis[Any], spare: Collection[type[Product]]) -> Settled:
    """Remove what this plan and input no longer produce. `spare` is made only on request."""
    store, participants = analysis.store, analysis.participants
    if analysis.command in COMPLETE:
        store.retire_unvisited([None, *participants], spare)
        store.retire_others(participants)
        store.retire_stale(participants)
        store.begin()  # from here on, nothing makes the folder unfinished
        analysis.describe(finished=True)
    else:
        if analysis.command == Command.PARTICIPANT:
            store.retire_unvisited(participants, spare)
        store.retire_stale(participants)
        store.begin()
        _withdraw_report(analysis)
    if not analysis.report:
        pages.withdraw_stale(analysis)
    return Settled(description=store.root / DESCRIPTION)


def after_failure(analysis: Analysis[Any], changed: bool, unfitted: list[str]) -> None:
    """Keep what still holds. Without someone's first level, no group result does."""
    store = analysis.store
    if unfitted:
        analysis.describe(finished=False)
        store.retire_unvisited([*unfitted, None])
    if changed or unfitted:
        store.retire_stale(analysis.participants)
        _withdraw_report(analysis)
        pages.withdraw_stale(analysis)


def _withdraw_report(analysis: Analysis[Any]) -> None:
    """After a partial run, keep the report only if neither the plan nor the results changed."""
    out = analysis.store.root
    held = Description.read(out) if (out / DESCRIPTION).exists() else None
    if held is None or not held.finished or held.plan != analysis.plan.resolved(out):
        analysis.store.retire(Report.key())
        analysis.describe(finished=False)
