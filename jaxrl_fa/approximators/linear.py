"""Linear value functions (Sutton and Barto, section 9.4)."""

import math
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa import vectors
from jaxrl_fa._config import checks, eager
from jaxrl_fa._config.settings import constant
from jaxrl_fa._numerics import linear_systems
from jaxrl_fa.approximators.base import Action, Approximator, pick
from jaxrl_fa.features import base as feature_maps
from jaxrl_fa.features.base import Numbers
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Sparse, Vector


def _weighted_sums(params: jax.Array, x: jax.Array | Sparse) -> jax.Array:
    if isinstance(x, Sparse):
        return vectors.dot_rows(params, x)
    return jnp.dot(params, x.astype(params.dtype), precision="highest")  # not TF32 on a GPU


class OverFeatures(Approximator):
    """wᵀx(s) for the `x` of a subclass, which also has the field `initial`."""

    def x(self, obs: Obs) -> jax.Array | Sparse:
        """The feature vector of an observation."""
        raise NotImplementedError

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> jax.Array:
        size = jax.eval_shape(lambda: self.x(obs)).size
        shape = (size,) if num_actions is None else (num_actions, size)
        if math.prod(shape) > checks.MAX_COUNT:
            raise checks.InputError(
                f"weights of shape {shape} are above the limit of 2**31 entries"
            )
        initial = np.asarray(vars(self)["initial"])
        if initial.shape not in ((), (size,), shape):
            raise checks.InputError(
                f"initial has shape {initial.shape}, but the weights have {shape}"
            )
        return jnp.full(shape, jnp.asarray(initial), float)

    def values(self, params: jax.Array, obs: Obs) -> jax.Array:
        return _weighted_sums(params, self._x_for(params, obs))

    def value(self, params: jax.Array, obs: Obs, action: Action) -> jax.Array:
        x = self._x_for(params, obs)
        if action is None or not isinstance(x, Sparse):
            return pick(_weighted_sums(params, x), action)
        row = jnp.clip(action, 0, len(params) - 1)  # the other actions' weights stay unread
        return xla.weighted_sum_in_row(params, row, x.indices, x.values * (row == action))

    def batch_value(self, params: jax.Array, obs: Obs, action: Action) -> jax.Array:
        return jax.vmap(self.value, (None, 0, 0))(params, obs, action)

    def gradient(self, params: jax.Array, obs: Obs, action: Action) -> Vector:
        x = self._x_for(params, obs)
        if not isinstance(x, Sparse):
            x = x.astype(params.dtype)
            return (
                x if action is None else jnp.where(jnp.arange(len(params))[:, None] == action, x, 0)
            )
        values = x.values.astype(params.dtype)
        if action is None:
            return x.replace(values=values)
        row = jnp.clip(action, 0, len(params) - 1)
        return Sparse(row * x.size + x.indices, values * (row == action), params.size)

    def _x_for(self, params: jax.Array, obs: Obs) -> jax.Array | Sparse:
        x = self.x(obs)
        if x.size != params.shape[-1]:
            raise checks.InputError(
                f"this observation has {x.size} features, but the one given to init had {params.shape[-1]}"
            )
        return x

    @property
    def is_linear(self) -> bool:
        return True

    def is_binary(self, obs: Obs) -> bool:
        x = jax.eval_shape(lambda: self.x(obs))
        return (x.values if isinstance(x, Sparse) else x).dtype == bool


class Linear(OverFeatures):
    """A weighted sum of features, with one row of weights for each action.

        v̂(s) = wᵀx(s),  q̂(s, a) = wₐᵀx(s)

    If the features are sparse, so is the gradient.

    Attributes:
        features: one of `fa.features`, or any function from an observation to a vector.
        initial: the first weights, as a number or an array that broadcasts to them. Default 0.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> linear, obs = fa.Linear(fa.features.Identity(), initial=[1, 10]), jnp.array([2.0, 3.0])
        >>> params = linear.init(jax.random.key(0), obs, num_actions=None)
        >>> float(linear.values(params, obs))
        32.0

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), equation 9.8.
    """

    features: Annotated[feature_maps.FeatureMap, checks.function]
    initial: Annotated[Numbers, constant] = 0.0

    def x(self, obs: Obs) -> jax.Array | Sparse:
        return feature_maps.evaluate(self.features, obs)

    def faults(self, obs: Obs, legal: ArrayLike = True) -> dict[str, jax.Array]:
        name = getattr(self.features, "__name__", type(self.features).__name__)
        accepted = feature_maps.accepts(self.features, obs)
        return {
            f"an observation is out of range for the features {name}": jnp.logical_not(accepted)
        }

    @eager.compiled
    def fit(
        self,
        params: jax.Array,
        obs: Obs,
        action: Action,
        targets: jax.Array,
        regularization: ArrayLike,
    ) -> jax.Array | None:
        if params.size > linear_systems.MAX_WEIGHTS:
            return None

        def row(item: tuple[Obs, Action, jax.Array]) -> tuple[Vector, None, jax.Array]:
            obs, action, target = item
            return (
                self.gradient(params, obs, action),
                None,
                target - self.value(params, obs, action),
            )

        change = linear_systems.solve_batch(
            row, (obs, action, targets), params.size, regularization
        )
        return params + change.reshape(params.shape)
