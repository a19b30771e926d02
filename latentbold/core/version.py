"""The version of latentbold."""

__version__ = "0.1.0"
