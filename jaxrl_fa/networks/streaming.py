"""The network recipe of stream Q (Elsayed et al. 2024)."""

import functools
import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxrl_fa.networks.conv import Conv, channels_last, has_channels_first
from jaxrl_fa.transition import Obs, flatten


def sparse_init(key: jax.Array, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> jax.Array:
    """An initialiser: uniform in ±1/√fan_in, with 90% of each unit's inputs set to 0.

    Every unit keeps at least one input.

    Args:
        key: the source of the weights, and of which are kept.
        shape: of the kernel, with the units along its last axis.
        dtype: of the result. Default float32.

    Examples:
        >>> import jax
        >>> import jaxrl_fa as fa
        >>> kernel = jax.jit(fa.networks.sparse_init, static_argnums=1)(jax.random.key(0), (20, 3))
        >>> (kernel != 0).sum(axis=0).tolist()
        [2, 2, 2]

    References:
        Elsayed et al., Streaming Deep Reinforcement Learning Finally Works (2024).
    """
    fan_in = math.prod(shape[:-1])
    weight_key, mask_key = jax.random.split(key)
    weights = jax.random.uniform(weight_key, (fan_in, shape[-1]), dtype, -1, 1) / math.sqrt(fan_in)
    ranks = jnp.broadcast_to(jnp.arange(fan_in)[:, None], weights.shape)
    kept = jax.random.permutation(mask_key, ranks, independent=True) < max(fan_in // 10, 1)
    return (weights * kept).reshape(shape)


class Streaming(nn.Module):
    """Sparsely initialised layers, each with a layer norm that has no parameters, and leaky ReLU.

    Use it as `fa.Neural(Streaming(), head_init=sparse_init)`.

    Attributes:
        hidden: the widths of the dense layers. Default (32, 32).
        filters: if not 0, a 3×3 convolution with this many filters comes first, as for MinAtar.
            Default 0.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> torso, batch = fa.networks.Streaming(), jnp.zeros((1, 4))
        >>> jax.eval_shape(torso.init_with_output, jax.random.key(0), batch)[0].shape
        (1, 32)

    References:
        Elsayed et al., Streaming Deep Reinforcement Learning Finally Works (2024).
    """

    hidden: Sequence[int] = (32, 32)
    filters: int = 0

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        if self.filters:
            obs = _activate(Conv(self.filters, 3, kernel_init=sparse_init)(channels_last(obs)))
        x = jax.vmap(flatten)(obs)
        for width in self.hidden:
            x = _activate(nn.Dense(width, kernel_init=sparse_init)(x))
        return x


class StreamingAtari(nn.Module):
    """`Streaming` for screens, in either layout of `Nature`: three convolutions and 256 units.

    It does not divide by 255, since stream Q standardises each pixel.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> torso, batch = fa.networks.StreamingAtari(), jnp.zeros((1, 4, 84, 84))
        >>> jax.eval_shape(torso.init_with_output, jax.random.key(0), batch)[0].shape
        (1, 256)

    References:
        Elsayed et al., Streaming Deep Reinforcement Learning Finally Works (2024).
    """

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        conv = functools.partial(Conv, kernel_init=sparse_init)
        x = _activate(conv(32, 8, 5, channels_first=has_channels_first(obs))(obs))
        x = _activate(conv(64, 4, 3)(x))
        x = _activate(conv(64, 3, 2)(x))
        return Streaming((256,))(x)


def _activate(x: jax.Array) -> jax.Array:
    """Layer norm over all of a layer's units, whatever their axes, and leaky ReLU."""
    norm = nn.LayerNorm(1e-5, use_bias=False, use_scale=False)
    return nn.leaky_relu(norm(x.reshape(len(x), -1))).reshape(x.shape)
