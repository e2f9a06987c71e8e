"""One figure with a panel for each task."""

import math
from collections.abc import Callable, Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import legends, lines, style
from jaxrl_fa.analysis.plots import plot_curves
from jaxrl_fa.analysis.shown import Results

_PANEL_WIDTH, _PANEL_HEIGHT = 3.5, 2.8  # inches


def plot_panels(
    panels: Mapping[str, Results],
    variable: str | None = None,
    *,
    plot: Callable[..., Axes] = plot_curves,
    columns: int | None = None,
    figure: Figure | None = None,
    **options: object,
) -> Figure:
    """A panel for each task, over one legend. A learner has the same colour in all of them.

    Args:
        panels: for each title, a dict from learners' labels to their results, or one sweep's.
        variable: the name of one in the results; by default each sweep's `main_variable`.
        plot: what draws a panel: `plot_curves`, `plot_sensitivity`, `plot_heat_map`, or your own
            function of the results and the keywords `variable` and `ax`.
        columns: how many panels go in a row; by default up to four, in rows of even length.
        figure: an empty figure to draw on, at the size that it has. By default it is a new one of
            pyplot's; pass `matplotlib.figure.Figure()` to leave pyplot out.
        **options: for `plot`, such as `best_over`, `names` or `parameter`.

    Returns:
        The figure.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3)
        >>> figure = fa.analysis.plot_panels({"Cart-pole": {"SARSA(λ)": results}})
        >>> figure.axes[0].get_title(), [text.get_text() for text in figure.legends[0].texts]
        ('Cart-pole', ['SARSA(λ)'])
    """
    if not isinstance(panels, Mapping) or not panels or hasattr(panels, "data_vars"):
        raise checks.InputError("panels must be a dict from titles to results, with at least one")
    rows, columns = _arrangement(len(panels), columns)
    is_new = figure is None
    if figure is None:
        figure = style.new_figure(columns * _PANEL_WIDTH, rows * _PANEL_HEIGHT)
    elif figure.axes:
        raise checks.InputError("figure must be empty, but this one has axes")
    else:
        figure.set_layout_engine("constrained")  # which makes room for the legend

    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(panels))]
    for ax, (title, results) in zip(axes, panels.items(), strict=True):
        plot(results, variable=variable, ax=ax, **options)
        ax.set_title(style.plain(title))
        if (own := ax.get_legend()) is not None:
            own.remove()
    if len({ax.get_ylabel() for ax in axes}) == 1:  # once in each row is enough
        for i, ax in enumerate(axes):
            ax.yaxis.label.set_visible(i % columns == 0)
    legends.legend_below(figure, lines.shared_keys(axes), grow=is_new)
    return figure


def figure_for(panels: int) -> Figure:
    """An empty figure that pyplot does not know of, with room for some panels and their legend."""
    rows, columns = _arrangement(panels, None)
    return Figure(figsize=(max(columns, 1.5) * _PANEL_WIDTH, rows * _PANEL_HEIGHT + 0.4))


def _arrangement(panels: int, columns: int | None) -> tuple[int, int]:
    if columns is None:
        columns = math.ceil(panels / math.ceil(panels / 4))
    columns = min(checks.count("columns", columns), panels)
    return math.ceil(panels / columns), columns
