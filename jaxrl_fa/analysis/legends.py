"""Legends beside the axes, where no change of limits or scale can put data under them."""

import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

Key = tuple[Artist, str]
"""An entry of a legend: what is drawn, and its text, which has been through `style.plain`."""

_MOST_WIDTH = 0.5  # of the room that a user gave the axes
_GAP = 0.1  # inches
_WRAP = 28  # characters


def legend_beside(
    ax: Axes, keys: Sequence[Key] | None = None, *, grow: bool = False
) -> Legend | None:
    """Put a legend to the right of the axes, and inside the figure.

    Args:
        ax: the axes.
        keys: the entries; by default, what has a label on the axes.
        grow: whether to widen the figure for it. If not, the axes give up at most half their width.
    """
    keys = labelled(ax) if keys is None else keys
    if not keys:
        return None
    figure = ax.get_figure(root=True)
    assert figure is not None
    cell = ax.get_subplotspec()
    room = ax.get_position(original=True) if cell is None else cell.get_position(figure)
    parent = ax.figure.bbox  # which may be a subfigure's
    parent_width, parent_height = parent.width / figure.dpi, parent.height / figure.dpi
    legend = _fitted(
        partial(ax.legend, loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, borderpad=0.5),
        keys,
        width=math.inf if grow else _MOST_WIDTH * room.width * parent_width,
        height=room.height * parent_height,
    )
    width = _inches(legend)[0] + _GAP
    if grow:
        figure.set_figwidth(figure.get_figwidth() + width)
    if cell is None or not _lays_itself_out(figure):
        narrower = max(room.width - width / parent_width, room.width / 4)
        ax.set_position((room.x0, room.y0, narrower, room.height))
        ax.set_in_layout(True)  # or a later `tight_layout` would pass over these axes
    return legend


def legend_below(figure: Figure, keys: Sequence[Key], *, grow: bool = False) -> Legend | None:
    """Put one legend under all the axes of a figure with constrained layout, in few rows."""
    if not keys:
        return None
    for rows in range(1, len(keys) + 1):
        legend = _legend(
            partial(figure.legend, loc="outside lower center"), keys, rows, font="medium"
        )
        if _inches(legend)[0] <= figure.get_figwidth() - _GAP or rows == len(keys):
            break
        legend.remove()
    if grow:
        figure.set_figheight(figure.get_figheight() + _inches(legend)[1])
    return legend


def labelled(ax: Axes) -> list[Key]:
    """The entries that matplotlib would give these axes."""
    return list(zip(*ax.get_legend_handles_labels(), strict=True))


def note(text: str) -> Key:
    """An entry that is only text."""
    return Line2D([], [], linestyle="none"), text


def _fitted(
    make: Callable[..., Legend], keys: Sequence[Key], width: float, height: float
) -> Legend:
    """A legend that fits, by more columns, then smaller type, then wrapping, then fewer entries."""
    wrapped = [(handle, _wrapped(text)) for handle, text in keys]
    attempts = [(keys, "small"), (keys, "x-small"), (wrapped, "x-small"), (wrapped, "xx-small")]
    count = len(keys)
    while (count := count * 2 // 3) > 2:
        attempts.append(([*wrapped[:count], note(f"and {len(keys) - count} more")], "xx-small"))
    for shown, font in attempts:
        tall = _inches(_legend(make, shown, len(shown), font))[1]
        rows = max(int(len(shown) * height / tall), 1)
        legend = _legend(make, shown, rows, font)  # which replaces the one before
        if _inches(legend)[0] <= width:
            break
    return legend


def _wrapped(text: str) -> str:
    """On short lines, with a remark in brackets on one of its own."""
    parts = text.replace(" (", "\n(").split("\n")
    return "\n".join(textwrap.fill(part, _WRAP, break_long_words=False) for part in parts)


def _legend(make: Callable[..., Legend], keys: Sequence[Key], rows: int, font: str) -> Legend:
    handles, texts = zip(*keys, strict=True)
    columns = math.ceil(len(keys) / rows)
    return make(
        handles,
        texts,
        ncols=columns,
        fontsize=font,
        frameon=False,
        handlelength=2.6,  # enough to tell the dashes apart
        labelspacing=0.3,
        columnspacing=1.2,
    )


def _inches(legend: Legend) -> tuple[float, float]:
    box = legend.get_window_extent()
    return box.width / legend.figure.dpi, box.height / legend.figure.dpi


def _lays_itself_out(figure: Figure) -> bool:
    return isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine)
