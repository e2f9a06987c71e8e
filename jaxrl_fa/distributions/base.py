"""What a value distribution must give."""

from abc import abstractmethod
from typing import Protocol, runtime_checkable

import jax

from jaxrl_fa._config import checks


@runtime_checkable
class Distribution(Protocol):
    """The part that says what an approximator's outputs mean: DQN's `distribution`.

    The approximator gives `size` outputs for each action. Each method is written for one action of
    one transition. Derive yours from `fa.Settings` too.

    Examples:
        The mean and the second moment of the return:

        >>> import jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> from jaxrl_fa.control import dqn
        >>> class Moments(fa.Settings, fa.distributions.Distribution):
        ...     size = 2
        ...     def mean(self, outputs):
        ...         return outputs[0]
        ...     def target(self, reward, discount, next_outputs):
        ...         first, second = discount * next_outputs[0], discount**2 * next_outputs[1]
        ...         return jnp.array([reward + first, reward**2 + 2 * reward * first + second])
        ...     def loss(self, outputs, target):
        ...         return ((outputs - target) ** 2).sum() / 2
        >>> config = dqn.Config(fa.Linear(fa.features.OneHot(5)), distribution=Moments())
        >>> state = dqn.init(config, jax.random.key(0), 0, num_actions=3)
        >>> dqn.predict(state, 0).shape, state.params.shape
        ((3,), (6, 5))
    """

    @property
    @abstractmethod
    def size(self) -> int:
        """How many outputs describe one action's return."""

    @abstractmethod
    def mean(self, outputs: jax.Array) -> jax.Array:
        """q̂: the expected return that `size` outputs stand for."""

    @abstractmethod
    def target(self, reward: jax.Array, discount: jax.Array, next_outputs: jax.Array) -> jax.Array:
        """What stands for reward + discount × the return from S′. At a terminal state the discount is 0."""

    @abstractmethod
    def loss(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """One number to descend."""

    def error(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """How far off the outputs are, for the priorities of replay. By default it is the loss."""
        return self.loss(outputs, target)

    def masses(self, outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The returns that the outputs stand for, and the probability of each. Only plots need it."""
        raise checks.InputError(f"{type(self).__name__} has no masses(outputs), so nothing to plot")
