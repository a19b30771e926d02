"""The product that holds a participant's rivals: their correlations, and their regressors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from latentbold.behavior.data.setup import Setup
from latentbold.core.errors import blame
from latentbold.regressors.rivals import Correlation
from latentbold.store.design_inputs import DesignInputs
from latentbold.store.fits import Origins
from latentbold.store.products import OutFile, Product
from latentbold.store.records import Work


class SavedControl(Product):
    """A `Control`, with its regressors for all runs end to end in one file."""

    rival: str
    contrasts: list[str]
    automatic: bool
    state: str
    columns: list[str] = []
    file: OutFile | None = None

    def regressors(self, lengths: Sequence[int]) -> list[pd.DataFrame]:
        """Read the regressors of each run, given the runs' lengths."""
        if self.file is None:
            return []
        runs = np.split(np.load(self.file), np.cumsum(lengths)[:-1])
        return [pd.DataFrame(run, columns=self.columns).loc[:, run.any(axis=0)] for run in runs]


class SavedRivals(Product):
    """The rivals of one GLM's modulators, and the controls of the hypotheses on them."""

    KIND = "rivals"
    correlations: list[Correlation]
    controls: list[SavedControl]


def save_rivals(
    work: Work,
    inputs: DesignInputs,
    fits: dict[str, tuple[Setup, Origins]],
    named: dict[str, list[str]],
) -> SavedRivals:
    """`named` has the contrasts to control, each with the rivals that the plan names."""
    named = {name: own for name, own in named.items() if name in inputs.design.contrasts}
    with blame("A hypothesis's rivals"):
        rivals = inputs.rivals(fits)
        correlations, controls = list(rivals.correlations(named)), rivals.controls(named)
    saved = []
    for control in controls:
        keys = control._asdict()
        regressors = keys.pop("regressors")
        table = pd.concat(regressors).fillna(0) if regressors else pd.DataFrame()
        file = work.array(table.to_numpy(float)) if table.size else None
        saved.append(SavedControl(**keys, columns=list(table), file=file))
    return SavedRivals(correlations=correlations, controls=saved)
