"""The corrections for multiple comparisons. Each module here is one, and the plan uses its name.

A module has:

- `correct(search) -> Corrected`;
- `SENTENCE`, for the methods text, in which `{level}` and the like stand for the test's keys;
- `REFERENCES`, the works that the sentence cites;
- `NEEDS_NEIGHBOURS`, which is true if it makes no sense for a list of regions.

The methods text is written without the numerical libraries, so `correct` imports any that it needs.
"""

from importlib import import_module
from types import ModuleType

WINKLER = (
    "Winkler, A. M., Ridgway, G. R., Webster, M. A., Smith, S. M., & Nichols, T. E. (2014). "
    "Permutation inference for the general linear model. NeuroImage, 92, 381-397."
)
WORSLEY = (
    "Worsley, K. J., et al. (1996). A unified statistical approach for determining significant "
    "signals in images of cerebral activation. Human Brain Mapping, 4, 58-73."
)
FORMED = "Clusters (18-connectivity) are formed at p < {cluster_p:g}"
FAMILY_WISE = "corrected for family-wise error at {level:g}"
PERMUTED = (
    f"{FAMILY_WISE} by up to {{permutations:,}} permutations or sign flips (Winkler et al., 2014)"
)
BY_FIELDS = f"{FAMILY_WISE} by random field theory (Worsley et al., 1996)"


def find(name: str) -> ModuleType:
    """Import a correction."""
    return import_module(f"{__name__}.{name}")
