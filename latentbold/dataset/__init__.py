"""Find and read the inputs: a BIDS dataset, a table of trials, or a table of maps."""

from latentbold.dataset.bids import Dataset
from latentbold.dataset.maps import MapsTable
from latentbold.dataset.run import Run
from latentbold.dataset.trials import TrialsTable

__all__ = ["Dataset", "MapsTable", "Run", "TrialsTable"]
