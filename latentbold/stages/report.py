"""Write the report, the methods text and each participant's quality page."""

from functools import partial
from typing import Any

from latentbold.core.processes import in_processes
from latentbold.dataset.step import Record
from latentbold.plan.lock import compare
from latentbold.stages.analysis import Analysis
from latentbold.stages.description import REPORT

QUALITY = "quality"


def quality(analysis: Analysis, participants: list[str], threads: int) -> None:
    """Bring the participants' pages up to date."""
    results = analysis.results
    stale = [
        name
        for name in participants
        if not results.is_current(QUALITY, name, **_page_inputs(analysis, name))
    ]
    if stale:
        import latentbold.report.page  # noqa: F401  (once, before the processes fork)

        list(in_processes(partial(_write_page, analysis), stale, threads))
        results.changed = True


def report(analysis: Analysis, participants: list[str], threads: int) -> None:
    """Bring the report, its figures and the methods text up to date."""
    results = analysis.results
    with results.step(REPORT, None, **_report_inputs(analysis, participants)) as step:
        if not step.current:
            from latentbold.report.page import study_files

            records = _records(analysis, [None, *participants])
            pages = participants if analysis.imaging else []
            for name, content in study_files(results, analysis.plan, records, pages, threads):
                step.file(name, content)


def withdraw_stale(analysis: Analysis, participants: list[str], whole: bool) -> None:
    """Remove the pages, and with `whole` the report, that no longer show what the folder holds."""
    results = analysis.results
    for name in participants:
        drawn = results.record(QUALITY, name)
        if drawn and not results.is_current(QUALITY, name, **_page_inputs(analysis, name)):
            results.retire(QUALITY, name)
    drawn = results.record(REPORT) if whole else None
    if drawn and not results.is_current(REPORT, None, **_report_inputs(analysis, participants)):
        results.retire(REPORT)


def _write_page(analysis: Analysis, participant: str) -> None:
    from latentbold.report.page import page_name, quality_page

    results = analysis.results
    with results.step(QUALITY, participant, **_page_inputs(analysis, participant)) as step:
        if not step.current:
            notes = _records(analysis, [participant])
            page = quality_page(results, analysis.plan, participant, notes)
            step.file(page_name(participant), page)


def _page_inputs(analysis: Analysis, participant: str) -> dict[str, Any]:
    settings = analysis.plan.model_dump(include={"data", "behavior", "glm"})
    return {"results": _contents(analysis, [participant]), "settings": settings}


def _report_inputs(analysis: Analysis, participants: list[str]) -> dict[str, Any]:
    return {
        "results": _contents(analysis, [None, *participants]),
        "plan": analysis.plan.resolved(analysis.out),
        "lock": compare(analysis.plan),
    }


def _records(analysis: Analysis, owners: list[str | None]) -> list[Record]:
    records = (record for owner in owners for record in analysis.results.records(owner))
    return [record for record in records if record.key not in (REPORT, QUALITY)]


def _contents(analysis: Analysis, owners: list[str | None]) -> list[object]:
    return [(record.outputs, record.notes, record.facts) for record in _records(analysis, owners)]
