"""The HTML report, its figures, and the methods text."""
