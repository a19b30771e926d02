"""Write the report, the methods text and each participant's quality page."""

from functools import partial
from typing import Any

from latentbold.core.processes import in_processes
from latentbold.stages.analysis import COMPLETE, IMAGING, Analysis, Command
from latentbold.stages.fits import setup_of
from latentbold.store import names
from latentbold.store.code import software
from latentbold.store.description import Description
from latentbold.store.designs import Exported
from latentbold.store.folder import Store
from latentbold.store.maps import RegionRows, RegionSeries
from latentbold.store.pages import QualityPage, Report
from latentbold.store.records import Record, Work
from latentbold.store.rivals import SavedRivals

DRAWING = "latentbold.report.page"  # it brings in matplotlib
# What only the group level reads, so that a new region or hypothesis redraws no participant's page.
_REGIONAL = SavedRivals.KIND, RegionSeries.KIND, RegionRows.KIND
_GROUP_LEVEL = ("roi", "group", "hypothesis", "conjunction", "model_selection")
_NOT_RUN = {Command.FIT: ("glm", *_GROUP_LEVEL), Command.INFER: ("behavior", "glm")}


def quality(analysis: Analysis[Any]) -> QualityPage:
    """Bring the participants' pages up to date."""
    stale = [name for name in analysis.participants if not _page_is_current(analysis, name)]
    if stale:
        import latentbold.report.page  # noqa: F401  (once, before the processes fork)

        list(in_processes(partial(_make_page, analysis), stale, analysis.store.threads))
        analysis.store.changed = True
    return QualityPage()


def report(analysis: Analysis[Any]) -> Report:
    """Bring the report, its figures and the methods text up to date."""
    draw = partial(_draw_report, analysis)
    return analysis.store.make(Report.key(), draw, _report_inputs(analysis))


def withdraw_stale(analysis: Analysis[Any]) -> None:
    """Keep the pages that still show what the folder holds, and remove the others."""
    store = analysis.store
    for name in _with_pages(analysis):
        key = QualityPage.key("", name)
        if store.has(key) and not _page_is_current(analysis, name):
            store.retire(key)
    drawn = analysis.command in COMPLETE and store.has(Report.key())
    if drawn and not store.is_current(Report.key(), _draw_report, _report_inputs(analysis)):
        store.retire(Report.key())


def _draw_report(analysis: Analysis[Any], work: Work, inputs: object) -> Report:
    from latentbold.report.page import study_files

    plan, store, participants = analysis.plan, analysis.store, analysis.participants
    not_run = _NOT_RUN.get(analysis.command, _GROUP_LEVEL if len(participants) == 1 else ())
    as_run = plan.model_copy(update={key: type(getattr(plan, key))() for key in not_run})
    records, pages = _records(store, [None, *participants]), _with_pages(analysis)
    for name, content in study_files(store, plan, as_run, records, pages, work.threads):
        work.file(name, content)
    return Report(report=work.root / names.REPORT)


def _with_pages(analysis: Analysis[Any]) -> list[str]:
    return analysis.participants if analysis.command in IMAGING else []


def _page_inputs(analysis: Analysis[Any], participant: str) -> list[Any]:
    """Pages are drawn from the folder and the plan, by any part of the package."""
    settings = analysis.plan.model_dump(exclude=set(_GROUP_LEVEL) | {"studies", "roi_tests"})
    return [software(), _contents(analysis.store, [participant]), settings]


def _page_is_current(analysis: Analysis[Any], participant: str) -> bool:
    key = QualityPage.key("", participant)
    return analysis.store.is_current(key, _draw_page, _page_inputs(analysis, participant))


def _make_page(analysis: Analysis[Any], participant: str) -> None:
    key, draw = QualityPage.key("", participant), partial(_draw_page, analysis, participant)
    analysis.store.make(key, draw, _page_inputs(analysis, participant))


def _draw_page(
    analysis: Analysis[Any], participant: str, work: Work, inputs: object
) -> QualityPage:
    from latentbold.report.page import page_name, quality_page

    records = _records(analysis.store, [participant])
    page = quality_page(analysis.store, analysis.plan, participant, records)
    work.file(page_name(participant), page)
    return QualityPage()


def _report_inputs(analysis: Analysis[Any]) -> list[Any]:
    """The description has the whole plan. The methods also quote each model's own words."""
    plan, store = analysis.plan, analysis.store
    fits = {} if analysis.command == Command.INFER else plan.behavior
    setups = [setup_of(plan, name) for name in fits]
    return [
        software(),
        Description.of(plan, store.out, analysis.subject, finished=True),
        [(setup, setup.model.description, setup.model.reference) for setup in setups],
        _contents(store, [None, *analysis.participants]),
    ]


def _records(store: Store, owners: list[str | None]) -> list[Record]:
    unshown = Description.KIND, Report.KIND, QualityPage.KIND, Exported.KIND, *_REGIONAL
    records = (record for owner in owners for record in store.records(owner))
    return [record for record in records if record.kind not in unshown]


def _contents(store: Store, owners: list[str | None]) -> list[Any]:
    return [(record.outputs, record.notes, record.product) for record in _records(store, owners)]
