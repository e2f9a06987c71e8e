"""Pictures of what a learner has learnt, over two dimensions of the observation."""

from collections.abc import Sequence

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d import Axes3D

from jaxrl_fa import envs, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.analysis.plots import axes
from jaxrl_fa.envs.base import EnvLike
from jaxrl_fa.protocols import C, Controller, Learner, S

_RESOLUTION = 100


def plot_values(
    learner: Learner[C, S],
    state: S,
    env: EnvLike,
    *,
    dimensions: Sequence[int] = (0, 1),
    cost_to_go: bool = False,
    ax: Axes | None = None,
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
    ax = axes(ax)
    x, y, values = _predictions(learner, state, env, dimensions, ax)
    values, name = (-values.max(-1), "cost to go") if cost_to_go else (values.max(-1), "value")
    if isinstance(ax, Axes3D):
        ax.plot_surface(x, y, values, cmap="viridis")
        ax.set_zlabel(name)
    else:
        ax.figure.colorbar(ax.pcolormesh(x, y, values), ax=ax, label=name)
    return ax


def plot_policy(
    learner: Controller[C, S],
    state: S,
    env: EnvLike,
    *,
    dimensions: Sequence[int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The greedy action at each point; white where several tie.

    Args:
        learner: a `fa.Controller`.
        state: its state, as `fa.train` or `fa.load_state` gives.
        env: the environment, for the range of its observations.
        dimensions: the two dimensions of the observation to plot over.
        ax: the axes to draw on; by default, those of a new figure.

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
    ax = axes(ax)
    x, y, q = _predictions(learner, state, env, dimensions, ax)
    greedy = np.where((q == q.max(-1, keepdims=True)).sum(-1) == 1, q.argmax(-1), np.nan)
    colours = colormaps["tab10" if q.shape[-1] <= 10 else "turbo"]
    count = max(q.shape[-1], 10)
    ax.pcolormesh(x, y, greedy, cmap=colours.resampled(count), vmin=-0.5, vmax=count - 0.5)
    keys = [
        Patch(color=colours.resampled(count)(a), label=f"action {a}") for a in range(q.shape[-1])
    ]
    ax.legend(handles=keys, fontsize="small")
    return ax


def _predictions(
    learner: Learner[C, S], state: S, env: EnvLike, dimensions: Sequence[int], ax: Axes
) -> tuple[np.ndarray, ...]:
    env = envs.make(env)
    low, high = np.array(env.low), np.array(env.high)
    chosen = [checks.whole("dimensions", d, most=len(low) - 1) for d in dimensions]
    if len(set(chosen)) != 2:
        raise checks.InputError(f"dimensions must be two different ones, not {dimensions}")
    x, y = np.meshgrid(*(np.linspace(low[d], high[d], _RESOLUTION) for d in chosen))
    points = np.tile((low + high) / 2, (x.size, 1))
    points[:, chosen] = np.column_stack([x.ravel(), y.ravel()])
    ax.set(xlabel=f"observation[{chosen[0]}]", ylabel=f"observation[{chosen[1]}]")
    values = jax.vmap(learner.predict, (None, 0))(state, points)
    return x, y, np.asarray(values).reshape(*x.shape, -1)
