"""Figures of a whole study."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxrl_fa.analysis import legends, style
from jaxrl_fa.analysis.across_tasks import performance_profile
from jaxrl_fa.analysis.intervals import PerSeed, by_seed
from jaxrl_fa.analysis.panels import plot_panels
from jaxrl_fa.analysis.study import Sweeps, as_study
from jaxrl_fa.analysis.tuning import tuned


def plot_study(
    study: Sweeps,
    variable: str | None = None,
    *,
    tune: str = "per_env",
    figure: Figure | None = None,
    **options: object,
) -> Figure:
    """A panel for each task, with each learner's curve at its best setting, on the seeds of `table`.

    Args:
        study: what `fa.study` returns, or a dict from (learner, environment) to a sweep's results.
        variable: what to draw; by default what the study was scored by. The settings stay the same.
        tune: "per_env" or "across_envs", as for `tuned`.
        figure: an empty figure to draw on, as for `plot_panels`.
        **options: for `plot_panels` and `plot_curves`, such as `columns`, `names` or `smooth`.

    Returns:
        The figure.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> study = fa.study({"SARSA": sarsa}, ["PuddleWorld"], seeds=2, episodes=3)
        >>> fa.analysis.plot_study(study).axes[0].get_title()
        'PuddleWorld'
    """
    panels: dict[str, dict[str, xr.Dataset]] = {}
    for (learner, task), best in tuned(study, tune=tune).items():
        panels.setdefault(task, {})[learner] = best.results
    variable = variable or as_study(study).scoring.variable
    return plot_panels(panels, variable, figure=figure, **options)  # type: ignore[arg-type]


def plot_profiles(scores: Mapping[str, Mapping[str, PerSeed]], *, ax: Axes | None = None) -> Axes:
    """Each learner's `performance_profile`, with its 95% interval.

    Args:
        scores: for each learner its scores by task, as `normalised_scores` gives.
        ax: the axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> ax = fa.analysis.plot_profiles({"Mine": {"easy": [0.7, 0.9], "hard": [0.1, 0.4]}})
        >>> ax.get_legend().texts[0].get_text()
        'Mine'
    """
    is_new, ax = ax is None, style.axes(ax)
    every = np.concatenate([by_seed(x).values for tasks in scores.values() for x in tasks.values()])
    known = every[np.isfinite(every)]
    thresholds = np.linspace(known.min(initial=0), known.max(initial=1), 101)
    for index, (learner, tasks) in enumerate(scores.items()):
        profile, look = performance_profile(tasks, thresholds), style.line_style(index)
        failed = f" ({missing} runs have no score)" if (missing := int(profile.missing[0])) else ""
        ax.plot(thresholds, profile.centre, label=style.plain(f"{learner}{failed}"), **look)
        ax.fill_between(
            thresholds, profile.low, profile.high, color=look["color"], alpha=0.2, linewidth=0
        )
    ax.set(xlabel="normalised score τ", ylabel="share of runs above τ")
    legends.legend_beside(ax, grow=is_new)
    return ax
