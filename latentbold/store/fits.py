"""The products of the behavioural steps. A participant's fit is kept exactly, in a file."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from latentbold.behavior.data.coding import Coding
from latentbold.behavior.estimation.participant import ParticipantFit
from latentbold.core.files import label
from latentbold.store.names import EXACT
from latentbold.store.products import OutFile, Product


class TrialSurvey(Product):
    """What all participants' trials share in one fit, and what was assumed about them."""

    KIND = "behavior survey"
    coding: Coding
    assumptions: list[str]


class Starts(Product):
    """A fit's coding, with the values at which its learners start."""

    KIND = "behavior starts"
    coding: Coding


class Origins(Product):
    """For each of a fit's latents, the inputs from which it is computed on a trial."""

    KIND = "behavior origins"
    inputs: dict[str, list[str]]


class SavedFit(Product):
    """One fit: its participants' files, and the rows of any priors."""

    KIND = "behavior fit"
    coding: Coding
    files: dict[str, OutFile]
    population: list[dict[str, Any]] = []


class Fits(Product):
    """The plan's fits by name, and the origins of the latents of those that a GLM takes."""

    fits: dict[str, SavedFit] = {}
    origins: dict[str, Origins] = {}

    def files(self, participant: str) -> dict[str, Path]:
        """Return, by fit, the file of one participant's estimates and latents."""
        return {name: fit.files[participant] for name, fit in self.fits.items()}


class BehaviorTables(Product):
    """The study's behavioural tables that later steps, or a lab's own, read."""

    parameters: OutFile | None = None
    latents: OutFile | None = None
    summaries: OutFile | None = None


def fit_file(fit: str, method: str, participant: str) -> str:
    """Name a fit's file, relative to OUT. Individual fits have their own records, so own names."""
    unique = xxhash.xxh64_hexdigest(repr((fit, method == "individual", participant)).encode())
    return f"{EXACT}/{label(fit)[:40]}/{label(participant)[:40]}-{unique}.npy"


def fit_bytes(fit: ParticipantFit) -> bytes:
    """Write three arrays end to end: JSON, the latents and `of_row`."""
    plain = {key: value for key, value in vars(fit).items() if key not in ("latents", "of_row")}
    text = json.dumps([plain, list(fit.latents)], default=lambda value: value.tolist())
    stream = io.BytesIO()
    for array in (np.frombuffer(text.encode(), np.uint8), fit.latents.to_numpy(float), fit.of_row):
        np.save(stream, array)
    return stream.getvalue()


def read_fit(path: Path) -> ParticipantFit:
    """Read what `fit_bytes` wrote."""
    with path.open("rb") as stream:
        text, values, of_row = (np.load(stream) for _ in range(3))
    plain, names = json.loads(text.tobytes())
    return ParticipantFit(**plain, latents=pd.DataFrame(values, columns=names), of_row=of_row)
