"""What every stage is given."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from latentbold.dataset import Dataset, Results, TrialsTable
from latentbold.plan import Plan


@dataclass
class Analysis:
    """A plan, the input that it runs on, and the folder that it writes.

    Exactly one of `bids`, `trials` (for `fit`) and `maps` (for `infer`) is given. Without
    `imaging`, only the behaviour is analysed.
    """

    plan: Plan
    out: Path
    bids: Path | None = None
    derivatives: Path | None = None
    trials: Path | None = None
    maps: Path | None = None
    imaging: bool = True

    def __post_init__(self) -> None:
        self.imaging = self.imaging and self.bids is not None

    @property
    def seed(self) -> int:
        """The plan's seed."""
        return self.plan.seed

    @cached_property
    def results(self) -> Results:
        """The output folder."""
        return Results(self.out)

    @cached_property
    def dataset(self) -> Dataset:
        """The BIDS dataset."""
        if self.bids is None:
            raise ValueError("This analysis has no BIDS dataset")
        return Dataset(self.bids, self.plan, self.derivatives)

    @cached_property
    def behavior(self) -> Dataset | TrialsTable:
        """Where the trials come from: the table, if one was given, or the BIDS dataset."""
        return TrialsTable(self.trials, self.plan) if self.trials else self.dataset
