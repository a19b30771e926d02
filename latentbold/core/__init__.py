"""Errors, tables, images and statistics that several packages share."""
