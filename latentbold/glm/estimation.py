"""One GLM's progress through a participant's runs."""

import numpy as np

from latentbold.glm.combine import Pool
from latentbold.glm.model import Estimate, Model
from latentbold.glm.noise import estimate_noise
from latentbold.glm.pass_band import pass_band, within
from latentbold.glm.regression import RunFit, regress
from latentbold.glm.series import Flags, Mapper, Series, cosine_transform
from latentbold.stats.estimability import Estimability, Floats


class Regression:
    """Measures each run, and then adds the measurements up in the order of the runs.

    Attributes
    ----------
    pass_bands : for each run that was low-pass filtered, the share of its frequencies fitted.
    """

    def __init__(self, model: Model, n_voxels: int) -> None:
        self.settings = model
        self.pass_bands: dict[int, float] = {}
        self.space = Estimability(model.designs, model.task if model.runs == "concatenate" else ())
        self.pools = [Pool(p, model.combine, n_voxels) for p in self.space.plan(model.contrasts)]

    def measure(self, run: int, series: Series, scale: Floats, mapper: Mapper) -> RunFit | None:
        """Fit one run, unless no contrast draws on it."""
        weights = [p.pooling.shares[run].weights for p in self.pools if run in p.pooling.shares]
        if not weights:
            return None
        basis = cosine_transform(self.space.runs[run].basis)
        rows, band = np.vstack(weights), pass_band(series, basis, self.settings.noise_model)
        if band < series.n_volumes:
            self.pass_bands[run] = band / series.n_volumes
            basis, turn = within(basis, band)
            series, rows = series.lowest(band), rows @ turn
        noise = estimate_noise(series, basis, self.settings.noise_model, mapper)
        return regress(series, scale, basis, rows, noise, mapper)

    def add(self, run: int, fit: RunFit | None, mapper: Mapper) -> None:
        """Take in what :meth:`measure` gave for the next run."""
        start = 0
        for pool in self.pools:
            if fit and (share := pool.pooling.shares.get(run)):
                pool.add(run, fit, slice(start, start + len(share.of)), mapper)
                start += len(share.of)

    def estimates(self, mask: Flags, mapper: Mapper) -> dict[str, Estimate]:
        """Give each contrast over all runs."""
        f_tests = [name for name, rows in self.settings.contrasts.items() if len(rows) > 1]
        found = dict(pair for pool in self.pools for pair in pool.estimates(mask, f_tests, mapper))
        return {name: found[name] for name in self.settings.contrasts}
