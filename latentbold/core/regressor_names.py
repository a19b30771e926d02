"""How regressors are named. Plans are checked against this before any design exists."""

from collections.abc import Sequence
from typing import Literal, get_args

from latentbold.core.errors import unknown

Hrf = Literal[
    "spm",
    "spm + derivative",
    "spm + derivative + dispersion",
    "glover",
    "glover + derivative",
    "glover + derivative + dispersion",
    "fir",
]


def modulated(event: str, modulator: str) -> str:
    """Name the regressor that a modulator makes."""
    return f"{event}_x_{modulator}"


def suffixes(hrf: str, fir_delays: Sequence[int] = ()) -> list[str]:
    """Give what each basis function adds to a regressor's name."""
    if hrf not in get_args(Hrf):
        raise unknown("HRF", hrf, get_args(Hrf))
    if hrf == "fir":
        return [f"_delay_{delay}" for delay in fir_delays]
    return ["", *(f"_{term}" for term in hrf.split(" + ")[1:])]
