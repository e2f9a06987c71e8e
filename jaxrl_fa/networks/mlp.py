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
    """Dense layers of the widths in `hidden`, each with an optional layer norm and the activation."""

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
