"""Plots of results. Each takes and returns matplotlib axes, and makes new ones if given none."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import heat_maps, intervals, labels, lines, runs, scales, shown, style
from jaxrl_fa.analysis.labels import Names
from jaxrl_fa.analysis.selection import sensitivity
from jaxrl_fa.analysis.settings import as_rows, is_of_env
from jaxrl_fa.analysis.shown import Results
from jaxrl_fa.runner.planning.grid import SETTING

_MOST_POINTS = 1000
_TOP_EDGE = 0.975


def plot_curves(
    results: Results,
    variable: str | None = None,
    *,
    ax: Axes | None = None,
    band: str | None = "confidence",
    smooth: int | None = None,
    best_over: str | Sequence[str] | None = None,
    minimize: bool | None = None,
    names: Names | None = None,
) -> Axes:
    """A learning curve for each setting. A curve ends in a cross where one of its runs failed.

    Args:
        results: one sweep's, or a dict from labels to those of several.
        variable: the name of one in the results; by default `main_variable`.
        ax: the axes to draw on; by default, those of a new figure.
        band: "confidence" for the mean and its 95% interval, "tolerance" for the median and the
            range of 90% of runs, or None for the mean alone.
        smooth: how many neighbouring points to average; by default, enough to leave 1,000.
        best_over: fields of the grid to show only at their best mean score, for each setting of
            the others. Luck flatters such a best; it does not flatter `select`.
        minimize: whether lower is better for `best_over`, if the variable does not say.
        names: your own names for fields, the variable, and "step" or "episode".

    Returns:
        The axes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> [line.get_label() for line in fa.analysis.plot_curves(results).lines]
        ['λ=0', 'λ=0.9']
    """
    band = checks.optional(checks.one_of("confidence", "tolerance"))("band", band)
    smooth, names = checks.optional(checks.count)("smooth", smooth), labels.checked(names)
    sweeps = shown.sweeps(results, variable, best_over, minimize)
    is_new, ax = ax is None, style.axes(ax)
    for sweep in sweeps:
        data = _smoothed(runs.curves(sweep.results, variable), smooth)
        _draw_curves(ax, sweep, data, band, names)
        ax.set_xlabel(style.plain(labels.variable_name(runs.time_axis(data), names)))
        ax.set_ylabel(style.plain(labels.variable_name(data.name, names)))
    scales.count_axis(ax.xaxis)
    return lines.finish(ax, grow=is_new)


def plot_sensitivity(
    results: Results,
    parameter: str = "step_size",
    variable: str | None = None,
    *,
    last: float = 1.0,
    ax: Axes | None = None,
    best_over: str | Sequence[str] | None = None,
    minimize: bool | None = None,
    names: Names | None = None,
) -> Axes:
    """The mean score and its 95% interval against one parameter, with a line for each other setting.

    A random search gets points with error bars, and a geometric grid a log axis. Where runs failed
    there is no mean, and a cross on the top edge says so.

    Args:
        results: one sweep's, or a dict from labels to those of several.
        parameter: the name in the grid that goes along the x axis.
        variable: the name of one in the results; by default `main_variable`.
        last: the fraction of each run to score, counted from its end.
        ax: the axes to draw on; by default, those of a new figure.
        best_over: fields of the grid to show only at their best mean score, for each setting of
            the others. Luck flatters such a best; it does not flatter `select`.
        minimize: whether lower is better for `best_over`, if the variable does not say.
        names: your own names for fields and the variable.

    Returns:
        The axes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> ax = fa.analysis.plot_sensitivity(results, "lam")
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('λ', 'mean episode return')
    """
    names = labels.checked(names)
    sweeps = shown.sweeps(results, variable, best_over, minimize, last=last, on_axes=[parameter])
    values = [value for sweep in sweeps for value in sweep.column(parameter)]
    summaries = [shown.by_row(sensitivity(x.results, variable, last=last)) for x in sweeps]
    is_new, ax = ax is None, style.axes(ax)
    if lines.are_numbers(values):
        places = {value: value for value in values}
    else:
        texts = {value: style.plain(text) for value, text in labels.texts(values).items()}
        ax.xaxis.update_units(list(texts.values()))
        places = {value: float(ax.convert_xunits(text)) for value, text in texts.items()}
    crosses: Counter[float] = Counter()
    for sweep, summary in zip(sweeps, summaries, strict=True):
        x = {
            row.index: places[value]
            for row, value in zip(sweep.rows, sweep.column(parameter), strict=True)
        }
        _draw_sensitivity(ax, sweep, parameter, x, summary, names, crosses)
    if lines.are_numbers(values):
        drawn = [x for line in lines.on(ax) for x in np.asarray(line.get_xdata()).tolist()]
        scales.field_axis(ax.xaxis, drawn)  # those of an earlier call too
    ax.set_xlabel(style.plain(labels.field_name(parameter, names, sweeps[0].fields)))
    ax.set_ylabel(_mean_of(sweeps[0].results, variable, names))
    return lines.finish(ax, grow=is_new)


def plot_heat_map(
    results: xr.Dataset,
    x: str = "step_size",
    y: str = "lam",
    variable: str | None = None,
    *,
    last: float = 1.0,
    ax: Axes | None = None,
    best_over: str | Sequence[str] | None = None,
    minimize: bool | None = None,
    names: Names | None = None,
) -> Axes:
    """The mean score over two parameters. A cell with runs that have no score is grey and counts them.

    Settings that do not fill a grid, as in a random search, are coloured points; failed ones are
    crosses.

    Args:
        results: those of one sweep.
        x: the name in the grid that goes along the x axis.
        y: the same for the y axis.
        variable: the name of one in the results; by default `main_variable`.
        last: the fraction of each run to score, counted from its end.
        ax: the axes to draw on; by default, those of a new figure.
        best_over: other fields of the grid, to show at their best mean score in each cell. Luck
            flatters such a best; it does not flatter `select`.
        minimize: whether lower is better for `best_over`, if the variable does not say.
        names: your own names for fields and the variable.

    Returns:
        The axes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"step_size": [0.01, 0.1], "lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=2, episodes=3, grid=grid)
        >>> [label.get_text() for label in fa.analysis.plot_heat_map(results).get_xticklabels()]
        ['0.01', '0.1']
    """
    runs.check_one_sweep(results)
    names = labels.checked(names)
    (sweep,) = shown.sweeps(results, variable, best_over, minimize, last=last, on_axes=[x, y])
    heat_maps.check(sweep, x, y)
    summary = shown.by_row(sensitivity(results, variable, last=last))
    ax = style.axes(ax)
    colours = heat_maps.draw(ax, sweep, x, y, summary)
    ax.figure.colorbar(colours, ax=ax, label=_mean_of(results, variable, names))
    ax.set_xlabel(style.plain(labels.field_name(x, names, sweep.fields)))
    ax.set_ylabel(style.plain(labels.field_name(y, names, sweep.fields)))
    return ax


def _smoothed(data: xr.DataArray, width: int | None) -> xr.DataArray:
    axis = runs.time_axis(data)
    width = min(width or math.ceil(data.sizes[axis] / _MOST_POINTS), data.sizes[axis])
    return data.coarsen({axis: width}, boundary="trim").reduce(np.mean) if width > 1 else data


def _draw_curves(
    ax: Axes, sweep: shown.Sweep, data: xr.DataArray, band: str | None, names: Names
) -> None:
    interval_of = (
        intervals.tolerance_interval if band == "tolerance" else intervals.confidence_interval
    )
    x, by_row = data[runs.time_axis(data)].values, as_rows(data)
    picked = {} if sweep.label else labels.picked_setting(sweep.results)
    pen = lines.Pen(ax, sweep.label, [picked | row.values | row.best for row in sweep.rows], names)
    for row in sweep.rows:
        interval, failures = interval_of(by_row.isel({SETTING: row.index})), sweep.failures([row])
        y = interval.centre.values
        remarks = [f"best {pen.describe(row.best)}" if row.best else "", failures]
        line = pen.draw(x, y, picked | row.values, remarks, markersize=4)
        if len(x) == 1:
            line.set_marker("o")
        else:
            line.set_markevery(max(len(x) // 8, 1))  # in case a third field needs markers
        if band is not None:
            line.parts.append(ax.fill_between(x, interval.low, interval.high, linewidth=0))
        if failures:
            line.has_failed = True
            if (finite := np.flatnonzero(np.isfinite(y))).size:
                line.parts.append(ax.scatter(x[finite[-1]], y[finite[-1]], marker="x", zorder=3))
            else:
                _cross_on_top_edge(ax, line, x[0], earlier=0)


def _draw_sensitivity(
    ax: Axes,
    sweep: shown.Sweep,
    parameter: str,
    places: dict[int, float],
    summary: xr.Dataset,
    names: Names,
    crosses: Counter[float],
) -> None:
    fields, is_joined = _fields_of_lines(sweep, parameter)
    pen = lines.Pen(ax, sweep.label, [row.values for row in sweep.rows], names)
    for group in shown.grouped(sweep.rows, fields):
        group.sort(key=lambda row: places[row.index])
        x = np.array([places[row.index] for row in group])
        interval = summary.isel({SETTING: [row.index for row in group]})
        line = pen.draw(
            x,
            interval.centre.values,
            {field: group[0].values[field] for field in fields},
            [sweep.failures(group)],
            marker="o",
            markersize=3 if is_joined else 4,
            linestyle="-" if is_joined else "none",
        )
        if is_joined:
            line.parts.append(ax.fill_between(x, interval.low, interval.high, linewidth=0))
        # A band has no width at a point without neighbours.
        has_mean = np.pad(np.isfinite(interval.centre.values), 1)
        alone = ~(has_mean[:-2] | has_mean[2:]) if is_joined else np.ones(len(x), bool)
        if (barred := alone & np.isfinite(interval.low.values)).any():
            low, high = interval.low.values[barred], interval.high.values[barred]
            line.parts.append(ax.vlines(x[barred], low, high, linewidth=1, alpha=0.6))
        for place in x[interval.missing.values > 0]:
            _cross_on_top_edge(ax, line, place, earlier=crosses[place])
            crosses[place] += 1


def _fields_of_lines(sweep: shown.Sweep, parameter: str) -> tuple[list[str], bool]:
    """The fields that get a line for each of their values, and whether to join its points."""
    others = [field for field in sweep.fields if field != parameter]
    if not sweep.is_list:
        return others, True
    # A field that was drawn afresh for each setting would give each point a line of its own.
    counts = {field: len(set(sweep.column(field))) for field in [*others, parameter]}
    repeats = {field: 2 * count <= len(sweep.rows) for field, count in counts.items()}
    is_short = len(sweep.rows) <= len(style.DASHES)
    fields = [field for field in others if repeats[field] or is_short or is_of_env(field)]
    return fields, fields == others and repeats[parameter]


def _cross_on_top_edge(ax: Axes, line: lines.Line, x: float, earlier: int) -> None:
    """Mark a failure that has no height. Those at one place are stacked, so that all show."""
    down = ScaledTranslation(0, -min(earlier, 8) * 4 / 72, ax.figure.dpi_scale_trans)
    line.has_failed = True
    line.parts.append(
        ax.scatter(x, _TOP_EDGE, marker="x", s=22, transform=ax.get_xaxis_transform() + down)
    )
    ax.update_datalim([(x, 0)], updatey=False)


def _mean_of(results: xr.Dataset, variable: str | None, names: Names) -> str:
    variable = variable or runs.main_variable(results)
    return style.plain(labels.variable_name(variable, names, prefix="mean "))
