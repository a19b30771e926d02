"""Which data a plan selects, and the columns that it derives."""

from itertools import starmap

from latentbold.plan import Plan
from latentbold.plan.write import pair
from latentbold.report.blocks import Methods

TITLE = "Data"
ORDER = 5


def methods(plan: Plan) -> Methods:
    """State the selection and each derived column's formula."""
    chosen = "; ".join(starmap(pair, plan.data.model_dump(exclude_defaults=True).items()))
    derived = "; ".join(f"{name} = {expression}" for name, expression in plan.columns.items())
    paragraphs = [f"The data are selected by {chosen}."] if chosen else []
    if derived:
        paragraphs.append(f"These columns are derived, run by run: {derived}.")
    return Methods(paragraphs)
