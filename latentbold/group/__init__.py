"""Inference across participants: voxel-wise tests, conjunctions and model selection."""

from latentbold.core.lazy import exports

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        ".conjunctions": "conjunction overlap residual_correlation",
        ".distributions": "Distribution",
        ".inference": "GroupResult infer",
        ".maps": "Maps load_maps",
        ".random_fields": "RandomField",
        ".search": "Settings",
        "latentbold.stats.group_design": "GroupDesign group_design one_sample",
        "latentbold.stats.model_selection": "ModelSelection random_effects",
    },
)
