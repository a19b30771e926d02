"""Voxel-wise tests, conjunctions, model selection, regions and verdicts."""

from latentbold.stages.group.stage import check, finish, run_test, tests

__all__ = ["check", "finish", "run_test", "tests"]
