"""Fit the plan's learning models, tabulate them, and hand out their latents."""

from latentbold.stages.behavior.stage import fit, latents, latents_file, summarize

__all__ = ["fit", "latents", "latents_file", "summarize"]
