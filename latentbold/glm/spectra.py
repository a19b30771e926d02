"""The noise spectra among which each voxel's is sought."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from latentbold.stats.estimability import Floats

# Real BOLD noise has passed through the haemodynamic response, and often falls faster than AR(1).
_STEEPNESS = (1, 1.4, 2)


def _ar1(rho: Floats, sine: Floats, steepness: float = 1.0) -> Floats:
    """Spectra of unit variance. A steepness of 1 is AR(1); more falls faster past the knee."""
    knee = (4 * rho / (1 - rho) ** 2)[:, None] * sine**2
    spectra = 1 / (1 + (knee if steepness == 1 else knee**steepness))
    return spectra / spectra.mean(axis=1, keepdims=True)


def _with_white(coloured: Floats, shares: Floats) -> Floats:
    mixed = (1 - shares)[:, None, None] * coloured + shares[:, None, None]
    return mixed.reshape(-1, coloured.shape[1])


@lru_cache(maxsize=8)
def candidates(model: str, n_volumes: int) -> Floats:
    """Return one spectrum a row, at the frequencies of the run's cosine transform."""
    sine = np.sin(np.pi * np.arange(n_volumes) / (2 * n_volumes))
    plain = _ar1(np.tanh(np.arange(-1.2, 2.7, 0.025 if model == "ar1" else 0.05)), sine)
    if model == "ar1":
        return plain
    rho = np.tanh(np.arange(0.3, 2.5, 0.12))
    shares = np.array([0.02, 0.05, 0.09, 0.14, 0.2, 0.27, 0.35, 0.44, 0.53, 0.62, 0.72, 0.82, 0.92])
    mixed = [_with_white(_ar1(rho, sine, steepness), shares) for steepness in _STEEPNESS]
    return np.vstack([plain, *mixed])
