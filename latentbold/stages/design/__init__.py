"""Apply the exclusion rules, and build, check and export each participant's designs."""

from latentbold.stages.design.stage import build, summarize, verify

__all__ = ["build", "summarize", "verify"]
