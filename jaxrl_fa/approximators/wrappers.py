"""Approximators that compute q̂(s, ·) from another approximator, so any control learner gets them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Constant, constant
from jaxrl_fa.approximators import base
from jaxrl_fa.approximators.base import Action, Approximator
from jaxrl_fa.features.base import Numbers
from jaxrl_fa.transition import MaskedObs, Obs, as_arrays, flatten, without_mask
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
        self,
        params: Vector,
        obs: Obs,
        action: Action,
        targets: jax.Array,
        regularization: ArrayLike,
    ) -> Vector | None:
        known, inner_obs, inner_action = jax.vmap(self._route)(obs, action)
        return self.approximator.fit(
            params, inner_obs, inner_action, targets - known, regularization
        )

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        return self.approximator.with_noise(params, key)

    @property
    def is_linear(self) -> bool:
        return self.approximator.is_linear


def check_mask(approximator: Approximator, obs: Obs, num_actions: int | None) -> None:
    """Refuse a mask that does not have one entry for each action."""
    legal = jax.eval_shape(approximator.legal_actions, obs)
    if legal is not None and legal.shape != (num_actions,):
        raise checks.InputError(
            f"legal gives shape {legal.shape}, but there are {num_actions} actions"
        )


class Masked(_Wrapper):
    """Gives illegal actions the value -inf, so acting, exploring and bootstrapping skip them.

        q̂(s, a) = inner(s, a) if legal(s)[a], else −∞

    Attributes:
        approximator: the inner one. `Masked` goes outside any other wrapper.
        legal: a function from an observation to a bool for each action. The mask of a
            `fa.MaskedObs` applies as well, and needs no function.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> masked = fa.Masked(fa.Linear(fa.features.Identity()), legal=lambda obs: obs > 0)
        >>> obs = jnp.array([1.0, -1.0])
        >>> masked.values(masked.init(jax.random.key(0), obs, num_actions=2), obs).tolist()
        [0.0, -inf]
    """

    legal: Annotated[
        Callable[[Obs], ArrayLike | Sequence[ArrayLike]] | None, checks.optional(checks.function)
    ] = None

    def _route(self, obs: Obs, action: Action) -> tuple[Any, Obs, Action]:
        return 0.0, without_mask(obs), action

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        if num_actions is not None or self.legal is not None:
            check_mask(self, obs, num_actions)
        return self.approximator.init(key, without_mask(obs), num_actions)

    def values(self, params: Vector, obs: Obs) -> jax.Array:
        return self._hidden_if_illegal(self.approximator.values(params, without_mask(obs)), obs)

    def batch_values(self, params: Vector, obs: Obs) -> jax.Array:
        values = self.approximator.batch_values(params, without_mask(obs))
        return jax.vmap(self._hidden_if_illegal)(values, obs)

    def legal_actions(self, obs: Obs) -> jax.Array | None:
        seen = without_mask(obs)
        masks = (
            obs.legal if isinstance(obs, MaskedObs) else None,
            None if self.legal is None else self.legal(seen),
            self.approximator.legal_actions(seen),
        )
        given = [jnp.asarray(mask, bool) for mask in masks if mask is not None]
        return functools.reduce(operator.and_, given) if given else None

    def faults(self, obs: Obs, legal: ArrayLike = True) -> dict[str, jax.Array]:
        own = self.legal_actions(obs)
        return self.approximator.faults(without_mask(obs), legal if own is None else own)

    @property
    def candidates(self) -> np.ndarray | None:
        return self.approximator.candidates

    def is_binary(self, obs: Obs) -> bool:
        return self.approximator.is_binary(without_mask(obs))

    def draws_noise(self, obs: Obs) -> bool:
        return self.approximator.draws_noise(without_mask(obs))

    def _hidden_if_illegal(self, values: jax.Array, obs: Obs) -> jax.Array:
        legal = self.legal_actions(obs)
        return values if legal is None or not values.ndim else jnp.where(legal, values, -jnp.inf)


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

    def faults(self, obs: Obs, legal: ArrayLike = True) -> dict[str, jax.Array]:
        each = jax.vmap(lambda a: self.approximator.faults(self._route(obs, a)[1]))(
            self._all_actions()
        )
        return {fault: (found & legal).any() for fault, found in each.items()}

    def is_binary(self, obs: Obs) -> bool:
        return self.approximator.is_binary(self._route(obs, self._all_actions()[0])[1])

    def draws_noise(self, obs: Obs) -> bool:
        inner = jax.eval_shape(lambda obs: self._route(obs, self._all_actions()[0])[1], obs)
        return self.approximator.draws_noise(jax.tree.map(jnp.zeros_like, inner))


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

        q̂(s, a) = inner(join(s, a))

    Attributes:
        approximator: the inner one.
        actions: the number of discrete actions, which go in one-hot; or an array of real-valued
            candidates. `act` then returns a candidate, and `update` takes any real action.
        join: makes the inner approximator's input from the observation and the action. By default
            it puts them end to end, except that a one-hot action is crossed with linear features:
            if it were appended, the best action could not depend on the state.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> q = fa.ActionInput(fa.Linear(fa.features.Identity()), actions=[-2, 0, 2])
        >>> jax.jit(q.values)(jnp.array([1.0, 10.0]), jnp.array([3.0])).tolist()  # s + 10a
        [-17.0, 3.0, 23.0]
    """

    actions: Annotated[int | Numbers, _check_actions]
    join: Annotated[Callable[[Obs, jax.Array], Obs], checks.function] = concatenate

    @property
    def candidates(self) -> np.ndarray | None:
        return None if isinstance(self.actions, int) else cast(Constant, self.actions).array

    def _all_actions(self) -> jax.Array:
        if self.candidates is None:
            return jnp.arange(cast(int, self.actions), dtype=jnp.int32)
        return jnp.asarray(self.candidates)

    def _route(self, obs: Obs, action: Any) -> tuple[Any, Obs, Action]:
        if self.candidates is None:
            if self.is_linear and self.join is concatenate:
                return 0.0, obs, action
            action = jax.nn.one_hot(action, cast(int, self.actions), dtype=float)
        return 0.0, as_arrays(self.join(obs, action)), None


class Afterstates(_OneValueOut):
    """Action values from the values of the positions that the actions lead to.

        q̂(s, a) = r(s, a) + û(f(s, a))

    Attributes:
        approximator: û, the value of an afterstate.
        move: the deterministic part of a move: from an observation and an action to the
            afterstate f(s, a) and the reward r(s, a) that is already certain.
        num_actions: how many actions there are.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(3))
        >>> q = fa.Afterstates(table, move=lambda s, a: (s + a, -1), num_actions=2)
        >>> jax.jit(q.values)(jnp.array([0.0, 10.0, 20.0]), 1).tolist()
        [9.0, 19.0]

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), section 6.8.
    """

    move: Annotated[Callable[[Obs, jax.Array], tuple[Obs, ArrayLike]], checks.function]
    num_actions: Annotated[int, checks.count]

    def _all_actions(self) -> jax.Array:
        return jnp.arange(self.num_actions, dtype=jnp.int32)

    def _route(self, obs: Obs, action: Any) -> tuple[Any, Obs, Action]:
        afterstate, reward = self.move(obs, action)
        return jnp.asarray(reward, float), as_arrays(afterstate), None
