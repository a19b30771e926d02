"""Model-based fMRI: from choices in BIDS events to a group verdict."""

from typing import TYPE_CHECKING

from latentbold.core.lazy import exports
from latentbold.core.version import __version__ as __version__

if TYPE_CHECKING:  # for editors and type checkers
    from latentbold.api import check as check
    from latentbold.api import export as export
    from latentbold.api import fit as fit
    from latentbold.api import infer as infer
    from latentbold.api import open_results as open_results
    from latentbold.api import run as run
    from latentbold.core.errors import InputError as InputError
    from latentbold.report.results import Results as Results

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        ".api": "run check export fit infer open_results",
        ".core.errors": "InputError",
        ".report.results": "Results",
    },
)
