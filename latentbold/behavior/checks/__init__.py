"""Simulate agents, and check fits against them."""
