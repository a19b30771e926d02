"""Simulated studies: agents, BOLD, and the planted truth."""
