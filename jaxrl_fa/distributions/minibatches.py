"""A distribution's methods over whole minibatches."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa.distributions.base import Distribution
from jaxrl_fa.distributions.scalar import Scalar


class Backups(NamedTuple):
    """What a minibatch's targets are made from: reward + γ × the return from S′.

    Attributes:
        rewards: one for each transition.
        outputs: what stands for the return from each S′. With `chances`, for each of its actions.
        chances: of each action at S′, if the target is a mixture over them.
        shifts: with `chances`, what each action adds to its return.
    """

    rewards: jax.Array
    outputs: jax.Array
    chances: jax.Array | None = None
    shifts: jax.Array | None = None


class OverMinibatch(NamedTuple):
    """Each argument and result has a leading axis of transitions."""

    distribution: Distribution

    def means(self, outputs: jax.Array) -> jax.Array:
        return self._each(self.distribution.mean)(outputs)

    def mean_target(self, reward: jax.Array, discount: jax.Array, outputs: jax.Array) -> jax.Array:
        """R + γ q̂(S′), for one transition."""
        return reward + discount * self.distribution.mean(outputs)

    def mixed(
        self,
        target: Callable[[jax.Array, jax.Array, jax.Array], jax.Array],
        backups: Backups,
        discounts: jax.Array,
        terminated: jax.Array,
    ) -> jax.Array:
        """`target(reward, discount, outputs)` for each transition, or its mean over the `chances`.

        A terminal state, or an action that has no chance, may have any outputs.
        """
        discounts = jnp.where(terminated, 0, discounts)

        def targets(rewards: jax.Array, outputs: jax.Array, counts: jax.Array) -> jax.Array:
            outputs = jax.vmap(jnp.where, (0, 0, None))(counts, outputs, 0)
            return self._each(target)(rewards, discounts, outputs)

        if backups.chances is None or backups.shifts is None:
            return targets(backups.rewards, backups.outputs, ~terminated)

        def share(chances: jax.Array, shifts: jax.Array, outputs: jax.Array) -> jax.Array:
            counts = ~terminated & (chances != 0)
            rewards = backups.rewards + jnp.where(counts, discounts * shifts, 0)
            return jax.vmap(jnp.multiply)(chances, targets(rewards, outputs, counts))

        chances = jnp.where(terminated[:, None], 1 / backups.chances.shape[1], backups.chances)
        return xla.sum_in_order(jax.vmap(share, 1)(chances, backups.shifts, backups.outputs))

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
