"""The scale and ticks of an axis of steps, or of a field's values."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rcParams, ticker
from matplotlib.axis import Axis, XAxis
from matplotlib.font_manager import FontProperties

from jaxrl_fa.analysis import labels, style

_MOST_TICKS = 16
_LEAST_RANGE = 3.5  # three values that double are the smallest geometric grid
_LEAST_RANGE_WITH_ZERO = 50


def count_axis(axis: Axis) -> None:
    """Show steps or episodes as 50k and 1M."""
    axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(ticker.FuncFormatter(_count))


def field_axis(axis: Axis, values: Sequence[float]) -> None:
    """Make an axis logarithmic if that spaces the values more evenly, and give it ticks to suit."""
    distinct = sorted(set(values))
    positive = [value for value in distinct if value > 0]
    has_zero = distinct[0] == 0
    least_range = _LEAST_RANGE_WITH_ZERO if has_zero else _LEAST_RANGE
    if distinct[0] < 0 or not _is_geometric(np.array(positive, float), least_range):
        if all(isinstance(value, int) for value in distinct):
            axis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
        return
    set_scale = axis.axes.set_xscale if isinstance(axis, XAxis) else axis.axes.set_yscale
    if has_zero:
        set_scale("symlog", linthresh=positive[0])
    else:
        set_scale("log")
    if _are_arbitrary(positive):
        distinct = [0.0] * has_zero + _round_numbers(positive[0], positive[-1])
        axis.set_minor_formatter(ticker.NullFormatter())
    else:
        axis.set_minor_locator(ticker.NullLocator())
    shown = labels.texts(distinct)
    ticks(axis, distinct, [shown[value] for value in distinct])


def ticks(axis: Axis, places: Sequence[float], texts: Sequence[str]) -> None:
    """Label as many of some rising places as there is room for, whatever size the axes end up."""
    by_place = dict(zip(places, map(style.plain, texts), strict=True))
    axis.set_major_locator(_Uncrowded(by_place))
    axis.set_major_formatter(_Lookup(by_place))


class _Uncrowded(ticker.Locator):
    """Every n-th place, for the least n at which no two labels touch."""

    def __init__(self, texts: dict[float, str]) -> None:
        self.texts = texts

    def __call__(self) -> list[float]:
        axis = self.axis
        assert isinstance(axis, Axis)
        places = list(self.texts)
        scale = axis.get_transform().transform
        low, high = scale(axis.get_view_interval())
        across = isinstance(axis, XAxis)
        pixels = axis.axes.bbox.width if across else axis.axes.bbox.height
        font = FontProperties(size=rcParams["xtick.labelsize" if across else "ytick.labelsize"])
        em = font.get_size_in_points() * axis.axes.figure.dpi / 72
        centres = scale(np.array(places, float)) * pixels / abs(high - low)
        sizes = em * np.array([0.62 * len(x) + 0.6 if across else 1.3 for x in self.texts.values()])
        for n in range(1, len(places)):
            if (np.diff(centres[::n]) >= (sizes[::n][1:] + sizes[::n][:-1]) / 2).all():
                return places[::n]
        return places[:1]


class _Lookup(ticker.Formatter):
    def __init__(self, texts: dict[float, str]) -> None:
        self.texts = texts

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.texts.get(x, f"{x:g}")  # the user may set other ticks


def _is_geometric(values: np.ndarray, least_range: float) -> bool:
    if len(values) < 3 or not least_range <= values[-1] / values[0] < np.inf:
        return False
    return _unevenness(np.log(values)) < _unevenness(values)


def _are_arbitrary(values: list[float]) -> bool:
    """Whether they are too many to be ticks, or are neither round numbers nor in one ratio."""
    ratios = np.diff(np.log(values))
    are_round = all(float(f"{value:.4g}") == value for value in values)
    return len(values) > _MOST_TICKS or not (are_round or np.allclose(ratios, ratios[0], 0.01))


def _unevenness(rising: np.ndarray) -> float:
    even = np.linspace(rising[0], rising[-1], len(rising))
    return float(np.abs(rising - even).mean() / np.ptp(rising))


def _round_numbers(low: float, high: float) -> list[float]:
    """Powers of ten around a range, with their doubles and halves if it is short."""
    multiples = (1,) if high / low > 300 else (1, 2, 5)
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    return [float(f"{multiple}e{power}") for power in powers for multiple in multiples]


def _count(value: float, _position: int | None) -> str:
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
