"""Pictures of what a learner has learnt, over two dimensions of the observation."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxrl_fa import envs, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.analysis.plots import axes

_RESOLUTION = 100


def plot_values(
    learner: Any,
    state: Any,
    env: Any,
    *,
    dimensions: Sequence[int] = (0, 1),
    cost_to_go: bool = False,
    ax: Any = None,
) -> Any:
    """v̂(s), or maxₐ q̂(s, a), as colours, or as a surface if `ax` is 3D.

    Other dimensions of the observation are held at the middle of their range.
    """
    ax = axes(ax)
    x, y, values = _predictions(learner, state, env, dimensions, ax)
    values, name = (-values.max(-1), "cost to go") if cost_to_go else (values.max(-1), "value")
    if ax.name == "3d":
        ax.plot_surface(x, y, values, cmap="viridis")
        ax.set_zlabel(name)
    else:
        ax.figure.colorbar(ax.pcolormesh(x, y, values), ax=ax, label=name)
    return ax


def plot_policy(
    learner: Any,
    state: Any,
    env: Any,
    *,
    dimensions: Sequence[int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The greedy action at each point; white where several tie."""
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
    learner: Any, state: Any, env: Any, dimensions: Sequence[int], ax: Axes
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
