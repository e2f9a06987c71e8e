"""The simplest features: the observation itself, and table lookup."""

from typing import Annotated

import jax
import jax.numpy as jnp

from jaxrl_fa import checks
from jaxrl_fa.features.base import Features
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Sparse


class Identity(Features):
    """The observation itself, flattened. It adds no constant feature."""

    def encode(self, obs: Obs) -> jax.Array:
        return jnp.concatenate([leaf.reshape(-1) for leaf in jax.tree.leaves(obs)])


class OneHot(Features):
    """One feature for each of the states 0 to n − 1, which makes a learner tabular."""

    n: Annotated[int, checks.count]

    def encode(self, obs: Obs) -> Sparse:
        return Sparse(self._state(obs).reshape(1), self.accepts(obs).reshape(1), self.n)

    def accepts(self, obs: Obs) -> jax.Array:
        return self._state(obs) == obs.reshape(())

    def _state(self, obs: Obs) -> jax.Array:
        if obs.size != 1:
            raise checks.InputError(
                f"{type(self).__name__} takes one state number, not an observation of shape {obs.shape}"
            )
        return jnp.clip(obs.reshape(()).astype(jnp.int32), 0, self.n - 1)
