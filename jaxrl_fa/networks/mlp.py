"""The fully connected torso."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import flax.linen as nn
import jax

from jaxrl_fa._config import checks
from jaxrl_fa.networks import defaults
from jaxrl_fa.networks.dense import dense
from jaxrl_fa.transition import Obs, flatten


class MLP(nn.Module):
    """Dense layers over the flattened observation.

        x ← activation(norm(Wx + b)),  once for each width in `hidden`

    Attributes:
        hidden: the widths of the layers. Default (64, 64).
        activation: follows every layer, the last included. Default ReLU.
        layer_norm: put a layer norm before each activation. Default False.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> torso, batch = fa.networks.MLP((32, 16)), jnp.zeros((5, 4))
        >>> jax.eval_shape(torso.init_with_output, jax.random.key(0), batch)[0].shape
        (5, 16)
    """

    takes_batches: ClassVar[bool] = True

    hidden: Sequence[int] = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = defaults.relu
    layer_norm: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", checks.each(checks.count)("hidden", self.hidden))
        super().__post_init__()

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        x = jax.vmap(flatten)(obs)
        for width in self.hidden:
            x = dense(width)(x)
            x = self.activation(nn.LayerNorm()(x) if self.layer_norm else x)
        return x
