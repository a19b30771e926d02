"""The steps of an analysis: each takes products, calls the science, and returns a product."""
