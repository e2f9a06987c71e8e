"""The functions that users call on a learner: they cast and check, and are compiled if eager."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import checks
from jaxrl_fa.learner import reading
from jaxrl_fa.learner.state import BaseState
from jaxrl_fa.transition import Obs, Transition, as_arrays, join_lists

S = TypeVar("S", bound=BaseState)
T = TypeVar("T")
Faults = dict[str, Any]


def _any(faults: Faults) -> Any:
    return functools.reduce(operator.or_, faults.values(), False)


def _raising(function: Callable[..., tuple[T, Faults]]) -> Callable[..., T]:
    """On concrete values, run `function` compiled and raise its faults; when traced, just run it."""

    @jax.jit
    def compiled(*args: Any) -> tuple[T, Faults, jax.Array]:
        result, faults = function(*args)
        return result, faults, jnp.any(_any(faults))

    def call(state: BaseState, *inputs: Any) -> T:
        args = state, *map(join_lists, inputs)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(args)):
            return function(*args)[0]
        result, faults, failed = compiled(*args)
        if not isinstance(failed, jax.core.Tracer) and failed:
            fault = next(fault for fault, found in faults.items() if np.any(found))
            raise checks.InputError(f"{fault}; got {inputs[-1]}")
        return result

    return call


def update_rule(rule: Callable[[S, Transition], S]) -> Callable[[S, Transition], S]:
    """Make a learner's `update` from its equation.

    The rule is given a transition of clean arrays, and `state.step` is advanced after it. A
    transition that cannot be used is an error; where JAX is tracing, it gets the weight ρ = 0.
    """

    @_raising
    def apply(state: S, transition: Transition) -> tuple[S, Faults]:
        t, shape = state.read(transition), state.config.batch_shape
        reading.check_shapes(state.config, t, shape)
        faults = (jax.vmap(state.faults) if shape else state.faults)(transition)
        state = rule(state, t.replace(ratio=jnp.where(_any(faults), 0, t.ratio)))
        if not isinstance(state, BaseState):
            raise checks.InputError(f"an update rule must return the new state, not {state!r}")
        return state.counting(t.reward.size), faults

    @functools.wraps(rule)
    def update(state: S, transition: Transition) -> S:
        return apply(state, transition)

    return update


@_raising
def _predict(state: BaseState, obs: Obs) -> tuple[jax.Array, Faults]:
    obs = as_arrays(obs)
    faults = state.config.approximator.faults(obs)
    return jnp.where(_any(faults), jnp.nan, state.values(obs)), faults


@_raising
def _act(state: BaseState, key: jax.Array, obs: Obs) -> tuple[jax.Array, Faults]:
    obs = as_arrays(obs)
    return state.choose(key, obs, state.epsilon), reading.observation_faults(state.config, obs)


def predict(state: BaseState, obs: Obs) -> jax.Array:
    """The vector q̂(obs, ·) for a control learner, and the scalar v̂(obs) for a prediction learner."""
    return _predict(state, obs)


def act(state: BaseState, key: jax.Array, obs: Obs) -> jax.Array:
    """An ε-greedy action, with ties broken at random."""
    return _act(state, key, obs)
