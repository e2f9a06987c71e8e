"""The default: one expected value for each action."""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import optax

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa.distributions.base import Distribution

Loss = str | Callable[[jax.Array, jax.Array], jax.Array]

_LOSSES = {"squared": optax.l2_loss, "huber": optax.huber_loss}


def check_loss(name: str, value: Any) -> Loss:
    """The name of a loss, or a function from values and targets to their losses."""
    return checks.function(name, value) if callable(value) else checks.one_of(*_LOSSES)(name, value)


class Scalar(Settings, Distribution):
    """The expected return alone, moved toward R + γ q̂(S′). DQN's `loss=` means this distribution.

    Its outputs have no axis of their own, and its methods also take whole minibatches.

    Attributes:
        kind: "squared", "huber", or a function from values and targets to a loss for each.

    Examples:
        >>> import jaxrl_fa as fa
        >>> scalar = fa.distributions.Scalar("huber")
        >>> float(scalar.loss(0.0, scalar.target(reward=1.0, discount=0.5, next_outputs=4.0)))
        2.5
    """

    kind: Annotated[Loss, check_loss] = "squared"

    @property
    def size(self) -> int:
        return 1

    def mean(self, outputs: jax.Array) -> jax.Array:
        return outputs

    def target(self, reward: jax.Array, discount: jax.Array, next_outputs: jax.Array) -> jax.Array:
        return reward + discount * next_outputs

    def loss(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        function = _LOSSES[self.kind] if isinstance(self.kind, str) else self.kind
        return function(jnp.asarray(outputs), jnp.asarray(target))

    def error(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        return abs(target - outputs)
