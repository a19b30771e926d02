"""Inference across participants: voxel-wise tests, conjunctions and model selection."""

from latentbold.group.conjunctions import conjunction, overlap, residual_correlation
from latentbold.group.distributions import Distribution
from latentbold.group.inference import GroupResult, infer
from latentbold.group.maps import Maps, load_maps
from latentbold.group.random_fields import RandomField
from latentbold.group.search import Settings
from latentbold.stats.group_design import GroupDesign, group_design, one_sample
from latentbold.stats.model_selection import ModelSelection, random_effects

__all__ = [
    "Distribution",
    "GroupDesign",
    "GroupResult",
    "Maps",
    "ModelSelection",
    "RandomField",
    "Settings",
    "conjunction",
    "group_design",
    "infer",
    "load_maps",
    "one_sample",
    "overlap",
    "random_effects",
    "residual_correlation",
]
