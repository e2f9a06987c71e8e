"""A torso for observations that mix grids, labels and amounts of any scale."""

import math
from collections.abc import Sequence
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa.networks.conv import Conv
from jaxrl_fa.networks.mlp import MLP
from jaxrl_fa.networks.pixels import Nature
from jaxrl_fa.transition import Obs

Ranges = tuple[tuple[float, float] | None, ...]
"""The lowest and the highest value of each array of an observation, or None to leave it out."""

_MOST_LABELS = 32
_LEAST_GRID, _LEAST_SCREEN = 4, 36  # `Nature` takes no smaller screen


class Mixed(nn.Module):
    """Encodes each array of an observation, and joins the results in dense layers.

    Integers with 3 to 32 values become one-hot. Other bounded numbers are scaled into [−1, 1], and
    unbounded ones become sign(x) log(1 + |x|). An array of shape (height, width, channels) then
    goes through a 3×3 convolution, or through `Nature` if it is a colour screen.

    Attributes:
        ranges: `(low, high)` for each array, in the order of `jax.tree.leaves`, or None for one to
            leave out. By default all are unbounded.
        hidden: the widths of the dense layers. Default (128, 128).
        filters: of each 3×3 convolution. Default 16.
        layer_norm: put a layer norm before each ReLU. Default False.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> torso = fa.networks.Mixed(ranges=((0, 100), (0, 1)))
        >>> batch = {"fuel": jnp.zeros(5), "map": jnp.zeros((5, 8, 8, 2))}
        >>> jax.eval_shape(torso.init_with_output, jax.random.key(0), batch)[0].shape
        (5, 128)
    """

    takes_batches: ClassVar[bool] = True

    ranges: Ranges | None = None
    hidden: Sequence[int] = (128, 128)
    filters: int = 16
    layer_norm: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", checks.each(checks.count)("hidden", self.hidden))
        super().__post_init__()

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        def read(x: jax.Array, limits: tuple[float, float]) -> jax.Array:
            side = min(x.shape[1:3]) if x.ndim == 4 else 0
            x = encoded(x, *limits)
            if side < _LEAST_GRID:
                return x
            x = x.reshape(*x.shape[:3], -1)
            if side >= _LEAST_SCREEN and x.shape[3] == 3:
                return Nature(self.layer_norm)(255 * x)
            x = Conv(self.filters, 3)(x)
            return nn.relu(nn.LayerNorm()(x) if self.layer_norm else x)

        parts = [read(*part) for part in with_ranges(obs, self.ranges)]
        return MLP(self.hidden, layer_norm=self.layer_norm)(parts)


def with_ranges(obs: Obs, ranges: Ranges | None) -> list[tuple[jax.Array, tuple[float, float]]]:
    """The arrays that are not left out, each with its range."""
    arrays = jax.tree.leaves(obs)
    ranges = ((-math.inf, math.inf),) * len(arrays) if ranges is None else ranges
    if len(ranges) != len(arrays):
        raise checks.InputError(
            f"ranges needs an entry for each of the observation's {len(arrays)} arrays, "
            f"not {len(ranges)}"
        )
    return [(x, limits) for x, limits in zip(arrays, ranges, strict=True) if limits is not None]


def encoded(x: jax.Array, low: float, high: float) -> jax.Array:
    """An array as numbers of about unit size. Labels gain a last axis."""
    if jnp.issubdtype(x.dtype, jnp.integer) and 2 <= high - low < _MOST_LABELS:
        return jax.nn.one_hot(x.astype(int) - int(low), int(high - low) + 1, dtype=float)
    x = x.astype(float)
    if math.isfinite(high - low):
        return x / (max(abs(low), abs(high)) or 1)
    return jnp.sign(x) * jnp.log1p(abs(x))
