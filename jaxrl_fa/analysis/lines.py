"""Lines that know which setting they show, and the colours, dashes and legend that tell them apart.

Lines are drawn first and styled afterwards, all together. So a second plot on the same axes, or
another panel of the same figure, agrees with the first.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PolyCollection
from matplotlib.lines import Line2D

from jaxrl_fa.analysis import labels, legends, style
from jaxrl_fa.analysis.settings import Values

_SWEEP = ""
"""Which sweep a line is from is treated as one more field, under a name that no field has."""

_MOST_LISTED = 12  # beyond this a legend explains the colours and dashes, not each line
_SAMPLED_COLOURS = 7
_KEY_GREY = "0.25"

Looks = dict[str, dict[Hashable, dict[str, Any]]]
"""For each field that is marked, and each of its values, the properties of a line."""


class Line(Line2D):
    """The line of one setting, or its points.

    Attributes:
        values: its sweep, and the fields that it stands for.
        titles: what the plot calls each field.
        parts: its band, error bars and crosses, which take its colour.
        has_failed: whether it has a cross.
    """

    def __init__(
        self, x: np.ndarray, y: np.ndarray, values: Values, titles: dict[str, str], **looks: Any
    ) -> None:
        super().__init__(x, y, **looks)
        self.values, self.titles = values, titles
        self.parts: list[Collection] = []
        self.has_failed = False


class Pen:
    """Draws and labels the lines of one sweep."""

    def __init__(self, ax: Axes, sweep: str, settings: Sequence[Values], names: labels.Names):
        """`settings` are all that labels will show, so that no two values look alike."""
        self.ax, self.sweep = ax, sweep
        fields = dict.fromkeys(field for values in settings for field in values)
        self.titles = {field: labels.field_name(field, names, fields) for field in fields}
        self.texts = {f: labels.texts(x[f] for x in settings if f in x) for f in fields}
        # The same label may already be on the axes, from another call.
        earlier = {line.values[_SWEEP] for line in on(ax)}
        self.identity = sweep, sum(label == sweep for label, _ in earlier)

    def describe(self, values: Values) -> str:
        return ", ".join(f"{self.titles[f]}={self.texts[f][x]}" for f, x in values.items())

    def draw(
        self, x: np.ndarray, y: np.ndarray, values: Values, remarks: Iterable[str], **looks: Any
    ) -> Line:
        label = ", ".join(filter(None, [self.sweep, self.describe(values)]))
        if remark := "; ".join(filter(None, remarks)):
            label = f"{label} ({remark})" if label else remark
        line = Line(x, y, {_SWEEP: self.identity} | values, self.titles, **looks)
        line.set_label(style.plain(label))
        self.ax.add_line(line)
        return line


def finish(ax: Axes, *, grow: bool) -> Axes:
    """Style the lines of some axes, and put their legend beside them."""
    lines = on(ax)
    looks = _style([lines])
    keys = legends.labelled(ax)
    if len(lines) > _MOST_LISTED and (len(looks) > 1 or _is_ordered(looks)):
        keys = [key for key in keys if not isinstance(key[0], Line)]
        keys += _keys_by_field([lines], looks) + _failure_key(lines)
    ax.autoscale_view()
    legends.legend_beside(ax, keys, grow=grow)
    return ax


def shared_keys(panels: Sequence[Axes]) -> list[legends.Key]:
    """Style the lines of several axes alike, and give the entries of one legend for them all."""
    groups = [on(ax) for ax in panels]
    keys = _keys_by_field(groups, _style(groups))
    others = {
        text: x for ax in panels for x, text in legends.labelled(ax) if not isinstance(x, Line)
    }
    keys += [(handle, text) for text, handle in others.items()]
    return keys + _failure_key([line for group in groups for line in group])


def are_numbers(values: Iterable[object]) -> bool:
    """Whether values have an order and a distance. True and False are categories."""
    return all(type(value) in (int, float) for value in values)


def on(ax: Axes) -> list[Line]:
    """The lines that this module has drawn on some axes."""
    return [line for line in ax.lines if isinstance(line, Line)]


def _style(panels: list[list[Line]]) -> Looks:
    looks = _looks(panels)
    for lines in panels:
        for line in lines:
            properties: dict[str, Any] = dict(style.line_style(0))
            for field, by_value in looks.items():
                properties |= by_value.get(line.values.get(field), {})
            if not _is_joined(line):
                del properties["linestyle"]
            line.set(**properties, linewidth=1.5 if len(lines) <= _MOST_LISTED else 1.1)
            for part in line.parts:
                part.set_color(properties["color"])
                if isinstance(part, PolyCollection):  # many bands must not add up to a wall
                    part.set_alpha(float(np.clip(1.2 / len(lines), 0.04, 0.2)))
    return looks


def _looks(panels: list[list[Line]]) -> Looks:
    """Give colour to one field, dashes to a second and markers to a third."""
    lines = [line for panel in panels for line in panel]
    varied = _varied(panels)
    if not varied:
        return {}
    richest = max(varied, key=lambda field: len(varied[field]))
    # Sweeps come first, unless they can make do with dashes and a field cannot.
    few = len(style.DASHES)
    by_sweep = _SWEEP in varied and not len(varied[_SWEEP]) <= few < len(varied[richest])
    first = _SWEEP if by_sweep else richest
    looks: Looks = {first: _colours(varied[first])}
    channels: list[tuple[str, Sequence[object]]] = [("marker", style.MARKERS)]
    dashes_are_taken = any("linestyle" in x for x in looks[first].values())
    if all(map(_is_joined, lines)) and not dashes_are_taken:
        channels.insert(0, ("linestyle", style.DASHES))
    for field, values in varied.items():
        told_apart = len({tuple(map(line.values.get, looks)) for line in lines}) == len(lines)
        if not channels or (told_apart and len(panels) == 1 and len(lines) <= _MOST_LISTED):
            break
        if field != first and len(values) <= few:
            name, options = channels.pop(0)
            looks[field] = {x: {name: option} for x, option in zip(values, options, strict=False)}
    return looks


def _varied(panels: list[list[Line]]) -> dict[str, list[Any]]:
    """The values of each field that differs between two lines of one sweep in one panel."""
    lines = [line for panel in panels for line in panel]
    varied = {}
    for field in dict.fromkeys(field for line in lines for field in line.values):
        values = list(dict.fromkeys(x.values[field] for x in lines if field in x.values))
        seen = {
            (panel, line.values[_SWEEP], line.values.get(field))
            for panel, group in enumerate(panels)
            for line in group
        }
        most = max(Counter(each[:2] for each in seen).values())
        if (len(values) if field == _SWEEP else most) > 1:
            varied[field] = sorted(values) if are_numbers(values) else values
    return varied


def _colours(values: list[Any]) -> dict[Hashable, dict[str, Any]]:
    if are_numbers(values):
        colours = style.ordered_colours(len(values))
        return {x: {"color": colour} for x, colour in zip(values, colours, strict=True)}
    if len(values) <= len(style.LINE_COLOURS):
        return {x: {"color": style.LINE_COLOURS[i]} for i, x in enumerate(values)}
    return {x: dict(style.line_style(i)) for i, x in enumerate(values)}


def _keys_by_field(panels: list[list[Line]], looks: Looks) -> list[legends.Key]:
    lines = [line for panel in panels for line in panel]
    if not lines:
        return []
    titles = {field: title for line in lines for field, title in line.titles.items()}
    base: dict[str, Any] = {"color": _KEY_GREY}
    if not any(map(_is_joined, lines)):
        base |= {"linestyle": "none", "marker": "o", "markersize": 4}
    keys: list[legends.Key] = []
    if _SWEEP not in looks and (only := lines[0].values[_SWEEP][0]):
        alone = Line2D([], [], **base)
        alone.set_color(lines[0].get_color())
        keys.append(legends.note(style.plain(only)) if looks else (alone, style.plain(only)))
    for field, by_value in looks.items():
        values = list(by_value)
        if are_numbers(values) and len(values) > _MOST_LISTED:  # a sample shows the scale
            values = [values[round(i)] for i in np.linspace(0, len(values) - 1, _SAMPLED_COLOURS)]
        texts = labels.texts(values)
        for value in values:
            text = value[0] if isinstance(value, tuple) else f"{titles[field]}={texts[value]}"
            if text:
                keys.append((Line2D([], [], **base | by_value[value]), style.plain(text)))
        if len(values) < len(by_value):
            keys.append(legends.note(f"({len(values)} of {len(by_value)} values)"))
    if unmarked := [titles.get(field, "sweep") for field in _varied(panels) if field not in looks]:
        keys.append(legends.note(style.plain(f"also varied: {', '.join(unmarked)}")))
    return keys


def _failure_key(lines: list[Line]) -> list[legends.Key]:
    if not any(line.has_failed for line in lines):
        return []
    return [(Line2D([], [], color=_KEY_GREY, marker="x", linestyle="none"), "runs failed")]


def _is_ordered(looks: Looks) -> bool:
    return any(map(are_numbers, looks.values()))


def _is_joined(line: Line) -> bool:
    return line.get_linestyle() != "None"
