"""First level: from BOLD images and designs to effect maps and model evidence."""

from latentbold.glm.evidence import cross_validated_evidence
from latentbold.glm.fitting import Fit, fit_glms
from latentbold.glm.model import Estimate, Model

__all__ = ["Estimate", "Fit", "Model", "cross_validated_evidence", "fit_glms"]
