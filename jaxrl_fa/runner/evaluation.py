"""Playing episodes with a trained state, without learning."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa import envs, policies, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.playing import STEP_LIMIT, Choose, Faults, play_out, raise_any
from jaxrl_fa.learner import BaseState, reading
from jaxrl_fa.runner.loop.learners import count_actions
from jaxrl_fa.transition import Obs


def greedy_policy(learner: Any, state: Any, env: Env, epsilon: float = 0.0) -> Choose:
    """The ε-greedy policy of a control learner's state, which must suit the environment."""
    if not protocols.is_controller(learner):
        raise checks.InputError("only a control learner has a greedy policy")
    epsilon = checks.fraction("epsilon", epsilon)
    _check_suits(learner, state, env)
    if isinstance(state, BaseState):
        return lambda key, obs: state.choose(key, obs, epsilon)
    return lambda key, obs: policies.epsilon_greedy(key, learner.predict(state, obs), epsilon)


def faults_at(state: Any, obs: Obs) -> Faults:
    """What can keep a state from acting at `obs`, in words, and whether it does."""
    return reading.observation_faults(state.config, obs) if isinstance(state, BaseState) else {}


def _check_suits(learner: Any, state: Any, env: Env) -> None:
    obs = jax.eval_shape(lambda: env.reset(jax.random.key(0))[1])
    shapes = [leaf.shape for leaf in jax.tree.leaves(obs)]
    learnt = state.obs_shapes if isinstance(state, BaseState) else None
    if learnt and list(map(math.prod, learnt)) != list(map(math.prod, shapes)):
        raise checks.InputError(
            f"this agent takes observations of shapes {list(learnt)}, but {env.name} gives {shapes}"
        )
    own = jax.eval_shape(lambda obs: learner.predict(state, obs), obs).size
    if own != (needed := count_actions(getattr(state, "config", None), env)):
        raise checks.InputError(f"this agent has {own} actions, but {env.name} has {needed}")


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
    that outlasts `step_limit`, or a state that has diverged, gives NaN. An observation that the
    agent has no values for is an error, and under `jit` gives NaN.
    """
    env, step_limit = envs.make(env), checks.count("step_limit", step_limit)
    choose = greedy_policy(learner, state, env, epsilon)

    def play(key: jax.Array) -> tuple[jax.Array, Faults]:
        reset_key, play_key = jax.random.split(key)
        start = env.reset(reset_key)
        healthy = jnp.isfinite(jnp.max(learner.predict(state, start[1])))
        score, faults = play_out(
            env, choose, lambda obs, _: faults_at(state, obs), play_key, start, step_limit
        )
        return jnp.where(healthy, score, jnp.nan), faults

    scores, faults = jax.vmap(play)(jax.random.split(key, checks.count("episodes", episodes)))
    raise_any(faults)
    return scores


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
