"""Combine runs as they arrive, keeping sums and never a run's estimates."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from nilearn.glm import Contrast
from numpy.typing import NDArray
from scipy.special import ndtri

from latentbold.glm.model import Estimate
from latentbold.glm.regression import RunFit
from latentbold.glm.series import Flags, Mapper, Singles
from latentbold.stats.estimability import Floats, Pooling

_NUMBERS_A_TASK = 200_000


@dataclass(frozen=True)
class _Term:
    """One run's matrix at each voxel, stored as one for each noise class and a factor a voxel."""

    matrices: Floats
    labels: NDArray[np.uint8]
    dispersion: Singles
    uncertainty: float


class Pool:
    """Estimates of the same parameters from several runs.

    By precision, this is generalised least squares on the runs' estimates, which for shared task
    regressors equals one fit to the concatenated runs. With equal weights it is their mean or,
    for concatenated runs, the fit that gives all runs one variance.
    """

    def __init__(self, pooling: Pooling, combine: str, n_voxels: int) -> None:
        self.pooling = pooling
        self.averaged = combine == "equal" and pooling.how != "concatenated"
        self.one_variance = combine == "equal" and not self.averaged
        # The power of its dispersion that multiplies a run's matrix: covariance, or information.
        self.power = 1 if self.averaged else 0 if self.one_variance else -1
        self.size = next(iter(pooling.shares.values())).of.shape[1]
        self.total = np.zeros((n_voxels, self.size))
        self.squares = np.zeros(n_voxels if self.one_variance else 0)
        self.usable = np.ones(n_voxels, bool)
        self.terms: list[_Term] = []
        self.dof = 0
        step = max(_NUMBERS_A_TASK // self.size**2, 16)
        self.chunks = [slice(start, start + step) for start in range(0, n_voxels, step)]

    def add(self, run: int, fit: RunFit, columns: slice, mapper: Mapper) -> None:
        """Take in a run, whose estimates for this pool are ``columns`` of ``fit``."""
        of, labels = self.pooling.shares[run].of, fit.noise.labels
        covariances = fit.covariances[:, columns, columns]
        inner = covariances if self.averaged else np.linalg.inv(covariances)

        def some(chunk: slice) -> None:
            weighted = estimates = fit.estimates[chunk, columns].astype(float)
            if not self.averaged:
                weighted = np.einsum("vij,vj->vi", inner[labels[chunk]], estimates)
                weighted *= fit.dispersion[chunk, None] ** self.power
            if self.one_variance:
                self.squares[chunk] += (weighted * estimates).sum(axis=1)
                self.squares[chunk] += fit.dispersion[chunk] * float(fit.dof)
            self.total[chunk] += weighted @ of

        list(mapper(some, self.chunks))
        self.terms.append(_Term(of.T @ inner @ of, labels, fit.dispersion, fit.noise.uncertainty))
        self.usable &= fit.usable
        self.dof += fit.dof + (len(of) if self.one_variance else 0)

    def estimates(
        self, mask: Flags, f_tests: Collection[str], mapper: Mapper
    ) -> Iterator[tuple[str, Estimate]]:
        """Give each contrast's maps."""
        dof = self.dof - (self.size if self.one_variance else 0)
        inflation = self._inflation()
        parts = list(mapper(lambda chunk: self._solve(chunk, dof), self.chunks))

        def finish(name: str) -> Estimate:
            effect, variance = (
                np.concatenate([part[name][which] for part in parts]) for which in (0, 1)
            )
            maps = (_f_maps if name in f_tests else _t_maps)(effect, variance * inflation, dof)
            return Estimate.gather(mask, self.usable, maps, dof)

        names = list(self.pooling.contrasts)
        return zip(names, mapper(finish, names), strict=True)

    def _solve(self, chunk: slice, dof: int) -> dict[str, tuple[Floats, Floats]]:
        """Give each contrast's effects, decorrelated if it has several, and their variance."""
        matrix = np.zeros((len(self.total[chunk]), self.size, self.size))
        for term in self.terms:
            part = term.matrices[term.labels[chunk]]
            part *= term.dispersion[chunk, None, None] ** self.power
            matrix += part
        rows = np.vstack(list(self.pooling.contrasts.values()))
        total, factor = self.total[chunk], np.ones(len(matrix))
        if self.averaged:
            rows = rows @ np.linalg.inv(sum(s.of.T @ s.of for s in self.pooling.shares.values()))
            effects, spread = total @ rows.T, matrix @ rows.T
        else:
            inverse = 1 / matrix if self.size == 1 else np.linalg.inv(matrix)
            solution = np.einsum("vij,vj->vi", inverse, total)
            effects, spread = solution @ rows.T, inverse @ rows.T
            if self.one_variance:
                factor = (self.squares[chunk] - (solution * total).sum(axis=1)) / dof
        found: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        start = 0
        for name, contrast in self.pooling.contrasts.items():
            own = slice(start, start + len(contrast))
            start = own.stop
            covariance = np.einsum("ij,vjk->vik", rows[own], spread[:, :, own])
            if len(contrast) == 1:
                found[name] = effects[:, own].copy(), covariance[:, 0, 0] * factor
            else:
                root = np.linalg.cholesky(covariance)
                found[name] = np.linalg.solve(root, effects[:, own, None])[:, :, 0], factor
        return found

    def _inflation(self) -> float:
        """Allow for weights that are themselves estimates (Meier's correction)."""
        if self.power != -1 or not self.usable.any():
            return 1.0
        typical = [
            term.matrices.mean(axis=0) / np.median(term.dispersion[self.usable])
            for term in self.terms
        ]
        shares = np.linalg.solve(sum(typical), np.stack(typical))
        mixing = np.trace(shares - shares @ shares, axis1=1, axis2=2) / self.size
        return float(1 + 2 * mixing @ [term.uncertainty for term in self.terms])


def _f_maps(effects: Floats, variance: Floats, dof: int) -> dict[str, Floats]:
    test = Contrast(effects.T, variance, dof=dof, stat_type="F")
    return {"F": test.stat(), "z": test.z_score()}


def _t_maps(effects: Floats, variance: Floats, dof: int) -> dict[str, Floats]:
    effect = effects[:, 0]
    # By symmetry one tail serves both signs, which halves the cost of z.
    test = Contrast(np.abs(effect), variance, dof=dof)
    z = -ndtri(np.maximum(test.p_value(), 1e-300))
    sign = np.sign(effect)
    return {"effect": effect, "variance": variance, "t": sign * test.stat_, "z": sign * z}
