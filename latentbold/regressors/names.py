"""How regressors are named. Plans are checked against this before any design exists."""

from collections.abc import Sequence
from typing import Literal

from latentbold.core.errors import InputError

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
    if hrf == "fir":
        return [f"_delay_{delay}" for delay in fir_delays]
    return ["", *(f"_{term}" for term in hrf.split(" + ")[1:])]


def check_basis(hrf: str, fir_delays: Sequence[int]) -> None:
    """Refuse an FIR basis without delays, and delays that another basis would ignore."""
    if (hrf == "fir") != bool(fir_delays):
        raise InputError('hrf = "fir" and fir_delays go together: give both or neither')
