"""Approximators with several outputs for each action, read as a distribution."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa._numerics import randomness
from jaxrl_fa.approximators import Approximator, Neural, Noisy, noise, stages
from jaxrl_fa.approximators.neural import dueling_values
from jaxrl_fa.approximators.wrappers import check_mask
from jaxrl_fa.distributions.base import Distribution
from jaxrl_fa.distributions.quantile import Implicit
from jaxrl_fa.networks import MLP
from jaxrl_fa.transition import Obs, batch_of_one, without_mask
from jaxrl_fa.vectors import Vector


def distributional(approximator: Approximator, distribution: Distribution) -> "Distributional":
    """The value function that gives this distribution's outputs."""
    if isinstance(distribution, Implicit):
        return ImplicitNetwork(approximator, distribution)
    return Distributional(approximator, distribution)


class Distributional(stages.OverActions):
    """Its values are the distribution's means. A dueling head acts on each output by itself."""

    distribution: Distribution

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        assert num_actions is not None
        check_mask(self, obs, num_actions)
        outputs = (num_actions + self._duels) * self.distribution.size
        return self._flat.init(key, without_mask(obs), outputs)

    def outputs(self, params: Vector, obs: Obs) -> jax.Array:
        """For a batch of observations, an array of shape (batch, actions, size)."""
        flat = self._flat.batch_values(params, without_mask(obs))
        outputs = flat.reshape(len(flat), -1, self.distribution.size)
        return dueling_values(outputs, axis=1) if self._duels else outputs

    def batch_value(self, params: Vector, obs: Obs, action: Any) -> jax.Array:
        """What a loss is given: the outputs of each action taken, of shape (batch, size)."""
        outputs = self.outputs(params, obs)
        return jax.vmap(lambda each, a: xla.pick(jnp.moveaxis(each, 0, -1), a))(outputs, action)

    def batch_values(self, params: Vector, obs: Obs) -> jax.Array:
        means = jax.vmap(jax.vmap(self.distribution.mean))(self.outputs(params, obs))
        return self.masked(means, obs)

    def values(self, params: Vector, obs: Obs) -> jax.Array:
        return self.batch_values(params, batch_of_one(obs))[0]

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        return self.approximator.with_noise(params, key)

    @property
    def _duels(self) -> bool:
        inner = stages.unmasked(self.approximator)
        return isinstance(inner, Neural) and inner.dueling

    @property
    def _flat(self) -> Approximator:
        inner = stages.unmasked(self.approximator)
        return inner.replace(dueling=False) if self._duels else inner


class ImplicitNetwork(Distributional):
    """IQN's network. The levels τ are its noise, and each observation of a batch has its own."""

    distribution: Implicit

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        check_mask(self, obs, num_actions)
        keys, width = jax.random.split(key, 3), self._torso.width(obs)
        cosines = jnp.zeros(self.distribution.cosines)
        return {
            "state": self._torso.init(keys[0], obs),
            "level": _embedding(width).init(keys[1], cosines, width),
            "top": self._top.init(keys[2], jnp.zeros(width), num_actions),
        }

    def outputs(self, params: Vector, obs: Obs) -> jax.Array:
        """An array of shape (batch, actions, 2, count): the returns, and their levels."""
        psi = self._torso.batch_values(noise.part(self._torso, params, "state"), obs)
        (batch, width), count = psi.shape, self.distribution.count
        within = jnp.full((batch, count), 0.5)
        if isinstance(params, Noisy):
            within = randomness.to_uniform(randomness.bits(params.key, within.size))
        levels = (jnp.arange(count) + within.reshape(batch, count)) / count

        cosines = xla.cos_pi(levels.reshape(-1, 1) * jnp.arange(self.distribution.cosines))
        phi = _embedding(width).batch_values(noise.plain(params)["level"], cosines)
        joined = (psi[:, None] * phi.reshape(batch, count, width)).reshape(-1, width)
        z = self._top.batch_values(noise.part(self._top, params, "top"), joined)
        z = z.reshape(batch, count, -1).swapaxes(1, 2)
        return jnp.stack([z, jnp.broadcast_to(levels[:, None], z.shape)], axis=2)

    def draws_noise(self, obs: Obs) -> bool:
        return True

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        return Noisy(noise.plain(params), key)

    @property
    def _top(self) -> Neural:
        return stages.top(self.approximator, (self.distribution.hidden,))


def _embedding(width: int) -> Neural:
    return Neural(MLP((width,)), head=False)
