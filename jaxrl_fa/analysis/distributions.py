"""A picture of the distribution of returns that an agent has learnt."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import labels, legends, style
from jaxrl_fa.control import dqn
from jaxrl_fa.distributions import Categorical
from jaxrl_fa.protocols import C, Controller
from jaxrl_fa.transition import Obs

_BINS = 30


def plot_distribution(
    learner: Controller[C, dqn.State],
    state: dqn.State,
    obs: Obs,
    *,
    cumulative: bool = False,
    actions: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The learnt distribution of the discounted return at a state, for each legal action.

    A dashed line marks each mean. Quantiles are gathered into bins, unless `cumulative`.

    Args:
        learner: `dqn`, `rainbow` or `munchausen`.
        state: its state, whose config has a `distribution`.
        obs: one observation.
        cumulative: draw the chance of at most each return.
        actions: a name for each action.
        ax: the axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import rainbow
        >>> config = rainbow.Config(fa.Linear(fa.features.OneHot(1)), replay_capacity=10)
        >>> state = rainbow.init(config, jax.random.key(0), 0, num_actions=2)
        >>> fa.analysis.plot_distribution(rainbow, state, 0).get_xlabel()
        'discounted return'
    """
    if not isinstance(state, dqn.State):
        raise checks.InputError("only dqn and its descendants learn a distribution of returns")
    means = np.asarray(learner.predict(state, obs))
    if means.ndim != 1:
        raise checks.InputError("obs must be one observation, not a batch")
    names = labels.action_names(actions, len(means))
    returns, chances = map(np.asarray, state.return_distribution(obs))
    legal = np.flatnonzero(means != -np.inf).tolist()
    if not np.isfinite(means[legal]).all():
        raise checks.InputError("this agent's values are not finite: it has diverged")

    edges = np.histogram_bin_edges(returns[legal], _BINS)
    if isinstance(state.config.distribution, Categorical):
        half = (returns[0, 1] - returns[0, 0]) / 2
        edges = np.append(returns[0] - half, returns[0, -1] + half)
    is_new, ax = ax is None, style.axes(ax)
    keys: list[legends.Key] = []
    for action in legal:
        colour = style.area_colour(action)  # as in `plot_policy`
        text = style.plain(f"{names[action]}, mean {means[action]:.3g}")
        if cumulative:
            keys.append((ax.ecdf(returns[action], chances[action], color=colour), text))
        else:
            heights, _ = np.histogram(returns[action], edges, weights=chances[action])
            keys.append((ax.stairs(heights, edges, fill=True, alpha=0.45, color=colour), text))
        ax.axvline(means[action], color=colour, linestyle="--", linewidth=1)
    legends.legend_beside(ax, keys, grow=is_new)
    ax.set(
        xlabel="discounted return", ylabel="cumulative probability" if cumulative else "probability"
    )
    return ax
