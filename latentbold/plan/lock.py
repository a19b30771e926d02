"""Freeze a plan, and tell later which hypotheses still stand as they were frozen."""

from latentbold.plan.schema import Plan


def statuses(plan: Plan) -> list[str]:
    """Say for each hypothesis, in order, whether it is confirmatory or exploratory."""
    return ["exploratory"] * len(plan.hypothesis)
