"""Probabilities of fixed returns: C51."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy

from jaxrl_fa._config import checks, eager
from jaxrl_fa._config.settings import Settings
from jaxrl_fa.distributions.base import Distribution


def _two_or_more(name: str, value: Any) -> int:
    return checks.whole(name, value, least=2)


class Categorical(Settings, Distribution):
    """The outputs are the logits of evenly spaced returns z, and the loss is a cross-entropy.

        target(zᵢ) = Σⱼ pⱼ(S′) · max(0, 1 − |clip(R + γzⱼ, low, high) − zᵢ| / Δz)

    A return beyond the support is clipped to it, as in the paper, and that biases the values. A
    sweep reports how much as `support_clipping`, and warns if it is large. Rewards within ±r give
    returns within ±r / (1 − γ).

    Attributes:
        low: the least return.
        high: the greatest return.
        atoms: how many returns. Default 51.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> three = fa.distributions.Categorical(low=0, high=4, atoms=3)
        >>> three.target(reward=1.0, discount=0.0, next_outputs=jnp.zeros(3)).round(3).tolist()
        [0.5, 0.5, 0.0]

    References:
        Bellemare et al., A Distributional Perspective on Reinforcement Learning (2017).
    """

    low: float
    high: float
    atoms: Annotated[int, _two_or_more] = 51

    def check(self) -> None:
        if not eager.is_traced(self) and np.any(np.float32(self.low) >= np.float32(self.high)):
            raise checks.InputError(
                f"low must be below high, but they are {self.low} and {self.high}"
            )

    @property
    def size(self) -> int:
        return self.atoms

    @property
    def support(self) -> jax.Array:
        """The returns z."""
        return self.low + self._spacing * jnp.arange(self.atoms)

    def masses(self, outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.support, jax.nn.softmax(outputs)

    def mean(self, outputs: jax.Array) -> jax.Array:
        return (jax.nn.softmax(outputs) * self.support).sum()

    def target(self, reward: jax.Array, discount: jax.Array, next_outputs: jax.Array) -> jax.Array:
        places = (reward + discount * self.support - self.low) / self._spacing
        distances = abs(jnp.clip(places, 0, self.atoms - 1)[:, None] - jnp.arange(self.atoms))
        return jnp.dot(
            jax.nn.softmax(next_outputs), jnp.maximum(1 - distances, 0), precision="highest"
        )

    def clipping(
        self, reward: jax.Array, discount: jax.Array, next_outputs: jax.Array
    ) -> jax.Array:
        """How far `target` moves returns to bring them within the support, on average."""
        returns = reward + discount * self.support
        moved = abs(returns - jnp.clip(returns, self.low, self.high))
        return (jax.nn.softmax(next_outputs) * moved).sum()

    def loss(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        return -(target * jax.nn.log_softmax(outputs)).sum()

    def error(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """The Kullback-Leibler divergence, by which Rainbow sets its priorities."""
        return jnp.maximum(self.loss(outputs, target) + xlogy(target, target).sum(), 0)

    @property
    def _spacing(self) -> float:
        return (self.high - self.low) / (self.atoms - 1)
