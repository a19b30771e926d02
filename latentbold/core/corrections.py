"""The corrections for multiple comparisons that a plan may name.

Each is carried out by the function of its name in `group.corrections`. They are declared here
because the plan must know them without importing anything heavy.
"""

from typing import NamedTuple


class Correction(NamedTuple):
    """How the methods text words a correction, and whether it needs voxels with neighbours."""

    sentence: str
    references: list[str]
    spatial: bool = True


_WINKLER = (
    "Winkler, A. M., Ridgway, G. R., Webster, M. A., Smith, S. M., & Nichols, T. E. (2014). "
    "Permutation inference for the general linear model. NeuroImage, 92, 381-397."
)
_SMITH = (
    "Smith, S. M., & Nichols, T. E. (2009). Threshold-free cluster enhancement. "
    "NeuroImage, 44, 83-98."
)
_WORSLEY = (
    "Worsley, K. J., et al. (1996). A unified statistical approach for determining significant "
    "signals in images of cerebral activation. Human Brain Mapping, 4, 58-73."
)
_COX = (
    "Cox, R. W., Chen, G., Glen, D. R., Reynolds, R. C., & Taylor, P. A. (2017). FMRI clustering "
    "in AFNI: false-positive rates redux. Brain Connectivity, 7, 152-171."
)
_BENJAMINI = (
    "Benjamini, Y., & Hochberg, Y. (1995). Controlling the false discovery rate. "
    "Journal of the Royal Statistical Society B, 57, 289-300."
)
_FORMED = "Clusters (18-connectivity) are formed at p < {cluster_p:g}"
_ERROR = "corrected for family-wise error at {level:g}"
_PERMUTED = (
    f"{_ERROR} by up to {{permutations:,}} permutations or sign flips (Winkler et al., 2014)"
)
_FIELDS = f"{_ERROR} by random field theory (Worsley et al., 1996)"
CORRECTIONS = {
    "cluster_permutation": Correction(f"{_FORMED}, and their extent is {_PERMUTED}.", [_WINKLER]),
    "cluster_mass": Correction(f"{_FORMED}, and their mass is {_PERMUTED}.", [_WINKLER]),
    "peak_permutation": Correction(f"Each voxel is {_PERMUTED}.", [_WINKLER], spatial=False),
    "tfce": Correction(
        f"Threshold-free cluster enhancement (Smith & Nichols, 2009) is {_PERMUTED}.",
        [_WINKLER, _SMITH],
    ),
    "cluster_rft": Correction(f"{_FORMED}, and their extent is {_FIELDS}.", [_WORSLEY]),
    "peak_rft": Correction(
        f"Each voxel is {_FIELDS}, or by Bonferroni's bound if lower.", [_WORSLEY]
    ),
    "cluster_simulation": Correction(
        f"{_FORMED}, and their extent is {_ERROR} by {{permutations:,}} simulations of noise with "
        "a {acf} autocorrelation fitted to the residuals (Cox et al., 2017).",
        [_COX],
    ),
    "fdr": Correction(
        "The false discovery rate over voxels is held at {level:g} (Benjamini & Hochberg, 1995).",
        [_BENJAMINI],
        spatial=False,
    ),
    "none": Correction(
        "Maps are thresholded at p < {cluster_p:g}, uncorrected.", [], spatial=False
    ),
}
