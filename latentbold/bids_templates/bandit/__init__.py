"""A small bandit study, which the demo simulates."""
