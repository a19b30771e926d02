"""The participants that a replication needs, allowing for how its effects were chosen."""

import numpy as np
import scipy  # which imports its parts when they are first used

from latentbold.core.errors import InputError

ASSURANCE = 0.6
_LARGEST_SAMPLE = 10**9


def sample_size(effect_size: float, level: float = 0.05, power: float = 0.8) -> int:
    """The participants that a one-tailed one-sample t test needs to detect Cohen's d."""
    if not (0 < level < power < 1 and 0 < abs(effect_size) < np.inf):
        raise InputError("A sample size needs a finite, non-zero effect and 0 < level < power < 1.")
    size = abs(effect_size)
    # The z test needs fewer than the t test, so counting up from it takes only a few steps.
    n = max(2, int(((scipy.special.ndtri(power) - scipy.special.ndtri(level)) / size) ** 2))
    while n < _LARGEST_SAMPLE:
        if (
            scipy.stats.nct.sf(scipy.special.stdtrit(n - 1, 1 - level), n - 1, size * np.sqrt(n))
            >= power
        ):
            break
        n += 1
    return n


def unselected_effect(t: float, n: int, dof: float, threshold: float) -> float:
    """Estimate Cohen's d from a t value that is known only because it exceeded `threshold`.

    Among such studies, the true effect is at least this large in 60% (Taylor and Muller, 1996). It
    is 0 where even no effect would give a t so high in 40% of such studies.
    """
    t = max(abs(t), threshold)

    def excess(centre: float) -> float:
        beyond, selected = scipy.stats.nct.sf([t, threshold], dof, centre)
        return float(beyond / selected - (1 - ASSURANCE))

    if excess(0) >= 0:
        return 0.0
    return float(scipy.optimize.brentq(excess, 0, 2 * t + 10) / np.sqrt(n))
