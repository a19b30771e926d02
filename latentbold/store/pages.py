"""The products of the last steps: the folder's state, and its pages."""

from latentbold.plan.deviations import LockComparison
from latentbold.store.products import OutFile, Product


class Settled(Product):
    """OUT holds nothing that the plan and the input no longer produce."""

    description: OutFile


class QualityPage(Product):
    """A participant's page has been drawn."""

    KIND = "quality"


class Report(Product):
    """The report, with its figures and the methods text."""

    KIND = "report"
    report: OutFile


class LockReview(Product):
    """The plan beside its lock."""

    KIND = "lock"
    comparison: LockComparison | None
