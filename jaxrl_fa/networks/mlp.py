"""The fully connected torso."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_fa import checks
from jaxrl_fa.transition import Obs


class MLP(nn.Module):
    """Dense layers of the widths in `hidden`, each followed by the activation."""

    hidden: Sequence[int] = (64, 64)
    activation: Callable[[jax.Array], jax.Array] = nn.relu

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", checks.each(checks.count)("hidden", self.hidden))
        super().__post_init__()

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        x = jnp.hstack([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(obs)])
        for width in self.hidden:
            x = self.activation(nn.Dense(width)(x))
        return x
