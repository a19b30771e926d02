"""Draw the table of steps, for the manual."""

from pydantic.alias_generators import to_snake

from latentbold.stages.analysis import Command
from latentbold.stages.table import STEPS


def step_edges() -> list[tuple[str, str, str | None]]:
    """List the edges of `group`: two steps' titles, and the product handed on, if it is read."""
    steps = [step for step in STEPS if Command.GROUP in step.commands]
    makers = {step.makes: step.title for step in steps}
    edges = [
        (makers[kind], step.title, to_snake(kind.__name__) if kind in step.needs.values() else None)
        for step in steps
        for kind in [*step.needs.values(), *step.after]
    ]
    for index, step in enumerate(steps):
        if step.after_all:
            above = [each.title for each in steps[:index]]
            awaited = {first for first, second, _ in edges if second in (*above, step.title)}
            edges += [(title, step.title, None) for title in above if title not in awaited]
    return edges


def mermaid() -> str:
    """Return the graph as a Mermaid flowchart. A step that only waits has a dotted edge."""

    def box(title: str) -> str:
        return f"{to_snake(title).replace(' ', '_')}[{title}]"

    lines = ["flowchart TD"]
    for first, second, product in step_edges():
        lines.append(f"  {box(first)} {f'-- {product} -->' if product else '-.->'} {box(second)}")
    return "\n".join(lines) + "\n"
