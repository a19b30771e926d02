"""Fit models, and compare the fits."""
