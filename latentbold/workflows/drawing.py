"""Draw the table of steps, for the manual."""

from pydantic.alias_generators import to_snake

from latentbold.stages.analysis import Command
from latentbold.stages.table import STEPS, clean_up


def step_edges() -> list[tuple[str, str, str | None]]:
    """List the edges of `group`: two steps' titles, and the product handed on, if it is read."""
    steps = [step for step in STEPS if Command.GROUP in step.commands]
    makers = {step.makes: step.title for step in steps}
    edges = [
        (makers[kind], step.title, to_snake(kind.__name__) if kind in step.needs.values() else None)
        for step in steps
        for kind in [*step.needs.values(), *step.after]
    ]
    last = next(index for index, step in enumerate(steps) if step.function is clean_up)
    awaited = {first for first, _, _ in edges}
    ends = [step.title for step in steps[:last] if step.title not in awaited]
    return edges + [(title, steps[last].title, None) for title in ends]


def mermaid() -> str:
    """Return the graph as a Mermaid flowchart. A step that only waits has a dotted edge."""

    def box(title: str) -> str:
        return f"{to_snake(title).replace(' ', '_')}[{title}]"

    lines = ["flowchart TD"]
    for first, second, product in step_edges():
        lines.append(f"  {box(first)} {f'-- {product} -->' if product else '-.->'} {box(second)}")
    return "\n".join(lines) + "\n"
