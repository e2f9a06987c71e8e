"""A distribution's methods over whole minibatches."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa.distributions.base import Distribution
from jaxrl_fa.distributions.scalar import Scalar


class Backups(NamedTuple):
    """What a minibatch's targets are made from: reward + γ (shift + the return from S′), mixed.

    Attributes:
        rewards: one for each transition.
        chances: of each way to go on from S′, of shape (batch, ways).
        shifts: what each way adds to the return from S′.
        outputs: those that stand for the return of each way.
    """

    rewards: jax.Array
    chances: jax.Array
    shifts: jax.Array
    outputs: jax.Array

    @classmethod
    def certain(cls, rewards: jax.Array, outputs: jax.Array) -> Self:
        """One way to go on from each S′, and no shift."""
        chances = jnp.ones((len(rewards), 1))
        return cls(rewards, chances, jnp.zeros_like(chances), outputs[:, None])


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
        """Σ chance · target(reward, discount, outputs), over the ways to go on from each S′.

        A terminal state, or a way that has no chance, may have any outputs.
        """
        discounts = jnp.where(terminated, 0, discounts)

        def one_way(chances: jax.Array, shifts: jax.Array, outputs: jax.Array) -> jax.Array:
            counts = ~terminated & (chances != 0)
            rewards = backups.rewards + jnp.where(counts, discounts * shifts, 0)
            outputs = jax.vmap(jnp.where, (0, 0, None))(counts, outputs, 0)
            targets = self._each(target)(rewards, discounts, outputs)
            chances = jnp.where(terminated, 1 / backups.chances.shape[1], chances)
            return jax.vmap(jnp.multiply)(chances, targets)

        return jax.vmap(one_way, 1)(backups.chances, backups.shifts, backups.outputs).sum(0)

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
