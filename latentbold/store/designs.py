"""The products of the design steps, and the tables that hold design matrices."""

import csv
import io
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from latentbold.core.files import label, natural
from latentbold.regressors.absences import Absence
from latentbold.regressors.building import Vif
from latentbold.regressors.exclusions import BrokenRule
from latentbold.regressors.selection import RunTiming
from latentbold.store.names import shortened
from latentbold.store.products import OutFile, Product
from latentbold.store.rivals import SavedRivals
from latentbold.tables.text import guard


class Screening(Product):
    """The runs that the exclusion rules leave a participant, and the table of their motion."""

    KIND = "exclusions"
    kept: list[int]
    broken: list[BrokenRule]
    motion: OutFile | None


class Matrices(Product):
    """A design's tables: one for each run, or one for all. `columns` are each run's regressors."""

    files: list[OutFile]
    task: list[str]
    runs: list[RunTiming]
    columns: list[list[str]]

    def read(self) -> list[pd.DataFrame]:
        """Read one matrix for each run."""
        tables = [pd.read_csv(path, sep="\t", dtype=float).to_numpy() for path in self.files]
        if len(tables) < len(self.runs):
            tables = self._unstack(tables[0])
        return [pd.DataFrame(t, columns=own) for t, own in zip(tables, self.columns, strict=True)]

    def _unstack(self, stacked: np.ndarray) -> list[np.ndarray]:
        """The task's columns come first, and then each run's other columns in turn."""
        tables, row, column = [], 0, len(self.task)
        for run, names in zip(self.runs, self.columns, strict=True):
            shared = [self.task.index(name) for name in names if name in self.task]
            own = range(column, column + len(names) - len(shared))
            tables.append(stacked[row : row + run.n_volumes, [*shared, *own]])
            row, column = row + run.n_volumes, own.stop
        return tables


class SavedDesign(Product):
    """One participant's design for one variant of a GLM.

    Attributes
    ----------
    routine
        The decisions that hold for all of the participant's runs, which are told once for everyone.
    """

    KIND = "design"
    matrices: Matrices
    contrasts: dict[str, list[dict[str, float]]]
    modulator_sd: dict[str, float | None]
    vifs: list[Vif] = []
    absences: list[Absence] = []
    routine: list[str] = []


class ParticipantDesigns(Product):
    """A participant's designs, by the name of their variant; none if the rules left them out."""

    participant: str
    screening: Screening
    designs: dict[str, SavedDesign]
    rivals: dict[str, SavedRivals] = {}


class DesignReview(Product):
    """The designs have passed their checks, and these participants remain."""

    remaining: list[str]
    vifs: OutFile | None = None


class Exported(Product):
    """A design has been written for FSL and SPM."""

    KIND = "export"


def design_files(root: Path, glm: str, participant: str) -> list[Path]:
    """Find a participant's design tables by their names alone."""
    spellings = {label(glm), shortened(label(glm))}
    found = [
        p for each in spellings for p in (root / participant).glob(f"*_model-{each}_design.tsv")
    ]
    return sorted(found, key=lambda path: natural(path.name))


def matrix_text(matrix: pd.DataFrame) -> str:
    """Format numbers several times faster than a general table writer can."""
    stream = io.StringIO()
    csv.writer(stream, delimiter="\t", lineterminator="\n").writerow(map(guard, matrix.columns))
    for rows in np.array_split(matrix.to_numpy(), len(matrix) // 50 + 1):
        filled = rows.any(axis=0)
        line = "\t".join(np.where(filled, "%.15g", "0").tolist()) + "\n"
        stream.write((line * len(rows)) % tuple(rows[:, filled].ravel().tolist()))
    return stream.getvalue()


def vif_table(glms: Collection[str], remain: list[ParticipantDesigns]) -> pd.DataFrame:
    """Join the VIFs of these participants' designs."""
    rows = [
        (own.participant, vif.run, glm, *vif[1:])
        for own in remain
        for glm in glms
        for vif in own.designs[glm].vifs
    ]
    columns = ["participant_id", "run", "glm", *Vif._fields[1:]]
    return pd.DataFrame(rows, columns=columns).astype({"run": "Int64", "vif": float})


def rival_table(remain: list[ParticipantDesigns]) -> pd.DataFrame:
    """Join the correlations of these participants' modulators with their rivals."""
    return pd.DataFrame(
        {"participant_id": own.participant, "glm": glm, **row._asdict()}
        for own in remain
        for glm, found in own.rivals.items()
        for row in found.correlations
    )
