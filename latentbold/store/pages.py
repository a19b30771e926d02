"""The products of the last steps: the folder's state, and its pages."""

from latentbold.plan.deviations import LockComparison
from latentbold.store.products import OutFile, Product


class Settled(Product):
    """The folder holds nothing that the plan and the input no longer produce."""


class Published(Product):
    """The files that a lab's own nodes can take, where they lie once the run has ended."""

    description: OutFile
    parameters: OutFile | None = None
    latents: OutFile | None = None
    vifs: OutFile | None = None
    contrast_maps: list[OutFile] | None = None
    variance_maps: list[OutFile] | None = None
    maps_table: OutFile | None = None
    group_maps: list[OutFile] | None = None
    group_tests: OutFile | None = None
    roi_values: OutFile | None = None
    roi_tests: OutFile | None = None
    hypotheses: OutFile | None = None
    report: OutFile | None = None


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
