"""Draw what the options that were not chosen would have paid.

The record shows only the chosen option's outcome, and people choose options while they pay well,
so resampling recorded outcomes gives a kinder and more streaky task than the real one. Unless the
task's schedule is stated, the options' mean outcomes are taken to be AR(1) processes, equally
correlated with each other and seen through noise. The parameters are fitted to the whole study,
which choice does not bias, and each participant's courses are drawn from their posterior.
"""

import math

import numpy as np
from numba import njit
from scipy import optimize

from latentbold.behavior.data.sample import Sample

_MOST_COUPLED = 6  # more options than this are taken to be independent


def _causes(sample: Sample, role: str, records: np.ndarray) -> np.ndarray:
    """Number each trial's combination of the levels that an input results from; -1 for n/a."""
    causes = sample.model.inputs[role].causes
    sizes = [len(sample.coding.levels[cause]) for cause in causes]
    levels = np.array([records[cause] for cause in causes])
    return np.where(levels.min(axis=0) < 0, -1, np.ravel_multi_index(tuple(levels), sizes, "clip"))


@njit(cache=True, nogil=True)
def _filter(
    seen: np.ndarray,
    kept: np.ndarray,
    noise: float,
    prior: np.ndarray,
    means: np.ndarray,
    spreads: np.ndarray,
) -> float:
    """Run a Kalman filter over (trials, sets, series), and return the negative log-likelihood.

    Each set is a zero-mean process with covariance `prior`, of which each trial keeps `kept`.
    """
    nll, size, gain = 0.0, len(prior), np.empty(len(prior))
    for t in range(seen.shape[0]):
        for k in range(seen.shape[1]):
            for i in range(size):
                means[t, k, i] = kept[t] * means[t - 1, k, i]
                for j in range(size):
                    excess = spreads[t - 1, k, i, j] - prior[i, j]
                    spreads[t, k, i, j] = prior[i, j] + kept[t] * kept[t] * excess
            for shown in range(size):
                if math.isnan(seen[t, k, shown]):
                    continue
                error = seen[t, k, shown] - means[t, k, shown]
                total = spreads[t, k, shown, shown] + noise
                nll += 0.5 * (math.log(total) + error * error / total)
                for i in range(size):
                    gain[i] = spreads[t, k, i, shown] / total
                for i in range(size):
                    means[t, k, i] += gain[i] * error
                    for j in range(size):
                        spreads[t, k, i, j] -= gain[i] * gain[j] * total
    return nll


class StatedPayoffs:
    """Each option's outcome, from the columns that the fit's `payoffs` names."""

    def __init__(self, sample: Sample) -> None:
        self._sample, options = sample, sample.coding.levels["choice"]
        self._stated = np.concatenate(
            [np.transpose([one.payoffs[key] for key in options]) for one in sample.trials.values()]
        )
        outcome, choice = sample.records["outcome"], sample.records["choice"]
        errors = (outcome - self._stated[np.arange(len(choice)), choice])[choice >= 0]
        self._errors = errors[~np.isnan(errors)]
        self._values = np.unique(outcome[(choice >= 0) & ~np.isnan(outcome)])

    def draw(self, participant: str, copies: int, rng: np.random.Generator) -> np.ndarray:
        """Return (copies, trials, options), keeping what was recorded and what was hidden.

        Columns that match every recorded outcome are used as they are. Otherwise they are the
        chances of the better of two outcomes, if they can be, or else means, to which the recorded
        outcomes' own errors are added.
        """
        first, count = self._sample.spans[self._sample.position[participant]]
        stated, records = self._stated[first : first + count], self._sample.of(participant)
        shape = copies, *stated.shape
        chances = not ((self._stated < 0) | (self._stated > 1)).any() and len(self._values) == 2
        if chances and self._errors.any():
            drawn = self._values[(rng.random(shape) < stated).astype(int)]
        else:
            drawn = stated + rng.choice(self._errors, shape)
        recorded = records["outcome"][:, None]
        kept = np.isnan(recorded) | (records["choice"][:, None] == np.arange(shape[2]))
        return np.where(kept, recorded, drawn)


class InferredPayoffs:
    """One input's values under every combination of its causes, as far as the data tell."""

    def __init__(self, sample: Sample, role: str) -> None:
        self._sample, self._role = sample, role
        records, causes = sample.records, sample.model.inputs[role].causes
        self._count = math.prod(len(sample.coding.levels[cause]) for cause in causes)
        self._shown = np.concatenate([one.present(role) for one in sample.trials.values()])
        self._happened = _causes(sample, role, records)
        self._values = np.unique(records[role][self._shown])
        self._discrete = role in sample.coding.levels or len(self._values) <= 2
        self._fresh = records["_reset"] > 0
        self._fresh[sample.spans[:, 0]] = True

        rows = np.flatnonzero(self._shown & (self._happened >= 0))
        observed = records[role][rows, None]
        if self._discrete:  # one series for the chance of each value; of two, one is enough
            observed = observed == self._values[len(self._values) == 2 :]
        self._origin, self._unit = observed.mean(), observed.std() or 1.0
        seen = np.full((len(records), self._count, observed.shape[1]), np.nan)
        seen[rows, self._happened[rows]] = (observed - self._origin) / self._unit
        coupled = self._count if observed.shape[1] == 1 and self._count <= _MOST_COUPLED else 1
        self._fit(seen.reshape(len(records), -1, coupled))

    def _fit(self, seen: np.ndarray) -> None:
        size = seen.shape[2]
        self._means, self._spreads = np.zeros(seen.shape), np.zeros((*seen.shape, size))
        together = np.full((size, size), 1 / size)

        def nll(x: np.ndarray) -> float:
            """Take the mean, then logs: shared, own and noise variance, and the rate of change."""
            self._centre, (shared, own, self._noise, change) = x[0], np.exp(x[1:])
            self._prior = shared * together + own * (np.eye(size) - together)
            self._kept = (1 - change) * ~self._fresh
            process = self._kept, self._noise, self._prior
            return _filter(seen - self._centre, *process, self._means, self._spreads)

        bounds = [(-5, 5), (-10, 3), (-10, 3), (-10, 3), (-12, -1)]
        nll(optimize.minimize(nll, [0, -1.5, -1.5, -0.3, -3.5], bounds=bounds, tol=1e-7).x)

    def draw(self, participant: str, copies: int, rng: np.random.Generator) -> np.ndarray:
        """Return (copies, trials, combinations), keeping what was recorded and what was hidden."""
        first, count = self._sample.spans[self._sample.position[participant]]
        own = slice(first, first + count)
        course = self._courses(own, copies, rng).reshape(count, copies, self._count, -1)
        level = self._origin + self._unit * course
        if not self._discrete:
            noisy = rng.normal(level[..., 0], self._unit * math.sqrt(self._noise))
            index = np.searchsorted((self._values[1:] + self._values[:-1]) / 2, noisy)
        elif len(self._values) == 2:
            index = (rng.random(level.shape) < level)[..., 0].astype(int)
        else:
            steps = np.maximum(level, 1e-9).cumsum(axis=-1)
            index = (steps < rng.random((*level.shape[:-1], 1)) * steps[..., -1:]).sum(axis=-1)
        kept = ~self._shown[own, None] | (self._happened[own, None] == np.arange(self._count))
        recorded = self._sample.records[self._role][own, None]
        return np.where(kept, recorded, self._values[index.swapaxes(0, 1)])

    def _courses(self, own: slice, copies: int, rng: np.random.Generator) -> np.ndarray:
        """Sample the processes backwards from the filter's estimates."""
        means, spreads = self._means[own][..., None], self._spreads[own]
        kept = np.append(self._kept[own][1:], 0).reshape(-1, 1, 1, 1)
        pull = kept * spreads @ np.linalg.inv(self._prior + kept**2 * (spreads - self._prior))
        variances, axes = np.linalg.eigh(spreads - kept * pull @ spreads)
        root = axes * np.sqrt(np.maximum(variances, 0))[..., None, :]
        course = means - kept * pull @ means + root @ rng.normal(size=(*means.shape[:3], copies))
        for t in range(len(means) - 2, -1, -1):
            course[t] += pull[t] @ course[t + 1]
        return self._centre + np.moveaxis(course, -1, 1)
