"""Keep each participant's fit in OUT, in a form that is exact and quick to read back."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from latentbold.core.files import label
from latentbold.plan import Plan


def stored_name(plan: Plan, participant: str, fit: str) -> str:
    """Name a fit's file, relative to OUT. Individual fits have their own steps, so own names."""
    parts = fit, plan.behavior[fit].method == "individual", participant
    unique = xxhash.xxh64_hexdigest(repr(parts).encode())
    return f".fits/{label(fit)[:40]}/{label(participant)[:40]}-{unique}.npy"


@dataclass(frozen=True)
class Stored:
    """One participant's fit.

    Attributes
    ----------
    facts
        Its `parameters`, `notes` on them, `scores`, and each trial's `run` and `trial`.
    latents
        One row a trial, with `missed`.
    of_row
        The trial of each row of the events, or -1.
    """

    facts: dict[str, Any]
    latents: pd.DataFrame
    of_row: np.ndarray

    def to_bytes(self) -> bytes:
        """Write three arrays end to end: JSON, the latents and `of_row`."""
        stream = io.BytesIO()
        text = json.dumps([self.facts, list(self.latents)], default=lambda value: value.tolist())
        for array in (
            np.frombuffer(text.encode(), np.uint8),
            self.latents.to_numpy(float),
            self.of_row,
        ):
            np.save(stream, array)
        return stream.getvalue()

    @classmethod
    def read(cls, path: Path) -> "Stored":
        """Read what `to_bytes` wrote."""
        with path.open("rb") as stream:
            text, values, of_row = (np.load(stream) for _ in range(3))
        facts, names = json.loads(text.tobytes())
        return cls(facts, pd.DataFrame(values, columns=names), of_row)

    def by_row(self, index: pd.Index) -> pd.DataFrame:
        """Give each row of the events the latents of its trial."""
        table = self.latents.reindex(self.of_row).set_axis(index)
        return table.assign(missed=table["missed"] == 1)
