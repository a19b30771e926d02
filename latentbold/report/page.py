"""Assemble the report, the methods text and the participants' pages from the sections."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from latentbold.core.files import label
from latentbold.core.processes import in_processes
from latentbold.core.version import __version__
from latentbold.plan import Plan
from latentbold.report import methods
from latentbold.report.blocks import Block, Figure, Table, Text
from latentbold.report.catalog import sections_with
from latentbold.report.drawing import draw
from latentbold.report.html import Sections, render
from latentbold.store.description import Description
from latentbold.store.folder import Store
from latentbold.store.records import Record


def page_name(participant: str) -> str:
    """Return where a participant's page lies in OUT."""
    return f"{participant}/{participant}_quality.html"


def quality_page(store: Store, plan: Plan, participant: str, records: list[Record]) -> str:
    """Write one participant's page."""
    built = [
        (m.TITLE, m.participant(store, plan, participant)) for m in sections_with("participant")
    ]
    sections = _filled([*built, ("Automatic decisions", _decisions(records))])
    pictures = {id(block): (draw(block, ["png"])["png"], None) for block in _figures(sections)}
    return render(participant, f"Quality page, latentbold {__version__}", sections, pictures, {})


def study_files(
    store: Store,
    plan: Plan,
    as_run: Plan,
    records: list[Record],
    participants: list[str],
    processes: int,
) -> Iterator[tuple[str, bytes | str]]:
    """Yield the name and content of each figure, of `methods.md` and of `report.html`.

    `as_run` is the plan without the sections that the command did not run.
    """
    description = Description.read(store.root)
    parts = methods.describe(as_run)
    software = _software(description)
    prose = [software, *(text for part in parts.values() for text in part.paragraphs)]
    sections = _filled(
        [
            *((module.TITLE, module.build(store, plan)) for module in sections_with("build")),
            ("Automatic decisions", _decisions(records)),
            ("Methods", [*map(Text, prose), Text("methods.md has this text with its references.")]),
        ]
    )
    figures = _figures(sections)
    pictures: dict[int, tuple[bytes, str | None]] = {}
    drawn = in_processes(partial(draw, formats=["png", "svg"]), figures, processes)
    for number, (block, content) in enumerate(zip(figures, drawn, strict=True), start=1):
        name = f"figures/{number:02d}_{label(block.name)[:120]}"
        yield from ((f"{name}.{kind}", data) for kind, data in content.items())
        pictures[id(block)] = content["png"], f"{name}.svg"
    decisions = [note for record in records if not record.participant for note in record.notes]
    yield "methods.md", methods.markdown("Methods", [software], parts, {"Decisions": decisions})
    pages = {participant: page_name(participant) for participant in participants}
    subtitle = f"latentbold {__version__}" + (f", {len(pages)} participant(s)" if pages else "")
    yield (
        "report.html",
        render(f"Results for {description.input}", subtitle, sections, pictures, pages),
    )


def _software(description: Description) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in description.versions.items())
    seed = description.plan["seed"]
    return f"The analysis uses latentbold {__version__} ({versions}), with random seed {seed}."


def _filled(sections: Sections) -> Sections:
    return [(title, blocks) for title, blocks in sections if blocks]


def _figures(sections: Sections) -> list[Figure]:
    return [block for _, blocks in sections for block in blocks if isinstance(block, Figure)]


def _decisions(records: list[Record]) -> list[Block]:
    notes = [(record.participant or "all", note) for record in records for note in record.notes]
    table = pd.DataFrame(notes, columns=["participant", "decision"]).drop_duplicates()
    caption = "What was filled in, left out or chosen without being asked"
    return [Table(table, caption)] if notes else []
