"""Which participants share a prior in a hierarchical fit."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, listing

LEAST_FOR_A_PRIOR = 5


def members_of(names: Sequence[str], groups: Mapping[str, str] | None) -> dict[str, np.ndarray]:
    """Mark the participants of each group; without groups, there is one named "all"."""
    levels = np.array(["all" if groups is None else groups[name] for name in names])
    return {level: levels == level for level in sorted(set(levels.tolist()))}


def require_priors(names: Sequence[str], groups: Mapping[str, str] | None, label: str) -> None:
    """Refuse a participant without a group, and a prior with too few participants."""
    if groups is not None and (absent := [name for name in names if pd.isna(groups.get(name))]):
        raise InputError(
            f"{label}.prior_by: that column gives no single level for {listing(absent)}. Fill it "
            "in, or exclude them."
        )
    for level, marks in members_of(names, groups).items():
        if marks.sum() < LEAST_FOR_A_PRIOR:
            who = "the study has" if groups is None else f"level '{level}' of prior_by has"
            shared = (
                "" if groups is None else ' Or share one prior knowingly, with prior_by = "none".'
            )
            raise InputError(
                f"{label}: a hierarchical fit needs at least {LEAST_FOR_A_PRIOR} participants to "
                f"estimate its prior, and {who} only {marks.sum()}. Use the method "
                '"individual" (each participant alone) or "pooled" (one set of parameters for all).'
                + shared
            )
