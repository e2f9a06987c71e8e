"""Playing episodes with a trained state, without learning."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa import checks, envs, policies
from jaxrl_fa.envs.playing import STEP_LIMIT, Choose, play_out
from jaxrl_fa.learner import BaseState


def greedy_policy(learner: Any, state: Any, epsilon: float = 0.0) -> Choose:
    """The ε-greedy policy of a control learner's state."""
    if not hasattr(learner, "act"):
        raise checks.InputError("only a control learner has a greedy policy")
    epsilon = checks.fraction("epsilon", epsilon)
    if isinstance(state, BaseState):
        return lambda key, obs: state.choose(key, obs, epsilon)
    return lambda key, obs: policies.epsilon_greedy(key, learner.predict(state, obs), epsilon)


def evaluate(
    learner: Any,
    state: Any,
    env: Any,
    key: jax.Array,
    *,
    episodes: int = 100,
    epsilon: float = 0.0,
    step_limit: int = STEP_LIMIT,
) -> jax.Array:
    """The undiscounted return of each of some greedy episodes. This works under `jit` and `vmap`.

    Every episode is played to its end, so short ones count no more than long ones. An episode
    that outlasts `step_limit`, or a state that has diverged, gives NaN.
    """
    env, step_limit = envs.make(env), checks.count("step_limit", step_limit)
    choose = greedy_policy(learner, state, epsilon)

    def play(key: jax.Array) -> jax.Array:
        reset_key, play_key = jax.random.split(key)
        start = env.reset(reset_key)
        healthy = jnp.isfinite(jnp.max(learner.predict(state, start[1])))
        return jnp.where(healthy, play_out(env, choose, play_key, start, step_limit), jnp.nan)

    return jax.vmap(play)(jax.random.split(key, checks.count("episodes", episodes)))


def greedy_return(
    learner: Any,
    env: Any,
    *,
    episodes: int = 10,
    epsilon: float = 0.0,
    step_limit: int = STEP_LIMIT,
) -> Callable[..., jax.Array]:
    """A function for `measure=`: the mean of `evaluate` at each point of a sweep."""
    returns = functools.partial(evaluate, episodes=episodes, epsilon=epsilon, step_limit=step_limit)
    env = envs.make(env)
    return lambda state, key: returns(learner, state, env, key).mean()
