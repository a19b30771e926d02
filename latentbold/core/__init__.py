"""Errors, limits, files, processes, and the checking of settings."""
