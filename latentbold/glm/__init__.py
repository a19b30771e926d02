"""First level: from BOLD images and designs to effect maps and model evidence."""

from latentbold.core.lazy import exports

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        ".evidence": "cross_validated_evidence",
        ".fitting": "Fit fit_glms",
        ".model": "Estimate Model",
    },
)
