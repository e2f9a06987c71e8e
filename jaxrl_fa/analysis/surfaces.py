"""Pictures of what a learner has learnt, over two dimensions of the observation."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d import Axes3D

from jaxrl_fa import envs, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.analysis import labels, legends, style
from jaxrl_fa.envs.base import EnvLike
from jaxrl_fa.protocols import C, Controller, Learner, S

_RESOLUTION = 100

DimensionNames = Sequence[str] | Mapping[int, str] | Mapping[str, str] | Mapping[int | str, str]
"""A name for each dimension of the observation, or a dict from some of their numbers to names."""


def plot_values(
    learner: Learner[C, S],
    state: S,
    env: EnvLike,
    *,
    dimensions: Sequence[int] = (0, 1),
    cost_to_go: bool = False,
    ax: Axes | None = None,
    names: DimensionNames | None = None,
) -> Axes:
    """v̂(s), or maxₐ q̂(s, a), as colours, or as a surface if `ax` is 3D.

    Other dimensions of the observation are held at the middle of their range.

    Args:
        learner: a `fa.Learner`.
        state: its state, as `fa.train` or `fa.load_state` gives.
        env: the environment, for the range of its observations.
        dimensions: the two dimensions of the observation to plot over.
        cost_to_go: whether to plot the negative of the value.
        ax: the axes to draw on; by default, those of a new figure.
        names: a name for each dimension of the observation, or for the two plotted; or a dict from
            their numbers to names, which may also rename "value" or "cost_to_go".

    Returns:
        The axes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> state = fa.train(sarsa_lambda, config, "CartPole-v1", steps=500)
        >>> fa.analysis.plot_values(sarsa_lambda, state, "CartPole-v1", dimensions=(2, 3)).get_xlabel()
        'observation[2]'
    """
    x, y, values, titles = _predictions(learner, state, env, dimensions, names)
    values, name = (-values.max(-1), "cost_to_go") if cost_to_go else (values.max(-1), "value")
    name = style.plain(labels.variable_name(name, _by_text(names)))
    ax = style.axes(ax)
    ax.set(xlabel=titles[0], ylabel=titles[1])
    # As vectors, 10,000 cells would make a PDF large and slow, with seams between them.
    if isinstance(ax, Axes3D):
        ax.plot_surface(x, y, values, cmap="viridis", rasterized=True)
        ax.locator_params(nbins=3)  # more would overprint along a slanted axis
        ax.set_zlabel(name)
    else:
        mesh = ax.pcolormesh(x, y, values, cmap="viridis", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label=name)
    return ax


def plot_policy(
    learner: Controller[C, S],
    state: S,
    env: EnvLike,
    *,
    dimensions: Sequence[int] = (0, 1),
    ax: Axes | None = None,
    names: DimensionNames | None = None,
    actions: Sequence[str] | None = None,
) -> Axes:
    """The greedy action at each point; white where several tie.

    Args:
        learner: a `fa.Controller`.
        state: its state, as `fa.train` or `fa.load_state` gives.
        env: the environment, for the range of its observations.
        dimensions: the two dimensions of the observation to plot over.
        ax: the axes to draw on; by default, those of a new figure.
        names: a name for each dimension of the observation, or for the two plotted; or a dict from
            their numbers to names.
        actions: a name for each action.

    Returns:
        The axes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> state = fa.train(sarsa_lambda, config, "CartPole-v1", steps=500)
        >>> ax = fa.analysis.plot_policy(sarsa_lambda, state, "CartPole-v1", dimensions=(2, 3))
        >>> [text.get_text() for text in ax.get_legend().texts]
        ['action 0', 'action 1']
    """
    if not protocols.is_controller(learner):
        raise checks.InputError("only a control learner has a policy to plot")
    x, y, q, titles = _predictions(learner, state, env, dimensions, names)
    count = q.shape[-1]
    texts = labels.action_names(actions, count)
    greedy = np.where((q == q.max(-1, keepdims=True)).sum(-1) == 1, q.argmax(-1), np.nan)
    colours = [style.area_colour(action) for action in range(count)]
    is_new, ax = ax is None, style.axes(ax)
    ax.set(xlabel=titles[0], ylabel=titles[1])
    ax.pcolormesh(
        x, y, greedy, cmap=ListedColormap(colours), vmin=-0.5, vmax=count - 0.5, rasterized=True
    )
    keys = [(Patch(color=c), style.plain(text)) for c, text in zip(colours, texts, strict=True)]
    legends.legend_beside(ax, keys, grow=is_new)
    return ax


def _predictions(
    learner: Learner[C, S],
    state: S,
    env: EnvLike,
    dimensions: Sequence[int],
    names: DimensionNames | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """A mesh over two dimensions, the predictions on it, and the titles of its axes."""
    env = envs.make(env)
    low, high = np.array(env.low), np.array(env.high)
    chosen = [checks.whole("dimensions", d, most=len(low) - 1) for d in dimensions]
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise checks.InputError(f"dimensions must be two different ones, not {dimensions}")
    titles = _titles(names, chosen, len(low))
    x, y = np.meshgrid(*(np.linspace(low[d], high[d], _RESOLUTION) for d in chosen))
    points = np.tile((low + high) / 2, (x.size, 1))
    points[:, chosen] = np.column_stack([x.ravel(), y.ravel()])
    values = jax.vmap(learner.predict, (None, 0))(state, points)
    return x, y, np.asarray(values).reshape(*x.shape, -1), titles


def _titles(names: DimensionNames | None, chosen: list[int], size: int) -> list[str]:
    if names is None or isinstance(names, Mapping):
        given = _by_text(names)
        titles = [given.get(str(d), f"observation[{d}]") for d in chosen]
    elif isinstance(names, str) or len(names) not in (size, len(chosen)):
        raise checks.InputError(
            f"names must name all {size} dimensions of the observation, or the two plotted, "
            f"not {names!r}"
        )
    else:
        titles = [names[d] for d in chosen] if len(names) == size else list(names)
    return [style.plain(title) for title in titles]


def _by_text(names: DimensionNames | None) -> labels.Names:
    return {str(key): name for key, name in names.items()} if isinstance(names, Mapping) else {}
