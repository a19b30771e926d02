"""Draw a figure block into files."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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


class NotebookFigure(matplotlib.figure.Figure):
    """A figure that shows itself in a notebook, where pyplot may never have been imported."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", **OPTIONS["png"])
        return stream.getvalue()


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def make_figure(block: blocks.Figure) -> matplotlib.figure.Figure:
    """Draw a figure, and lay it out."""
    with _styled():
        layout = ConstrainedLayoutEngine()
        figure = NotebookFigure(block.size, OPTIONS["png"]["dpi"], layout=layout)
        FigureCanvasAgg(figure)
        block.draw(figure)
        layout.execute(figure)
        figure.set_layout_engine(None)  # or each format would draw it twice
    return figure


def draw(block: blocks.Figure, formats: Sequence[str]) -> dict[str, bytes]:
    """Return the figure's content in each format."""
    figure, files = make_figure(block), {}
    with _styled():
        for kind in formats:
            stream = io.BytesIO()
            figure.savefig(stream, format=kind, **OPTIONS[kind])
            files[kind] = stream.getvalue()
    return files
