"""Scores as colours over two fields: cells if the settings fill a grid, and otherwise points."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import labels, lines, scales, shown
from jaxrl_fa.analysis.settings import is_of_env
from jaxrl_fa.runner.planning.grid import SETTING

_MOST_CELLS_WITH_TEXT = 10  # along either side


def check(sweep: shown.Sweep, x: str, y: str) -> None:
    """Refuse settings that would hide each other, or that are of different tasks."""
    if x == y:
        raise checks.InputError(f"x and y must be two different parameters, not both {x!r}")
    places = set(zip(sweep.column(x), sweep.column(y), strict=True))
    others = [f for f in sweep.fields if f not in (x, y) and len(set(sweep.column(f))) > 1]
    if len(places) == len(shown.grouped(sweep.rows, sweep.fields)):
        others = list(filter(is_of_env, others))
    if others:
        hint = "" if any(map(is_of_env, others)) else ", or pass best_over="
        raise checks.InputError(
            f"pick one value of {', '.join(sorted(others))} first, with results.sel{hint}"
        )


def draw(ax: Axes, sweep: shown.Sweep, x: str, y: str, summary: xr.Dataset) -> ScalarMappable:
    """Draw each row of a sweep, and return what a colour bar needs."""
    summary = summary.isel({SETTING: [row.index for row in sweep.rows]})
    means, missing = summary.centre.values, summary.missing.values
    xs, ys = sweep.column(x), sweep.column(y)
    if len(set(zip(xs, ys, strict=True))) < len(set(xs)) * len(set(ys)):
        return _points(ax, xs, ys, means, missing > 0)
    columns, rows = _in_turn(ax.xaxis, xs), _in_turn(ax.yaxis, ys)
    cells = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    cells[rows, columns] = means
    has_room = max(cells.shape) <= _MOST_CELLS_WITH_TEXT
    for i in np.flatnonzero(missing):
        text = f"{missing[i]}/{sweep.results.sizes['seed']}\nfailed" if has_room else "×"
        ax.text(columns[i], rows[i], text, ha="center", va="center", fontsize="x-small")
    colours = colormaps["viridis"].with_extremes(bad="0.85")
    return ax.imshow(cells, origin="lower", aspect="auto", cmap=colours, interpolation="nearest")


def _points(ax: Axes, xs: list, ys: list, means: np.ndarray, failed: np.ndarray) -> ScalarMappable:
    x, y = _to_scale(ax.xaxis, xs), _to_scale(ax.yaxis, ys)
    points = ax.scatter(
        x[~failed], y[~failed], c=means[~failed], cmap="viridis", edgecolors="0.3", linewidths=0.4
    )
    if failed.any():
        ax.scatter(x[failed], y[failed], marker="x", color="0.45")
        ax.set_title("× runs failed", loc="right", fontsize="small", color="0.3")
    return points


def _to_scale(axis: Axis, values: list) -> np.ndarray:
    if not lines.are_numbers(values):
        return _in_turn(axis, values)
    scales.field_axis(axis, values)
    return np.array(values)


def _in_turn(axis: Axis, values: list) -> np.ndarray:
    """Place the distinct values one apart, numbers in rising order, and label them."""
    distinct = sorted(set(values)) if lines.are_numbers(values) else list(dict.fromkeys(values))
    texts = labels.texts(distinct)
    scales.ticks(axis, range(len(distinct)), [texts[value] for value in distinct])
    places: dict[Hashable, int] = {value: place for place, value in enumerate(distinct)}
    return np.array([places[value] for value in values])
