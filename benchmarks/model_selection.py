"""Time voxel-wise model selection on simulated evidence.

Run: python benchmarks/model_selection.py
"""

import time

import numpy as np

from latentbold.group import random_effects

PARTICIPANTS, GLMS, VOXELS = 30, 3, 120_000

if __name__ == "__main__":
    print(f"{PARTICIPANTS} participants, {GLMS} GLMs, {VOXELS} voxels, 2 threads")
    for spread in (0.3, 3, 30):  # weak evidence takes the most iterations
        evidence = np.random.default_rng(0).normal(-3000, spread, (PARTICIPANTS, GLMS, VOXELS))
        start = time.perf_counter()
        random_effects(evidence, threads=2)
        print(f"log evidences with SD {spread}: {time.perf_counter() - start:.1f} s")
