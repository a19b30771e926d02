"""Draw a figure block into files."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.layout_engine import ConstrainedLayoutEngine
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
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "latentbold",
    "text.parse_math": False,
}
OPTIONS: Any = {
    "png": {"dpi": 130, "pil_kwargs": {"compress_level": 3}},
    "svg": {"dpi": 300, "metadata": {"Date": None}},
}


def draw(block: blocks.Figure, formats: Sequence[str]) -> dict[str, bytes]:
    """Return the figure's content in each format."""
    files = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        layout = ConstrainedLayoutEngine()
        figure = matplotlib.figure.Figure(block.size, OPTIONS["png"]["dpi"], layout=layout)
        FigureCanvasAgg(figure)
        block.draw(figure)
        layout.execute(figure)
        figure.set_layout_engine(None)  # or each format would draw it twice
        for kind in formats:
            stream = io.BytesIO()
            figure.savefig(stream, format=kind, **OPTIONS[kind])
            files[kind] = stream.getvalue()
    return files
