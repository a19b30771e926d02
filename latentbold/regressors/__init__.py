"""From events, latents and confounds to design matrices, and their collinearity."""

from latentbold.core.lazy import exports

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        ".building": "Design build_design",
        ".selection": "RunTiming",
        ".collinearity": "variance_inflation",
        ".confounds": "Nuisance nuisance_regressors",
        ".design": "concatenated cosine_drift design_matrix frame_times task_regressors",
        ".events": "Event",
    },
)
