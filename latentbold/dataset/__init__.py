"""Find and read BIDS inputs; name and write outputs."""

from latentbold.dataset.bids import Dataset
from latentbold.dataset.results import Results, Step
from latentbold.dataset.run import Run
from latentbold.dataset.trials import TrialsTable

__all__ = ["Dataset", "Results", "Run", "Step", "TrialsTable"]
