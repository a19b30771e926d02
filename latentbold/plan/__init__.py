"""The plan: its schema, its lock, and translation from BIDS Stats Models."""

from latentbold.plan.load import load_plan, make_plan
from latentbold.plan.schema import Plan

__all__ = ["Plan", "load_plan", "make_plan"]
