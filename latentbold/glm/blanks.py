"""Blank volumes are missing data: like censored ones, each gets a regressor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError
from latentbold.glm.model import Model
from latentbold.stats.estimability import FEWEST_DOF


def counted_volumes(design: pd.DataFrame) -> np.ndarray:
    """Mark the volumes that are fitted. A column with one non-zero value takes its volume out."""
    filled = design.to_numpy(float) != 0
    return np.asarray(~filled[:, filled.sum(axis=0) == 1].any(axis=1))


def without_blanks(model: Model, blank: Sequence[Sequence[int]]) -> Model:
    """Take these volumes of each run out of a GLM's fit."""
    if not any(blank):
        return model
    designs = []
    for design, volumes in zip(model.designs, blank, strict=True):
        counted = counted_volumes(design)
        new = [volume for volume in volumes if counted[volume]]
        if len(design) - len(new) - design.shape[1] < FEWEST_DOF:
            raise InputError("too few volumes are left to estimate the noise.")
        indicators = np.arange(len(design))[:, None] == np.array(new, int)
        added = pd.DataFrame(indicators, design.index, [f"blank_{volume}" for volume in new], float)
        designs.append(pd.concat([design, added], axis="columns"))
    return replace(model, designs=designs)


def stretches(volumes: Sequence[int]) -> list[str]:
    """Word volumes, counted from 0, as stretches counted from 1: "3", "101 to 150"."""
    parts = np.split(np.add(volumes, 1), np.flatnonzero(np.diff(volumes) > 1) + 1)
    return [f"{part[0]} to {part[-1]}" if len(part) > 1 else str(part[0]) for part in parts]
