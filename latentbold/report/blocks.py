"""What a section of the report is made of. All text is shown as text, never as markup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

if TYPE_CHECKING:
    import matplotlib.figure

# Okabe and Ito's palette, which is also the figures' colour cycle.
BLUE, RED, GREEN, ORANGE, PINK, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#6B7280"

Tone = Literal["", "good", "bad", "warn"]


@dataclass
class Heading:
    """A subheading."""

    text: str


@dataclass
class Text:
    """A paragraph; with a tone, a coloured box."""

    text: str
    tone: Tone = ""


@dataclass
class Table:
    """A table, without its index. Numbers are rounded for display.

    Attributes
    ----------
    tones
        A tone for each row, to mark it.
    folded
        Whether to hide it behind its caption. By default, long tables are.
    """

    table: pd.DataFrame
    caption: str = ""
    tones: Sequence[Tone] = ()
    folded: bool | None = None


@dataclass
class Figure:
    """A figure, shown in the page and saved as `figures/<name>.png` and `.svg`.

    Attributes
    ----------
    name
        Unique in the report; any text.
    draw
        Draws on the empty figure that it is given. Dollar signs in labels stay text.
    size
        Width and height in inches.
    """

    name: str
    caption: str
    draw: Callable[["matplotlib.figure.Figure"], None]
    size: tuple[float, float] = (7.0, 3.0)


@dataclass
class Viewer:
    """Maps to explore slice by slice: a title and an image for each. Values within `floor` of
    zero are not shown."""

    maps: dict[str, Path]
    mni: bool = True
    floor: float = 0.0


Block = Heading | Text | Table | Figure | Viewer


@dataclass
class Methods:
    """Paragraphs that describe a part of the plan, and the works that they cite."""

    paragraphs: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
