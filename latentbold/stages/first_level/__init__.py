"""Fit each participant's GLMs, and list their maps."""

from latentbold.stages.first_level.stage import collect, fingerprint, fit, memory_gb

__all__ = ["collect", "fingerprint", "fit", "memory_gb"]
