"""From events, latents and confounds to design matrices, and their collinearity."""

from latentbold.regressors.collinearity import variance_inflation
from latentbold.regressors.confounds import Nuisance, nuisance_regressors
from latentbold.regressors.design import (
    concatenated,
    cosine_drift,
    design_matrix,
    frame_times,
    task_regressors,
)
from latentbold.regressors.events import Event

__all__ = [
    "Event",
    "Nuisance",
    "concatenated",
    "cosine_drift",
    "design_matrix",
    "frame_times",
    "nuisance_regressors",
    "task_regressors",
    "variance_inflation",
]
