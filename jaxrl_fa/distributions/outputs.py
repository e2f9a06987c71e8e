"""An approximator with several outputs for each action, read as a distribution."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa.approximators import ActionInput, Afterstates, Approximator, Masked
from jaxrl_fa.approximators.base import pick
from jaxrl_fa.distributions.base import Distribution
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Vector


def check_suits(approximator: Approximator) -> None:
    """Refuse an approximator whose outputs cannot be shared out among the actions."""
    inner = _unmasked(approximator)
    if isinstance(inner, ActionInput | Afterstates) or getattr(inner, "dueling", False):
        kind = "a dueling head" if getattr(inner, "dueling", False) else type(inner).__name__
        raise checks.InputError(f"distribution needs outputs for each action, and not {kind}")


class Distributional(Approximator):
    """Its values are the distribution's means."""

    approximator: Approximator
    distribution: Distribution

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        assert num_actions is not None
        return _unmasked(self.approximator).init(key, obs, num_actions * self.distribution.size)

    def outputs(self, params: Vector, obs: Obs) -> jax.Array:
        """For a batch of observations, an array of shape (batch, actions, size)."""
        flat = _unmasked(self.approximator).batch_values(params, obs)
        return flat.reshape(len(flat), -1, self.distribution.size)

    def batch_value(self, params: Vector, obs: Obs, action: Any) -> jax.Array:
        """What a loss is given: the outputs of each action taken, of shape (batch, size)."""
        return pick(self.outputs(params, obs).swapaxes(1, 2), action[:, None])

    def batch_values(self, params: Vector, obs: Obs) -> jax.Array:
        means = jax.vmap(jax.vmap(self.distribution.mean))(self.outputs(params, obs))
        legal = jax.vmap(self.legal_actions)(obs)
        return means if legal is None else jnp.where(legal, means, -jnp.inf)

    def values(self, params: Vector, obs: Obs) -> jax.Array:
        return self.batch_values(params, jax.tree.map(lambda leaf: leaf[None], obs))[0]

    def legal_actions(self, obs: Obs) -> jax.Array | None:
        return self.approximator.legal_actions(obs)

    def draws_noise(self, obs: Obs) -> bool:
        return self.approximator.draws_noise(obs)

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        return self.approximator.with_noise(params, key)


def _unmasked(approximator: Approximator) -> Approximator:
    return (
        _unmasked(approximator.approximator) if isinstance(approximator, Masked) else approximator
    )
