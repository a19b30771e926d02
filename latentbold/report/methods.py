"""The analysis in prose, for a paper's methods or a preregistration."""

import re
from collections.abc import Sequence

from latentbold.plan import Plan
from latentbold.report.blocks import Methods
from latentbold.report.catalog import sections_with


def describe(plan: Plan) -> dict[str, Methods]:
    """Collect each section's account of the plan, by title."""
    parts = {m.TITLE: m.methods(plan) for m in sections_with("methods", "METHODS_ORDER")}
    return {title: part for title, part in parts.items() if part and part.paragraphs}


def markdown(
    title: str, opening: Sequence[str], parts: dict[str, Methods], closing: dict[str, list[str]]
) -> str:
    """Write paragraphs, then lists, then the references, as Markdown."""
    references = sorted({work for part in parts.values() for work in part.references})
    lines = [f"# {title}", *map(_plain, opening)]
    for heading, part in parts.items():
        lines += [f"## {heading}", *map(_plain, part.paragraphs)]
    for heading, items in (closing | {"References": references}).items():
        if items:
            lines += [f"## {heading}", "\n".join(f"- {_plain(item)}" for item in items)]
    return "\n\n".join(lines) + "\n"


def _plain(text: str) -> str:
    """Keep names from the dataset from becoming tags, links or images."""
    return re.sub(r"<(?=[^\s=.\d])", "&lt;", " ".join(text.split())).replace("](", "]\\(")
