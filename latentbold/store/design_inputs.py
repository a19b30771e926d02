"""What a participant's design is made from: their events, runs and saved fits."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold.behavior.data.coding import Coding
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.latents import made_from, with_latents
from latentbold.core.settings import Kind
from latentbold.dataset.sources import EventSource, RunSource
from latentbold.plan.first_level import Variant
from latentbold.regressors.building import Design
from latentbold.regressors.rivals import Rivals
from latentbold.regressors.selection import RunTiming
from latentbold.regressors.settings import DesignSpec
from latentbold.store.fits import Origins, read_fit
from latentbold.tables.syntax import fold


@dataclass(frozen=True)
class FitLatents:
    """A participant's saved fit, and for a sweep the model and the values to run it at."""

    file: Path
    swept: tuple[Setup, Coding, dict[str, float]] | None = None

    def read(self, events: pd.DataFrame) -> pd.DataFrame:
        """Give each row of the events its latents."""
        fit = read_fit(self.file)
        if self.swept:
            from latentbold.behavior.data.sample import Sample

            setup, coding, values = self.swept
            sample = Sample({"own": Trials(events, setup)}, setup, coding)
            fit = replace(fit, latents=sample.latents("own", fit.parameters, values))
        return fit.by_row(events.index)


@dataclass(frozen=True)
class DesignInputs:
    """All that one participant's design is made from."""

    variant: Variant
    spec: DesignSpec
    runs: list[RunSource]
    events: EventSource
    derived: dict[str, str]
    latents: dict[str, FitLatents]

    @cached_property
    def design(self) -> Design:
        """The design, built from the events with the latents joined to them."""
        spec, events, used = self.spec, self.events.read(), self.spec.named(Kind.COLUMN)
        latents = {name: fit.read(events) for name, fit in self.latents.items()}
        table = with_latents(events, latents, self.derived, used)
        needed, compcor = bool(spec.confounds or spec.censor_fd), "compcor" in spec.confounds
        timings = [
            RunTiming(s.run.number, s.n_volumes, s.run.t_r, s.run.start_time, s.run.name)
            for s in self.runs
        ]
        return Design(table, timings, spec, [run.confounds(needed, compcor) for run in self.runs])

    def rivals(self, fits: dict[str, tuple[Setup, Origins]]) -> Rivals:
        """Find the rivals of the design's modulators, given its fits' models."""
        inputs: dict[str, dict[str, np.ndarray]] = {}
        for fit, (setup, origins) in fits.items():
            if any(origins.inputs.values()):
                trials = Trials(self.events.read(), setup)
                for latent, roles in origins.inputs.items():
                    own = {trials.names[role]: trials.by_row(role) for role in roles}
                    inputs[fold(latent)] = inputs[fold(f"{fit}.{latent}")] = own
        return Rivals(self.design, partial(made_from, derived=self.derived), inputs)
