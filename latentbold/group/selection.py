"""Which GLM explains a region's own signal best, if any does better than the baseline."""

from typing import Any

import numpy as np
import pandas as pd

from latentbold import group

CLEAR_WIN = 0.75  # of protected exceedance probability: three to one against all the others
STATISTICS = ("expected", "exceedance", "protected")


def select_in_region(
    evidence: pd.DataFrame, glms: list[str], baseline: str
) -> list[dict[str, Any]]:
    """Give a row for each GLM, from the region's rows with `participant_id glm cvlme`.

    Without a baseline, a region with no signal would crown whichever GLM has the fewest regressors.
    """
    if evidence.empty:
        return [{"glm": glm, "n": 0, "winner": False} for glm in glms]
    wide = evidence.pivot(index="participant_id", columns="glm", values="cvlme")[glms]
    found = group.random_effects(wide.to_numpy(float))
    return [
        {"glm": glm, "n": len(wide)}
        | {name: float(getattr(found, name)[index]) for name in STATISTICS}
        | {"winner": bool(glm != baseline and found.protected[index] > CLEAR_WIN)}
        for index, glm in enumerate(glms)
    ]


def voxel_means(evidence: np.ndarray, threads: int) -> list[float]:
    """Average each GLM's exceedance probability over voxels, as some papers do.

    `evidence` is participants by GLMs by voxels. Voxels without signal favour the smallest GLM.
    """
    if evidence.shape[2] == 0:
        return [np.nan] * evidence.shape[1]
    return list(group.random_effects(evidence, threads=threads).exceedance.mean(axis=1).tolist())
