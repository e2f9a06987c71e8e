"""Plots of results. Each takes and returns matplotlib axes, and makes new ones if given none."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import intervals, labels, runs
from jaxrl_fa.analysis.selection import sensitivity

Results = xr.Dataset | Mapping[str, xr.Dataset]

_MOST_POINTS = 1000
_LINE_STYLES = ("-", "--", ":", "-.")


def axes(ax: Axes | None, **kind: Any) -> Any:
    """`ax`, or new axes."""
    return (
        plt.figure(figsize=(7, 4.2), layout="constrained").add_subplot(**kind) if ax is None else ax
    )


def plot_curves(
    results: Results,
    variable: str | None = None,
    *,
    ax: Axes | None = None,
    band: str | None = "confidence",
    smooth: int | None = None,
) -> Axes:
    """A learning curve for each setting. A curve ends where one of its runs diverged.

    Args:
        results: one sweep's, or a dict from labels to those of several.
        variable: the name of one in the results; by default `main_variable`.
        ax: the axes to draw on; by default, those of a new figure.
        band: "confidence" for the mean and its 95% interval, "tolerance" for the median and the
            range of 90% of runs, or None for the mean alone.
        smooth: how many neighbouring points to average; by default, enough to leave 1,000.

    Returns:
        The axes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> [line.get_label() for line in fa.analysis.plot_curves(results).lines]
        ['lam=0', 'lam=0.9']
    """
    ax = axes(ax)
    band = checks.optional(checks.one_of("confidence", "tolerance"))("band", band)
    interval = (
        intervals.tolerance_interval if band == "tolerance" else intervals.confidence_interval
    )
    for name, sweep in _named(results):
        data, axis = runs.curves(sweep, variable), runs.time_axis(sweep)
        _check_scalar(data, sweep)
        width = (
            -(-data.sizes[axis] // _MOST_POINTS)
            if smooth is None
            else checks.count("smooth", smooth)
        )
        if width > 1:
            data = data.coarsen({axis: min(width, data.sizes[axis])}, boundary="trim").reduce(
                np.mean
            )
        for label, where in labels.settings(sweep, runs.grid_names(sweep)):
            _draw(
                ax,
                data[axis],
                interval(data.isel(where)),
                [name, label],
                sweep.isel(where),
                band is not None,
            )
        ax.set(xlabel=axis, ylabel=_plain(data.name).replace("_", " "))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    return _with_legend(ax)


def plot_sensitivity(
    results: Results,
    parameter: str = "step_size",
    variable: str | None = None,
    *,
    last: float = 1.0,
    ax: Axes | None = None,
) -> Axes:
    """The mean score and its 95% interval against one parameter, with a line for each other setting.

    Where runs failed there is no mean, and a cross on the top edge says so.

    Args:
        results: one sweep's, or a dict from labels to those of several.
        parameter: the name in the grid that goes along the x axis.
        variable: the name of one in the results; by default `main_variable`.
        last: the fraction of each run to score, counted from its end.
        ax: the axes to draw on; by default, those of a new figure.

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
        ('lam', 'mean episode return')
    """
    ax = axes(ax)
    for name, sweep in _named(results):
        others = _other_names(sweep, parameter)
        sweep = sweep.sortby(parameter) if sweep[parameter].dtype.kind in "fi" else sweep
        _check_scalar(runs.curves(sweep, variable), sweep)
        summary, x = sensitivity(sweep, variable, last=last), sweep[parameter].values
        x = x if x.dtype.kind in "fi" else np.array([_plain(value) for value in x])
        for label, where in labels.settings(sweep, others):
            interval = summary.isel(where)
            colour = _draw(ax, x, interval, [name, label], sweep.isel(where), True, marker=".")
            ax.update_datalim([(place, 0) for place in ax.convert_xunits(x)], updatey=False)
            ax.autoscale_view()
            gaps = x[interval.missing.values > 0]
            edge = np.full(len(gaps), 0.98)
            ax.scatter(gaps, edge, marker="x", color=colour, transform=ax.get_xaxis_transform())
        ax.set(xlabel=_plain(parameter), ylabel=_mean_of(sweep, variable))
    return _with_legend(ax)


def plot_heat_map(
    results: xr.Dataset,
    x: str = "step_size",
    y: str = "lam",
    variable: str | None = None,
    *,
    last: float = 1.0,
    ax: Axes | None = None,
) -> Axes:
    """The mean score over two parameters. A cell with runs that have no score is grey and counts them.

    Args:
        results: those of a sweep whose grid has just these two names.
        x: the name in the grid that goes along the x axis.
        y: the same for the y axis.
        variable: the name of one in the results; by default `main_variable`.
        last: the fraction of each run to score, counted from its end.
        ax: the axes to draw on; by default, those of a new figure.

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
    ax = axes(ax)
    if others := set(_other_names(results, x)) & set(_other_names(results, y)):
        raise checks.InputError(
            f"pick one value of {', '.join(sorted(others))} first, with results.sel"
        )
    summary = sensitivity(results, variable, last=last).transpose(y, x)
    colours = plt.get_cmap("viridis").with_extremes(bad="0.85")
    image = ax.imshow(summary.centre, origin="lower", aspect="auto", cmap=colours)
    ax.figure.colorbar(image, ax=ax, label=_mean_of(results, variable))
    for row, column in np.argwhere(summary.missing.values):
        count = f"{int(summary.missing[row, column])}/{results.sizes['seed']}\nfailed"
        ax.text(column, row, count, ha="center", va="center", fontsize="x-small")
    for axis, name in (ax.xaxis, x), (ax.yaxis, y):
        axis.set_ticks(
            range(results.sizes[name]),
            [_plain(labels.text(v)) for v in results[name].values.tolist()],
        )
        axis.set_label_text(_plain(name))
    return ax


def _draw(
    ax: Axes,
    x: Any,
    interval: xr.Dataset,
    names: list[str],
    sweep: xr.Dataset,
    band: bool,
    **style: Any,
) -> Any:
    label = ", ".join(filter(None, names))
    if failures := labels.failures(sweep):
        label = f"{label} ({failures})".strip()
    style = {"marker": "." if len(x) == 1 else None} | style
    # The colours repeat after ten.
    line_style = _LINE_STYLES[len(ax.lines) // 10 % len(_LINE_STYLES)]
    (line,) = ax.plot(x, interval.centre, linestyle=line_style, label=_plain(label), **style)
    if band:
        ax.fill_between(
            x, interval.low, interval.high, color=line.get_color(), alpha=0.2, linewidth=0
        )
    return line.get_color()


def _named(results: Results) -> list[tuple[str, xr.Dataset]]:
    return (
        [("", results)]
        if isinstance(results, xr.Dataset)
        else [(str(k), v) for k, v in results.items()]
    )


def _other_names(results: xr.Dataset, parameter: str) -> list[str]:
    names = runs.grid_names(results)
    if parameter not in names:
        raise checks.InputError(f"the grid has no parameter {parameter!r}; it has {names}")
    return [name for name in names if name != parameter]


def _check_scalar(data: xr.DataArray, results: xr.Dataset) -> None:
    if data.ndim != results.episode_return.ndim or "seed" not in data.dims:
        raise checks.InputError(
            f"{data.name} must have one number for each seed and point, not dimensions {data.dims}"
        )


def _mean_of(results: xr.Dataset, variable: str | None) -> str:
    return f"mean {_plain(variable or runs.main_variable(results))}".replace("_", " ")


def _plain(text: Any) -> str:
    """Users' text, kept from being read as TeX, or as the underscore that hides a legend entry."""
    text = str(text).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def _with_legend(ax: Axes) -> Axes:
    if count := len(ax.get_legend_handles_labels()[1]):
        ax.legend(
            fontsize="small" if count <= 8 else "x-small", ncols=1 + count // 13, framealpha=0.7
        )
    return ax
