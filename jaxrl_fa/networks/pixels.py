"""The published torsos for learning from pixels."""

from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_fa.networks.conv import Conv
from jaxrl_fa.networks.mlp import MLP


class MinAtar(nn.Module):
    """Young and Tian's (2019) torso for observations of shape (height, width, channels).

    A 3×3 convolution and a dense layer, each with an optional layer norm and the activation.
    """

    takes_batches: ClassVar[bool] = True

    filters: int = 16
    hidden: int = 128
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    layer_norm: bool = False

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        x = Conv(self.filters, 3)(obs)
        x = self.activation(nn.LayerNorm()(x) if self.layer_norm else x)
        return MLP((self.hidden,), self.activation, self.layer_norm)(x)


class Nature(nn.Module):
    """Mnih et al.'s (2015) torso for stacks of shape (frames, height, width), from 0 to 255."""

    takes_batches: ClassVar[bool] = True

    layer_norm: bool = False

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        x = jnp.moveaxis(obs, 1, -1)
        for features, size, stride, scale in (32, 8, 4, 1 / 255), (64, 4, 2, 1), (64, 3, 1, 1):
            x = Conv(features, size, stride, scale)(x)
            x = nn.relu(nn.LayerNorm()(x) if self.layer_norm else x)
        return MLP((512,), layer_norm=self.layer_norm)(x)
