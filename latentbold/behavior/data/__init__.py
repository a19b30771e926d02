"""A study's trials, as a model reads them."""
