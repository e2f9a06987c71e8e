"""A distribution's methods over whole minibatches."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa.distributions.base import Distribution
from jaxrl_fa.distributions.scalar import Scalar
from jaxrl_fa.transition import Transition


class OverMinibatch(NamedTuple):
    """Each argument and result has a leading axis of transitions."""

    distribution: Distribution

    def targets(self, batch: Transition, discounts: jax.Array, following: jax.Array) -> jax.Array:
        """The targets, given the outputs at S′. Those of a terminal state may be anything."""
        following = jax.vmap(jnp.where, (0, None, 0))(batch.terminated, 0, following)
        return self._each(self.distribution.target)(batch.reward, discounts, following)

    def losses(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        if isinstance(self.distribution, Scalar):  # a user's target would broadcast unseen
            _check_one_each("target", targets, len(outputs))
        losses = self._each(self.distribution.loss)(outputs, targets)
        _check_one_each("loss", losses, len(outputs))
        return losses

    def errors(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return self._each(self.distribution.error)(outputs, targets)

    def _each(self, method: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
        return method if isinstance(self.distribution, Scalar) else jax.vmap(method)


def _check_one_each(name: str, result: jax.Array, count: int) -> None:
    if jnp.shape(result) != (count,):
        raise checks.InputError(
            f"{name} must give one number for each of {count} transitions, not an array of shape "
            f"{jnp.shape(result)}"
        )
