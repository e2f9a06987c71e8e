"""Playing an environment with a fixed policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa._numerics.randomness import nth_key
from jaxrl_fa._numerics.sums import Sum
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.policy import FixedPolicy, fixed_policy
from jaxrl_fa.envs.registry import make
from jaxrl_fa.transition import Obs, Transition

STEP_LIMIT = 100_000

Choose = Callable[[jax.Array, Obs], jax.Array]
Faults = dict[str, jax.Array]


class _Episode(NamedTuple):
    env_state: Any
    obs: Obs
    steps: jax.Array
    discount: jax.Array
    rewards: Sum
    ended: jax.Array
    faults: Faults


def play_out(
    env: Env,
    choose: Choose,
    faults_of: Callable[[Obs, jax.Array], Faults],
    key: jax.Array,
    start: tuple[Any, Obs],
    step_limit: int,
    gamma: float = 1.0,
    as_target: bool = False,
) -> tuple[jax.Array, Faults]:
    """The return from a state of the environment to the end of its episode, and the faults met.

    It is NaN after a fault, or if the episode is still going after `step_limit` steps. Play stops
    early once the discount is below a millionth.

    Args:
        faults_of: what can be wrong with an observation and the action chosen there.
        as_target: give the return that learners estimate, which ends at a lost life and runs past
            a time limit. It is NaN if the environment resets itself there.
    """
    act_key, step_key = jax.random.split(key)

    def turn(now: _Episode) -> _Episode:
        action = choose(nth_key(act_key, now.steps), now.obs)
        out = env.step(nth_key(step_key, now.steps), now.env_state, action)
        reward = out.reward
        if as_target and env.resets_itself:
            reward = jnp.where(out.truncated & ~out.terminated, jnp.nan, reward)
        rewards, discount = now.rewards.add(now.discount * reward), now.discount * gamma
        ended = out.terminated | (out.lost_life if as_target else out.truncated) | (discount < 1e-6)
        return _Episode(
            out.state, out.obs, now.steps + 1, discount, rewards, ended, faults_of(now.obs, action)
        )

    def is_sound(now: _Episode) -> jax.Array:
        return ~jnp.array(list(now.faults.values()), bool).any()

    no = jnp.zeros((), bool)
    faults = jax.eval_shape(lambda: faults_of(start[1], choose(key, start[1])))
    first = _Episode(
        *start, jnp.zeros((), jnp.int32), jnp.ones(()), Sum.zeros(), no, dict.fromkeys(faults, no)
    )
    last = jax.lax.while_loop(
        lambda now: ~now.ended & is_sound(now) & (now.steps < step_limit), turn, first
    )
    return jnp.where(last.ended & is_sound(last), last.rewards.total, jnp.nan), last.faults


def raise_any(faults: Faults) -> None:
    """Raise the first fault that was found, unless JAX is tracing."""
    for fault, found in faults.items():
        if not isinstance(found, jax.core.Tracer) and found.any():
            raise checks.InputError(fault)


def trajectory(
    env: Env, policy: FixedPolicy, key: jax.Array, steps: int, every: int = 1
) -> tuple[Any, Transition]:
    """The environment's state and the transition from it, at every so many of a policy's steps."""
    reset_key, act_key, step_key, restart_key = jax.random.split(key, 4)

    def step(t: jax.Array, carry: Any) -> Any:
        (env_state, obs), faults, _ = carry
        action = policy.sample(nth_key(act_key, t), obs)
        out = env.step(nth_key(step_key, t), env_state, action)
        transition = Transition(
            obs=obs,
            action=action,
            reward=out.reward,
            next_obs=out.obs,
            terminated=out.terminated | out.lost_life,
            truncated=out.truncated,
        )
        restart = lambda now: env.restart(nth_key(restart_key, t), now[0])  # noqa: E731
        position = xla.when(out.terminated | out.truncated, restart, (out.state, out.obs))
        faults = {
            fault: found | faults[fault] for fault, found in policy.faults(obs, action).items()
        }
        return position, faults, (env_state, transition)

    def stretch(carry: Any, first: jax.Array) -> Any:
        carry = jax.lax.fori_loop(0, every, lambda i, carry: step(first + i, carry), carry)
        return carry, carry[2]

    start = env.reset(reset_key)
    _, faults, example = step(jnp.int32(-1), (start, policy.faults(start[1]), None))
    (_, faults, _), kept = jax.lax.scan(
        stretch, (start, faults, example), every * jnp.arange(steps)
    )
    raise_any(faults)
    return kept


def collect(env: Any, key: jax.Array, steps: int, policy: Any = "uniform") -> Transition:
    """A data set: `steps` consecutive transitions of a fixed policy, stacked along a first axis.

    `policy` takes the same forms as in `fa.sweep`. Episodes restart as they end.
    """
    env = make(env)
    steps = checks.count("steps", steps)
    return trajectory(env, fixed_policy("policy", policy, env), key, steps)[1]
