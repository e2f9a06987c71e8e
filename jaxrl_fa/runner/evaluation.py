"""Playing episodes with a trained state, without learning."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import checks, envs, policies
from jaxrl_fa.envs.base import Env
from jaxrl_fa.learner import State
from jaxrl_fa.randomness import nth_key
from jaxrl_fa.sums import Sum
from jaxrl_fa.transition import Obs

STEP_LIMIT = 100_000

Choose = Callable[[jax.Array, Obs], jax.Array]


class _Episode(NamedTuple):
    env_state: Any
    obs: Obs
    steps: jax.Array
    discount: jax.Array
    rewards: Sum
    ended: jax.Array


def play_out(
    env: Env, choose: Choose, key: jax.Array, start: tuple[Any, Obs], gamma: float, step_limit: int
) -> jax.Array:
    """The return from a state of the environment to the end of its episode.

    It is NaN if the episode is still going after `step_limit` steps. Play stops early once the
    discount is below a millionth.
    """
    act_key, step_key = jax.random.split(key)

    def turn(now: _Episode) -> _Episode:
        action = choose(nth_key(act_key, now.steps), now.obs)
        out = env.step(nth_key(step_key, now.steps), now.env_state, action)
        rewards, discount = now.rewards.add(now.discount * out.reward), now.discount * gamma
        ended = out.terminated | out.truncated | (discount < 1e-6)
        return _Episode(out.state, out.obs, now.steps + 1, discount, rewards, ended)

    first = _Episode(*start, jnp.zeros((), jnp.int32), jnp.ones(()), Sum.zeros(), jnp.zeros((), bool))
    last = jax.lax.while_loop(lambda now: ~now.ended & (now.steps < step_limit), turn, first)
    return jnp.where(last.ended, last.rewards.total, jnp.nan)


def greedy_policy(learner: Any, state: Any, epsilon: float = 0.0) -> Choose:
    """The ε-greedy policy of a control learner's state."""
    if not hasattr(learner, "act"):
        raise checks.InputError("only a control learner has a greedy policy")
    epsilon = checks.fraction("epsilon", epsilon)
    if isinstance(state, State):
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
        return jnp.where(healthy, play_out(env, choose, play_key, start, 1.0, step_limit), jnp.nan)

    return jax.vmap(play)(jax.random.split(key, checks.count("episodes", episodes)))


def greedy_return(
    learner: Any, env: Any, *, episodes: int = 10, epsilon: float = 0.0, step_limit: int = STEP_LIMIT
) -> Callable[..., jax.Array]:
    """A function for `measure=`: the mean of `evaluate` at each point of a sweep."""
    returns = functools.partial(evaluate, episodes=episodes, epsilon=epsilon, step_limit=step_limit)
    env = envs.make(env)
    return lambda state, key: returns(learner, state, env, key).mean()
