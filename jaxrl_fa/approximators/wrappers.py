"""Approximators that compute q̂(s, ·) from another approximator, so any control learner gets them."""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Constant, constant
from jaxrl_fa.approximators import base
from jaxrl_fa.approximators.base import Action, Approximator
from jaxrl_fa.transition import Obs, as_arrays, flatten
from jaxrl_fa.vectors import Vector


class _Wrapper(Approximator):
    """q̂(s, a) = a known number + the inner approximator's value of some input."""

    approximator: Annotated[Approximator, base.check]

    def _route(self, obs: Obs, action: Action) -> tuple[Any, Obs, Action]:
        """The known number, and the observation and action to give the inner approximator."""
        return 0.0, obs, action

    def _knows(self, action: Any) -> Any:
        """Whether the action exists; one that does not must move no other action's weights."""
        return True

    def value(self, params: Vector, obs: Obs, action: Action) -> jax.Array:
        known, *inputs = self._route(obs, action)
        return known + jnp.where(self._knows(action), self.approximator.value(params, *inputs), 0)

    def batch_value(self, params: Vector, obs: Obs, action: Action) -> jax.Array:
        known, *inputs = jax.vmap(self._route)(obs, action)
        values = self.approximator.batch_value(params, *inputs)
        return known + jnp.where(self._knows(action), values, 0)

    def gradient(self, params: Vector, obs: Obs, action: Action) -> Vector:
        gradient = self.approximator.gradient(params, *self._route(obs, action)[1:])
        return vectors.keep_if(self._knows(action), gradient)

    def fit(
        self, params: Vector, obs: Obs, action: Action, targets: jax.Array, regularization: Any
    ) -> Vector | None:
        known, inner_obs, inner_action = jax.vmap(self._route)(obs, action)
        return self.approximator.fit(
            params, inner_obs, inner_action, targets - known, regularization
        )

    @property
    def is_linear(self) -> bool:
        return self.approximator.is_linear


class Masked(_Wrapper):
    """Gives illegal actions the value -inf, so acting, exploring and bootstrapping skip them.

    Attributes:
        legal: a function from an observation to a bool for each action.
    """

    legal: Annotated[Callable[[Obs], Any], checks.function]

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        shape = jax.eval_shape(self.legal_actions, obs).shape
        if shape != (num_actions,):
            raise checks.InputError(
                f"legal gives shape {shape}, but there are {num_actions} actions"
            )
        return self.approximator.init(key, obs, num_actions)

    def values(self, params: Vector, obs: Obs) -> jax.Array:
        return jnp.where(self.legal_actions(obs), self.approximator.values(params, obs), -jnp.inf)

    def legal_actions(self, obs: Obs) -> jax.Array:
        legal, inner = jnp.asarray(self.legal(obs), bool), self.approximator.legal_actions(obs)
        return legal if inner is None else legal & inner

    def faults(self, obs: Obs, legal: Any = True) -> dict[str, jax.Array]:
        return self.approximator.faults(obs, self.legal_actions(obs))

    @property
    def candidates(self) -> np.ndarray | None:
        return self.approximator.candidates

    def is_binary(self, obs: Obs) -> bool:
        return self.approximator.is_binary(obs)


class _OneValueOut(_Wrapper):
    """Runs the inner approximator once for each action."""

    def check(self) -> None:
        if isinstance(self.approximator, _Wrapper):
            raise checks.InputError(
                f"{type(self).__name__} cannot wrap {type(self.approximator).__name__}; Masked goes outermost"
            )

    def _all_actions(self) -> jax.Array:
        raise NotImplementedError

    def _knows(self, action: Any) -> Any:
        return self.candidates is not None or (action >= 0) & (action < len(self._all_actions()))

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        actions = self._all_actions()
        if num_actions != len(actions):
            raise checks.InputError(
                f"{type(self).__name__} has {len(actions)} actions, not {num_actions}"
            )
        _, inner_obs, inner_action = self._route(obs, actions[0])
        return self.approximator.init(key, inner_obs, None if inner_action is None else num_actions)

    def values(self, params: Vector, obs: Obs) -> jax.Array:
        return jax.vmap(self.value, (None, None, 0))(params, obs, self._all_actions())

    def faults(self, obs: Obs, legal: Any = True) -> dict[str, jax.Array]:
        each = jax.vmap(lambda a: self.approximator.faults(self._route(obs, a)[1]))(
            self._all_actions()
        )
        return {fault: (found & legal).any() for fault, found in each.items()}

    def is_binary(self, obs: Obs) -> bool:
        return self.approximator.is_binary(self._route(obs, self._all_actions()[0])[1])


def _check_actions(name: str, value: Any) -> int | Constant:
    if np.ndim(value) == 0:
        return checks.count(name, value)
    if not np.size(value):
        raise checks.InputError(f"{name} must list at least one candidate action")
    return constant(name, value)


def concatenate(obs: Obs, action: jax.Array) -> jax.Array:
    """The observation and the action as one flat vector."""
    return flatten((obs, action))


class ActionInput(_OneValueOut):
    """State and action in, one value out.

    Attributes:
        actions: the number of discrete actions, which go in one-hot; or an array of real-valued
            candidates. `act` then returns a candidate, and `update` takes any real action.
        join: makes the inner approximator's input from the observation and the action. A
            one-hot action is not appended to linear features, where the best action could not
            depend on the state, but crossed with them.
    """

    actions: Annotated[Any, _check_actions]
    join: Annotated[Callable[[Obs, jax.Array], Obs], checks.function] = concatenate

    @property
    def candidates(self) -> np.ndarray | None:
        return None if isinstance(self.actions, int) else self.actions.array

    def _all_actions(self) -> jax.Array:
        if self.candidates is None:
            return jnp.arange(self.actions, dtype=jnp.int32)
        return jnp.asarray(self.candidates)

    def _route(self, obs: Obs, action: Any) -> tuple[Any, Obs, Action]:
        if self.candidates is None:
            if self.is_linear and self.join is concatenate:
                return 0.0, obs, action
            action = jax.nn.one_hot(action, self.actions, dtype=float)
        return 0.0, as_arrays(self.join(obs, action)), None


class Afterstates(_OneValueOut):
    """q̂(s, a) = r(s, a) + û(f(s, a)), where the inner approximator is û (section 6.8).

    Attributes:
        move: the deterministic part of a move: from an observation and an action to the
            afterstate f(s, a) and the reward r(s, a) that is already certain.
    """

    move: Annotated[Callable[[Obs, jax.Array], tuple[Obs, Any]], checks.function]
    num_actions: Annotated[int, checks.count]

    def _all_actions(self) -> jax.Array:
        return jnp.arange(self.num_actions, dtype=jnp.int32)

    def _route(self, obs: Obs, action: Any) -> tuple[Any, Obs, Action]:
        afterstate, reward = self.move(obs, action)
        return jnp.asarray(reward, float), as_arrays(afterstate), None
