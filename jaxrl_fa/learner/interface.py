"""The functions that users call on a learner: they cast and check, and are compiled if eager."""

import contextlib
import contextvars
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from jaxrl_fa import _xla as xla
from jaxrl_fa import policies, vectors
from jaxrl_fa._config import checks, eager
from jaxrl_fa._numerics import randomness
from jaxrl_fa.learner import reading
from jaxrl_fa.learner.state import BaseState
from jaxrl_fa.transition import Obs, Transition, as_arrays, for_jax

S = TypeVar("S", bound=BaseState)
T = TypeVar("T")
Faults = dict[str, Any]

_checked: contextvars.ContextVar[tuple[Any, Any]] = contextvars.ContextVar(
    "checked", default=(None, None)
)


@contextlib.contextmanager
def checked_by_caller(state: Any, transition: Transition) -> Iterator[None]:
    """Spare `update(state, transition)` its guard, because the caller raises `state.faults`."""
    token = _checked.set((state, transition))
    try:
        yield
    finally:
        _checked.reset(token)


def _any(faults: Faults) -> jax.Array:
    return functools.reduce(operator.or_, map(jnp.any, faults.values()), jnp.zeros((), bool))


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Flags:
    """Some faults, to leave compiled code as one array, since each output costs time."""

    found: Any
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, faults: Faults) -> "Flags":
        return cls(jnp.array([jnp.any(x) for x in faults.values()], bool), tuple(faults))

    def raise_any(self, given: Any) -> None:
        """Refuse what was given if it has one of the faults."""
        if self.names and any(found := self.found.tolist()):
            raise checks.InputError(f"{self.names[found.index(True)]}; got {given}")


_noted: contextvars.ContextVar[tuple[Any, Faults] | None] = contextvars.ContextVar(
    "noted", default=None
)


@contextlib.contextmanager
def noting_faults() -> Iterator[Faults]:
    """While tracing, collect the faults that a `raising` function would raise if it could."""
    faults: Faults = {}
    token = _noted.set((get_opaque_trace_state(), faults))
    try:
        yield faults
    finally:
        _noted.reset(token)


def raising(function: Callable[..., tuple[T, Faults]]) -> Callable[..., T]:
    """`function`, compiled for concrete values, with its faults raised."""

    @eager.compiled
    def compiled(*args: Any) -> tuple[T, Flags]:
        with noting_faults():  # those of the calls inside it are its own affair
            result, faults = function(*args)
        return result, Flags.of(faults)

    def call(state: BaseState, *inputs: Any) -> T:
        result, flags = compiled(state, *map(for_jax, inputs))
        if not isinstance(flags.found, jax.core.Tracer):
            flags.raise_any(inputs[-1])
        elif (noted := _noted.get()) and noted[0] == get_opaque_trace_state():
            for name, found in zip(flags.names, flags.found, strict=True):
                noted[1][name] = noted[1].get(name, False) | found
        return result

    return call


def update_rule(rule: Callable[[S, Transition], S]) -> Callable[[S, Transition], S]:
    """Make a learner's `update` from its equation.

    The rule is given a transition of clean arrays, and `state.step` is advanced after it. A
    transition that cannot be used is an error. Where JAX is tracing and nothing can be raised, it
    teaches nothing and the episode is cut there; a NaN shows in the weights.

    A transition's `discount` is moved into `state.config.gamma` for the length of the rule, unless
    the state has a `Replay` or a `Ring`; `fa.returns.one_step` then applies the stored one.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> @fa.learner.update_rule
        ... def update(state, t):
        ...     target = fa.returns.one_step(t, state.config.gamma, state.value(t.next_obs))
        ...     return state.ascend(target - state.value(t.obs), state.gradient(t.obs))
        >>> config = fa.learner.GradientConfig(fa.Linear(fa.features.OneHot(2)), step_size=0.5)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=1, terminated=False, truncated=False)
        >>> update(fa.learner.State.create(config, jax.random.key(0), 0), step).params.tolist()
        [2.0, 0.0]
    """

    def apply(state: S, t: Transition) -> S:
        with vectors.keeping_gradients_sparse():
            new = rule(state, t)
        if not isinstance(new, BaseState):
            raise checks.InputError(f"an update rule must return the new state, not {new!r}")
        return new

    def learn(state: S, t: Transition) -> S:
        if t.discount is None or state.takes_discount:
            return _explored(apply(state, t), t, state)
        # In γ, the discount reaches a rule's traces as well as its targets.
        gamma, whole = state.config.gamma, t.replace(discount=jnp.ones_like(t.discount))
        new = apply(_with_gamma(state, gamma * t.discount), whole)
        return _explored(_with_gamma(new, gamma), t, state)

    @raising
    def guarded(state: S, transition: Transition) -> tuple[S, Faults]:
        t = _read(state, transition)
        faults = over(state.config.batch_shape, state.faults)(transition)
        unusable = _any(faults)
        new = xla.only_if(~unusable, lambda state: learn(state, t), state)
        new = xla.only_if(unusable, type(new).cut_episode, new)
        return new.advanced(t.reward.size), faults | state.own_faults() | reading.not_finite(t)

    @functools.wraps(rule)
    def update(state: S, transition: Transition) -> S:
        if not all(map(operator.is_, _checked.get(), (state, transition))):
            return guarded(state, transition)
        t = _read(state, transition)
        return learn(state, t).advanced(t.reward.size)

    return update


def _with_gamma(state: S, gamma: jax.Array) -> S:
    return state.replace(config=state.config.replace(gamma=gamma))


def _explored(state: S, t: Transition, before: S) -> S:
    """The state once its exploration has observed the transition, or each of a batch."""
    memory = before.exploration_state  # a rule may have called another, which observed too
    if memory is None:
        return state
    observe = state.exploration.observe
    memory = xla.fold(observe, memory, t) if t.reward.ndim else observe(memory, t)
    return state.replace(exploration_state=memory)


def _read(state: BaseState, transition: Transition) -> Transition:
    t = state.read(transition)
    reading.check_shapes(state.config, t, state.config.batch_shape)
    return t


def over(batch: tuple[int, ...], function: Callable[..., T]) -> Callable[..., T]:
    """`function` of one item, over the axes of a batch."""
    for _ in batch:
        function = jax.vmap(function)
    return function


@raising
def _predict(state: BaseState, obs: Obs) -> tuple[jax.Array, Faults]:
    def predict_one(obs: Obs) -> tuple[jax.Array, Faults]:
        faults = state.config.approximator.faults(obs)
        return jnp.where(_any(faults), jnp.nan, state.redrawn(None).values(obs)), faults

    obs = as_arrays(obs)
    return over(reading.batch_of(state.obs_shapes, obs), predict_one)(obs)


@raising
def _act(state: BaseState, key: jax.Array, obs: Obs) -> tuple[jax.Array, Faults]:
    def act_once(key: jax.Array, obs: Obs) -> tuple[jax.Array, Faults]:
        q, approximator = state.redrawn(key).values(obs), state.config.approximator
        index = state.exploration.sample(key, q, state.situation(obs))
        action, faults = approximator.action(index), reading.observation_faults(state.config, obs)
        if type(state.exploration) is policies.EpsilonGreedy:
            return action, faults
        has_no_choice = index == policies.NO_ACTION
        if approximator.candidates is not None:
            action = jnp.where(has_no_choice, jnp.nan, action)
        return action, faults | {reading.NO_CHOICE: has_no_choice}

    obs = as_arrays(obs)
    batch = reading.batch_of(state.obs_shapes, obs)
    return over(batch, act_once)(randomness.key_for_each(key, batch), obs)


def predict(state: BaseState, obs: Obs) -> jax.Array:
    """The vector q̂(obs, ·) for a control learner, and the scalar v̂(obs) for a prediction learner.

    Axes in front of the shape that `init` saw are a batch, and the result has them too. The values
    are expected ones: free of an approximator's noise, and the means of a distribution.

    Examples:
        >>> import jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> config = fa.learner.Config(fa.Linear(fa.features.OneHot(2), initial=[3, 4]))
        >>> state = fa.learner.State.create(config, jax.random.key(0), 0)
        >>> fa.learner.predict(state, jnp.array([1, 0])).tolist()
        [4.0, 3.0]
    """
    return _predict(state, obs)


def act(state: BaseState, key: jax.Array, obs: Obs) -> jax.Array:
    """An action by the config's exploration, or one for each of a batch of observations.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(1), initial=[[0], [1]])
        >>> config, key = fa.learner.ControlConfig(table, epsilon=0), jax.random.key(0)
        >>> int(fa.learner.act(fa.learner.State.create(config, key, 0, num_actions=2), key, 0))
        1
    """
    return _act(state, key, obs)
