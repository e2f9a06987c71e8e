"""Colours, dashes and text that every plot shares. No global setting of matplotlib is changed."""

from typing import TypedDict

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.typing import LineStyleType

# Okabe and Ito's palette, which colour-blind readers can tell apart. Its yellow is too pale for a
# line on white, and its black too heavy for an area.
_OKABE_ITO = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
LINE_COLOURS = *_OKABE_ITO, "#000000"
_AREA_COLOURS = *_OKABE_ITO, "#f0e442"

DASHES: tuple[LineStyleType, ...] = (
    "-",
    "--",
    ":",
    "-.",
    (0, (9, 2)),
    (0, (4, 1.2, 1, 1.2, 1, 1.2)),
    (0, (1, 3.5)),
    (0, (3, 4)),
)
MARKERS = "o", "s", "^", "D", "v", "P", "*", "<"


class LineStyle(TypedDict):
    """Keywords for `ax.plot`."""

    color: str
    linestyle: LineStyleType


def line_style(index: int) -> LineStyle:
    """The colour and dash of a category. When the colours run out they return with another dash."""
    lap, colour = divmod(index, len(LINE_COLOURS))
    return {"color": LINE_COLOURS[colour], "linestyle": DASHES[lap % len(DASHES)]}


def area_colour(index: int) -> str:
    """The fill of a category. When the colours run out they return darker, then lighter."""
    lap, colour = divmod(index, len(_AREA_COLOURS))
    towards = 0.0 if lap % 2 else 1.0
    kept = 0.55 ** ((lap + 1) // 2)
    red, green, blue = (kept * x + (1 - kept) * towards for x in to_rgb(_AREA_COLOURS[colour]))
    return to_hex((red, green, blue))


def ordered_colours(count: int) -> list[str]:
    """Colours from dark to light: viridis, short of the yellow that is lost on white."""
    lightest = 0.7 if count <= 3 else 0.85  # a few stand apart without the palest greens
    return [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, lightest, count))]


def plain(text: object) -> str:
    """Users' text, kept from being read as TeX, or as the underscore that hides a legend entry."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def new_figure(width: float = 5.6, height: float = 3.8) -> Figure:
    """A figure that pyplot knows of, so that notebooks and `plt.show` display it."""
    import matplotlib.pyplot as plt  # not for those who bring their own figure

    return plt.figure(figsize=(width, height), layout="constrained")


def axes(ax: Axes | None) -> Axes:
    """`ax`, or those of a new figure."""
    return new_figure().add_subplot() if ax is None else ax
