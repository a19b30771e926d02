"""End a run that has succeeded: drop what the plan no longer makes, and publish the rest."""

import logging
from functools import partial
from typing import Any

from latentbold.stages import pages
from latentbold.stages.analysis import COMPLETE, IMAGING, Analysis, Command
from latentbold.store.description import DESCRIPTION, Description
from latentbold.store.designs import DesignReview, Exported
from latentbold.store.fits import BehaviorTables
from latentbold.store.group import GroupIndex, RegionTables, Verdicts
from latentbold.store.maps import MapIndex
from latentbold.store.pages import Published, QualityPage, Report, Settled
from latentbold.store.publish import Publication, discard_draft, is_spent, publishing
from latentbold.store.sources import require_unchanged

log = logging.getLogger("latentbold")


def clean_up(analysis: Analysis[Any]) -> Settled:
    """Remove the products that no step visited. Exports and pages stay while they still hold."""
    store, participants = analysis.store, analysis.participants
    glms = analysis.plan.glm if analysis.command in IMAGING else ()
    exports = [Exported.key(glm, participant) for participant in participants for glm in glms]
    if [key for key in exports if not store.keep_with_sources(key) and store.has(key)]:
        log.warning("Exports of designs that have changed are removed. Run `export` again.")
    spare = Description, QualityPage, Report
    store.retire_unvisited(participants, spare)
    if analysis.command in COMPLETE:
        store.retire_unvisited([None], spare)
        store.retire_others(participants)
    if not analysis.report:
        pages.withdraw_stale(analysis)
    return Settled()


def publish(
    analysis: Analysis[Any],
    behavior: BehaviorTables | None,
    review: DesignReview | None,
    maps: MapIndex | None,
    tests: GroupIndex | None,
    regions: RegionTables | None,
    verdicts: Verdicts | None,
    report: Report | None,
) -> Published:
    """Move a draft's results to OUT, and mark OUT as finished after a whole analysis."""
    store = analysis.store
    store.require_undisturbed()
    require_unchanged(analysis.read_from)
    if store.is_draft:
        with publishing(store.out):
            moved = _move(analysis)
    else:
        moved = store.changed = True
    if analysis.command in COMPLETE:
        analysis.describe(finished=True)
    if analysis.command in COMPLETE or (moved and not store.shared and is_spent(store)):
        discard_draft(store)
    files = {
        name: getattr(product, name)
        for product in (behavior, review, maps, tests, regions, verdicts, report)
        for name in Published.model_fields
        if hasattr(product, name)
    }
    saved = Published(description=store.root / DESCRIPTION, **files).saved(store.root)
    return Published.load(saved, store.out if moved else store.root)


def _move(analysis: Analysis[Any]) -> bool:
    """Publish the draft, unless it is withheld, or would change results that were only checked."""
    if analysis.withheld:
        return False
    looks = analysis.command in (Command.CHECK, Command.EXPORT)
    owners: list[str] | None = [] if looks else analysis.participants
    if analysis.command in COMPLETE:
        owners = None
    publication = Publication(analysis.store, owners, extras=[Exported.KIND, QualityPage.KIND])
    unseen = analysis.command == Command.PARTICIPANT and not publication.changes_files
    if publication.changes_results and (looks or unseen):
        return False
    analysis.store.changed = publication.changes_results
    publication.carry_out(partial(analysis.describe, finished=False))
    return True
