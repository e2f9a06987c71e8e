"""The published torsos for learning from pixels."""

from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax

from jaxrl_fa.networks import defaults
from jaxrl_fa.networks.conv import Conv, channels_last, has_channels_first
from jaxrl_fa.networks.dense import WideDense
from jaxrl_fa.networks.mlp import MLP


class MinAtar(nn.Module):
    """Young and Tian's (2019) torso for observations of shape (height, width, channels).

    A 3×3 convolution and a dense layer, each with an optional layer norm and the activation.
    """

    takes_batches: ClassVar[bool] = True

    filters: int = 16
    hidden: int = 128
    activation: Callable[[jax.Array], jax.Array] = defaults.relu
    layer_norm: bool = False

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        x = Conv(self.filters, 3)(channels_last(obs))
        x = self.activation(nn.LayerNorm()(x) if self.layer_norm else x)
        return MLP((self.hidden,), self.activation, self.layer_norm)(x)


class Nature(nn.Module):
    """Mnih et al.'s (2015) torso for screens with values from 0 to 255.

    Their shape is (frames, height, width) or (height, width, channels).
    """

    takes_batches: ClassVar[bool] = True

    layer_norm: bool = False

    @nn.compact
    def __call__(self, obs: jax.Array) -> jax.Array:
        def activate(x: jax.Array) -> jax.Array:
            return nn.relu(nn.LayerNorm()(x) if self.layer_norm else x)

        x = activate(
            Conv(32, 8, 4, input_scale=1 / 255, channels_first=has_channels_first(obs))(obs)
        )
        x = activate(Conv(64, 4, 2)(x))
        x = activate(Conv(64, 3)(x))
        return activate(WideDense(512)(x.reshape(len(x), -1)))
