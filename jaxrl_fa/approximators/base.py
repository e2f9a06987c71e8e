"""The interface between learners and what they learn."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa.approximators import noise
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Sparse, Vector

Action = jax.Array | None
"""An action, or None where the values are those of states."""


class Approximator(Settings):
    """A value function without its weights, which the learner's state holds as `params`.

    A subclass needs only `init` and `values`; gradients and batches follow from them. Its fields
    are those of a frozen dataclass, and must be hashable. If it draws noise, it also defines
    `draws_noise` and `with_noise`.

    Examples:
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> class Quadratic(fa.Approximator):
        ...     def init(self, key, obs, num_actions):
        ...         return jnp.ones(() if num_actions is None else num_actions)
        ...
        ...     def values(self, params, obs):
        ...         return params * obs**2
        >>> params = Quadratic().init(None, 3.0, num_actions=None)
        >>> float(Quadratic().gradient(params, 3.0, action=None))
        9.0
    """

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        """The first weights, as a pytree of float arrays.

        Args:
            key: the source of any random weights.
            obs: one observation, for its shape and type.
            num_actions: how many action values to give, or None for the value of a state.
        """
        raise NotImplementedError

    def values(self, params: Vector, obs: Obs) -> jax.Array:
        """The vector q̂(obs, ·), or the scalar v̂(obs)."""
        raise NotImplementedError

    def value(self, params: Vector, obs: Obs, action: Action) -> jax.Array:
        """q̂(obs, action), or v̂(obs)."""
        return pick(self.values(params, obs), action)

    def batch_values(self, params: Vector, obs: Obs) -> jax.Array:
        """`values` for each of a batch of observations."""
        return jax.vmap(self.values, (None, 0))(params, obs)

    def batch_value(self, params: Vector, obs: Obs, action: Action) -> jax.Array:
        """`value` for each of a batch of observations and actions."""
        return pick(self.batch_values(params, obs), action)

    def gradient(self, params: Vector, obs: Obs, action: Action) -> Vector:
        """The gradient of `value` in the weights, which may be `Sparse`."""
        return noise.gradient(lambda w: self.value(w, obs, action), params)

    def loss_gradient(
        self, params: Vector, obs: Obs, action: Action, loss: Callable[[jax.Array], jax.Array]
    ) -> Vector:
        """The gradient in the weights of `loss(values of a batch)`. It is sparse if `gradient` is."""
        values, gradients = self.batch_value, jax.vmap(self.gradient, (None, 0, 0))
        if self.is_linear and isinstance(jax.eval_shape(gradients, params, obs, action), Sparse):
            slopes = jax.grad(loss)(values(params, obs, action))
            return vectors.scale(slopes[:, None], gradients(params, obs, action))
        return noise.gradient(lambda w: loss(values(w, obs, action)), params)

    def fit(
        self,
        params: Vector,
        obs: Obs,
        action: Action,
        targets: jax.Array,
        regularization: ArrayLike,
    ) -> Vector | None:
        """Weights fitted to a batch in one go, or None if only gradient steps can do that."""
        return None

    def draws_noise(self, obs: Obs) -> bool:
        """Whether its values depend on random numbers, for observations of this shape and type."""
        return False

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        """What to pass in place of `params` for values and gradients under one draw of the noise.

        All observations see the same draw, and gradients have the shape of the plain `params`.
        """
        return params

    def faults(self, obs: Obs, legal: ArrayLike = True) -> dict[str, jax.Array]:
        """What can leave an observation without values, in words, and whether it does."""
        return {}

    def legal_actions(self, obs: Obs) -> jax.Array | None:
        """Which actions may be taken, or None if all always may."""
        return None

    @property
    def candidates(self) -> np.ndarray | None:
        """The real-valued actions that `values` is over, or None if actions are numbered."""
        return None

    def action(self, index: ArrayLike) -> jax.Array:
        """The action whose value is entry `index` of `values`."""
        index = jnp.asarray(index, jnp.int32)
        return index if self.candidates is None else jnp.asarray(self.candidates)[index]

    def matches(self, action: Action, num_actions: int) -> jax.Array:
        """Which entries of `values` belong to `action`."""
        return (
            jnp.equal(self.action(jnp.arange(num_actions)), jnp.asarray(action))
            .reshape(num_actions, -1)
            .all(1)
        )

    @property
    def is_linear(self) -> bool:
        """Whether the gradient is the same at all weights."""
        return False

    def is_binary(self, obs: Obs) -> bool:
        """Whether the gradient holds only 0 and 1, for observations of this shape and type."""
        return False


def pick(values: jax.Array, action: Action) -> jax.Array:
    """The value of `action`, and 0 for an action that does not exist."""
    return values if action is None else xla.pick(values, jnp.asarray(action))


def check(name: str, value: Any) -> Approximator:
    """The check for a field that holds an approximator."""
    if not isinstance(value, Approximator):
        raise checks.InputError(
            f"{name} must be an approximator such as fa.Linear(features) or fa.Neural(module), "
            f"not {value!r}"
        )
    return value
