"""Model-based fMRI: from choices in BIDS events to a group verdict."""

__version__ = "0.1.0"
