"""The network recipe of stream Q (Elsayed et al. 2024)."""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_fa.networks.conv import Conv


def sparse_init(key: jax.Array, shape: Sequence[int], dtype: Any = jnp.float32) -> jax.Array:
    """Uniform in ±1/√fan_in, with 90% of each unit's inputs set to 0, though never all of them."""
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
        hidden: the widths of the dense layers.
        filters: if not 0, a 3×3 convolution with this many filters comes first, as for MinAtar.
    """

    hidden: Sequence[int] = (32, 32)
    filters: int = 0

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        def activate(x: jax.Array) -> jax.Array:
            return nn.leaky_relu(
                nn.LayerNorm(1e-5, use_bias=False, use_scale=False)(x.reshape(len(obs), -1))
            )

        x = activate(Conv(self.filters, 3, kernel_init=sparse_init)(obs)) if self.filters else obs
        for width in self.hidden:
            x = activate(nn.Dense(width, kernel_init=sparse_init)(x.reshape(len(obs), -1)))
        return x
