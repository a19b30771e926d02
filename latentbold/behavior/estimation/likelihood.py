"""Evaluate and minimise a model's likelihood over many spans of trials, on threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentbold.behavior.data.sample import Sample
from latentbold.behavior.modeling import kernels

_LEAST_TRIALS_A_THREAD = 20_000


@dataclass(frozen=True)
class Minima:
    """Where each search ended, its value, and whether it converged."""

    points: np.ndarray
    values: np.ndarray
    converged: np.ndarray

    @property
    def best(self) -> "Minima":
        """Of each span's searches, the one that ended lowest."""
        at = np.arange(len(self.values)), self.values.argmin(axis=1)
        return Minima(self.points[at], self.values[at], self.converged[at])


@dataclass(frozen=True)
class Likelihood:
    """A sample's negative log-likelihood as a function of the optimiser's coordinates.

    A span is a row (first trial, number of trials) of the sample's records.
    """

    sample: Sample
    bounded: bool
    threads: int = 1

    def at(self, spans: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Evaluate each span at its own points, given as (spans, points, parameters)."""
        points, results = np.ascontiguousarray(points), np.empty(points.shape[:2])

        def work(task: Any, rows: slice) -> None:
            kernels.evaluate(self.sample.loop, task, spans[rows], points[rows], results[rows])

        self._share(work, spans, points.shape[1])
        self._raise_faults(spans[:, None], points, results)
        return results

    def minimise(
        self,
        spans: np.ndarray,
        starts: np.ndarray,
        inverses: np.ndarray,
        prior: np.ndarray | None = None,
    ) -> Minima:
        """Search from each span's starts, given as (spans, starts, parameters).

        `inverses` are first guesses at the inverse Hessians; `prior` holds means and precisions.
        """
        n, m, k = starts.shape
        each, points = np.repeat(spans, m, axis=0), starts.reshape(n * m, k).copy()
        inverses = np.broadcast_to(inverses, (n, m, k, k)).reshape(n * m, k, k).copy()
        results = np.empty((n * m, 2))
        rules = (np.zeros((2, k)), 0.4, 1e-8) if prior is None else (prior, 2.0, 1e-7)

        def work(task: Any, rows: slice) -> None:
            arrays = each[rows], points[rows], inverses[rows], results[rows]
            kernels.descend(self.sample.loop, task, *arrays, np.zeros((4, k)), *rules)

        self._share(work, each, 10 * k)
        self._raise_faults(each, points, results[:, 0])
        values, converged = results.reshape(n, m, 2).transpose(2, 0, 1)
        return Minima(points.reshape(n, m, k), values, converged > 0)

    def _share(self, work: Callable[[Any, slice], None], spans: np.ndarray, passes: int) -> None:
        """Deal rows out to the threads. Each row's result is the same wherever it runs."""
        sample, scales = self.sample, self.sample.space.scales(bounded=self.bounded)

        def run(rows: slice) -> None:
            scratch = sample.space.table({}), *sample.scratch()
            work((sample.words, scales, sample.space.index, *scratch), rows)

        size = int(spans[:, 1].sum()) * passes // _LEAST_TRIALS_A_THREAD
        parts = min(4 * self.threads, len(spans), size // 4)
        if self.threads == 1 or parts < 2:
            return run(slice(None))
        edges = np.linspace(0, len(spans), parts + 1).astype(int)
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(run, map(slice, edges[:-1], edges[1:])))

    def _raise_faults(self, spans: np.ndarray, points: np.ndarray, values: np.ndarray) -> None:
        """Explain an exception inside the step, which the loop reports as minus infinity."""
        if (faults := np.isneginf(values)).any():
            first, count = np.broadcast_to(spans, (*values.shape, 2))[faults][0]
            space = self.sample.space
            found = space.to_natural(points[faults][:1], bounded=self.bounded)[0]
            records = self.sample.records[first : first + count]
            self.sample.trace(records, dict(zip(space.free, found, strict=True)))
