"""Draw a figure block into files."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.rcsetup import cycler

from latentbold.report import blocks

STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(
        color=[blocks.BLUE, blocks.RED, blocks.GREEN, blocks.ORANGE, blocks.PINK, blocks.SKY]
    ),
    "legend.frameon": False,
    "pdf.fonttype": 42,  # text stays editable
    "text.parse_math": False,
}
DPI = {"png": 130, "pdf": 300}
UNDATED: Any = {"png": {}, "pdf": {"CreationDate": None}}


def draw(block: blocks.Figure, formats: Sequence[str]) -> dict[str, bytes]:
    """Return the figure's content in each format."""
    files = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        figure = matplotlib.figure.Figure(block.size, layout="constrained")
        block.draw(figure)
        for kind in formats:
            stream = io.BytesIO()
            figure.savefig(stream, format=kind, dpi=DPI[kind], metadata=UNDATED[kind])
            figure.set_layout_engine(None)  # laying out once is enough
            files[kind] = stream.getvalue()
    return files
