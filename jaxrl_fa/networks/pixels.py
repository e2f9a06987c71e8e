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
    """The torso for MinAtar's observations, of shape (height, width, channels).

    A 3×3 convolution and a dense layer, each with an optional layer norm and the activation.

    Attributes:
        filters: of the convolution. Default 16.
        hidden: the width of the dense layer. Default 128.
        activation: follows both layers. Default ReLU.
        layer_norm: put a layer norm before each activation. Default False.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> torso, batch = fa.networks.MinAtar(), jnp.zeros((5, 10, 10, 4))
        >>> jax.eval_shape(torso.init_with_output, jax.random.key(0), batch)[0].shape
        (5, 128)

    References:
        Young and Tian, MinAtar: An Atari-Inspired Testbed for Thorough and Reproducible
        Reinforcement Learning Experiments (2019).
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
    """DQN's torso for screens with values from 0 to 255: three convolutions and 512 units.

    The screens' shape is (frames, height, width) or (height, width, channels).

    Attributes:
        layer_norm: put a layer norm before each ReLU. Default False.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> torso, batch = fa.networks.Nature(), jnp.zeros((1, 4, 84, 84), jnp.uint8)
        >>> jax.eval_shape(torso.init_with_output, jax.random.key(0), batch)[0].shape
        (1, 512)

    References:
        Mnih et al., Human-level control through deep reinforcement learning (2015).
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
