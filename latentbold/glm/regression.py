"""Fit one design to one run, in blocks of voxels that share a noise estimate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from nilearn.glm import OLSModel
from numpy.typing import NDArray

from latentbold.glm.noise import Noise
from latentbold.glm.series import Flags, Mapper, Series, Singles
from latentbold.stats.estimability import Floats

_BLOCK = 256


@dataclass(frozen=True)
class RunFit:
    """Estimates from one run: a voxel's covariance is its class's times its dispersion."""

    estimates: Singles
    dispersion: Singles
    noise: Noise
    covariances: Floats
    usable: Flags
    dof: int


class _FullRankModel(OLSModel):
    """nilearn's least squares, for a whitened orthonormal basis, which is well conditioned.

    nilearn would take two singular value decompositions. They are slow, and can fail to converge
    on hundreds of almost equal singular values.
    """

    def initialize(self, design: Floats) -> None:
        self.design = self.whitened_design = design
        self.normalized_cov_beta = np.linalg.inv(design.T @ design)
        self.calc_beta = self.normalized_cov_beta @ design.T
        self.df_total, self.df_model = design.shape
        self.df_residuals = self.df_total - self.df_model


def for_each_class(
    noise: Noise, work: Callable[[Floats, list[NDArray[np.intp]]], Floats], mapper: Mapper
) -> Floats:
    """Stack ``work(whitener, blocks of voxel numbers)`` over the classes."""
    order = np.argsort(noise.labels, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(noise.labels))[:-1])
    blocks = [np.array_split(voxels, -(-len(voxels) // _BLOCK)) for voxels in members]
    return np.stack(list(mapper(work, noise.spectra**-0.5, blocks)))


def regress(
    series: Series, scale: Floats, basis: Floats, weights: Floats, noise: Noise, mapper: Mapper
) -> RunFit:
    """Estimate ``weights`` times the coefficients of ``basis`` by generalised least squares.

    ``basis`` is a design of full rank, after the cosine transform.
    """
    estimates = np.empty((len(scale), len(weights)), np.float32)
    dispersion = np.empty(len(scale), np.float32)
    # Giving the mean back only matters to a contrast on the constant, and costs one row.
    level = series.mean.astype(float) * np.sqrt(series.n_volumes)

    def one_class(whitener: Floats, blocks: list[NDArray[np.intp]]) -> Floats:
        model = _FullRankModel(basis * whitener[:, None])
        for voxels in blocks:
            whitened = np.multiply(series.coefficients[voxels].T, whitener[:, None], order="C")
            whitened[0] += level[voxels] * whitener[0]
            result = model.fit(whitened)
            estimates[voxels] = (weights @ result.theta * scale[voxels]).T
            dispersion[voxels] = result.dispersion * scale[voxels] ** 2
        return result.vcov(matrix=weights, dispersion=1.0)

    covariances = for_each_class(noise, one_class, mapper)
    usable = series.usable & (dispersion > 0)
    dispersion[~usable] = 1
    dof = basis.shape[0] - basis.shape[1]
    return RunFit(estimates, dispersion, noise, covariances, usable, dof)
