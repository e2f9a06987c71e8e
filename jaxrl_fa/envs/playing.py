"""Playing an environment without learning."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks, eager
from jaxrl_fa._numerics.randomness import nth_key
from jaxrl_fa._numerics.sums import Sum
from jaxrl_fa.envs.base import Env, EnvLike, Outcome
from jaxrl_fa.envs.hosted.env import closed
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.envs.policy import FixedPolicy, PolicyLike, fixed_policy
from jaxrl_fa.envs.registry import make
from jaxrl_fa.envs.stepping import Position, has_ended, restart_if, transition_of
from jaxrl_fa.transition import Obs, Transition

T = TypeVar("T")

STEP_LIMIT = 100_000

Faults = dict[str, jax.Array]


class Player(NamedTuple):
    """Whatever chooses the actions of an episode. Its memory is None unless it has `observe`.

    Attributes:
        choose: `choose(memory, key, obs)` gives an action.
        faults: `faults(obs, action)` says what can be wrong there, and whether it is.
        observe: `observe(memory, transition)` gives the memory after a step.
    """

    choose: Callable[[Any, jax.Array, Obs], jax.Array]
    faults: Callable[[Obs, jax.Array], Faults]
    observe: Callable[[Any, Transition], Any] | None = None

    def remember(self, memory: Any, obs: Obs, action: jax.Array, out: Outcome) -> Any:
        """The memory after `action` at `obs` led to `out`."""
        return self.observe(memory, transition_of(obs, action, out)) if self.observe else None


class _Episode(NamedTuple):
    env_state: Any
    obs: Obs
    memory: Any
    steps: jax.Array
    discount: jax.Array
    rewards: Sum
    ended: jax.Array
    faults: Faults


def play_out(
    env: Env,
    player: Player,
    key: jax.Array,
    start: tuple[Any, Obs],
    step_limit: int,
    *,
    memory: Any = None,
    gamma: float = 1.0,
    as_target: bool = False,
    signals: Callable[[Transition], tuple[jax.Array, jax.Array, Faults]] | None = None,
) -> tuple[jax.Array, Faults]:
    """The return from a state of the environment to the end of its episode, and the faults met.

    It is NaN after a fault, or if the episode is still going after `step_limit` steps. Play stops
    early once the discount is below a millionth.

    Args:
        memory: the player's, at the start.
        as_target: give the return that learners estimate, which takes the environment's discount,
            ends at a lost life and runs past a time limit. It is NaN if the environment resets
            itself there.
        signals: gives vectors of rewards and discounts to use in place of a transition's own, and
            their faults. `gamma` is then 1, and the return is a vector too.
    """
    act_key, step_key = jax.random.split(key)

    def paid(obs: Obs, action: jax.Array, out: Outcome) -> tuple[Any, Any, Faults]:
        faults, factor = player.faults(obs, action), out.discount
        if not as_target:
            return out.reward, 1, faults
        is_outside = jnp.array(factor is not None and jnp.clip(factor, 0, 1) != factor)
        faults |= {f"{env.name} gave a discount that is not between 0 and 1": is_outside}
        reward, factor = out.reward, 1 if factor is None else factor
        if signals is not None:
            reward, factor, found = signals(transition_of(obs, action, out))
            faults |= found
        if env.resets_itself:
            reward = jnp.where(out.truncated & ~out.terminated, jnp.nan, reward)
        return reward, factor, faults

    def turn(now: _Episode) -> _Episode:
        action = player.choose(now.memory, nth_key(act_key, now.steps), now.obs)
        out = env.step(nth_key(step_key, now.steps), now.env_state, action)
        reward, factor, faults = paid(now.obs, action, out)
        rewards, discount = now.rewards.add(now.discount * reward), now.discount * gamma * factor
        has_faded = (discount < 1e-6).all()
        ended = out.terminated | (out.lost_life if as_target else out.truncated) | has_faded
        memory, steps = player.remember(now.memory, now.obs, action, out), now.steps + 1
        return _Episode(out.state, out.obs, memory, steps, discount, rewards, ended, faults)

    def first_payment() -> tuple[Any, Any, Faults]:
        action = player.choose(memory, key, start[1])
        return paid(start[1], action, env.step(key, start[0], action))

    def is_sound(now: _Episode) -> jax.Array:
        return ~jnp.array(list(now.faults.values()), bool).any()

    no = jnp.zeros((), bool)
    reward, _, faults = jax.eval_shape(first_payment)
    steps, faults = jnp.zeros((), jnp.int32), dict.fromkeys(faults, no)
    first = _Episode(
        *start, memory, steps, jnp.ones(reward.shape), Sum.zeros(reward.shape), no, faults
    )
    last = jax.lax.while_loop(
        lambda now: ~now.ended & is_sound(now) & (now.steps < step_limit), turn, first
    )
    total = jnp.where(last.ended & is_sound(last), last.rewards.total, jnp.nan)
    return closed(env, last.env_state, total), last.faults


def raise_any(faults: Faults) -> None:
    """Raise the first fault that was found, unless JAX is tracing."""
    for fault, found in faults.items():
        if not isinstance(found, jax.core.Tracer) and found.any():
            raise checks.InputError(fault)


def finished(result: T) -> T:
    """`result` once it has been computed, unless JAX is tracing. Workers must last until then."""
    return result if eager.is_traced(result) else jax.block_until_ready(result)


def trajectory(
    env: Env, policy: FixedPolicy, key: jax.Array, steps: int, every: int = 1
) -> tuple[Any, Transition]:
    """The environment's state and the transition from it, at every so many of a policy's steps."""
    reset_key, act_key, step_key, restart_key = jax.random.split(key, 4)

    def step(t: jax.Array, carry: Any) -> Any:
        (env_state, obs, _), faults, _ = carry
        action = policy.sample(nth_key(act_key, t), obs)
        out = env.step(nth_key(step_key, t), env_state, action)
        position = restart_if(
            has_ended(out), env, lambda: nth_key(restart_key, t), Position(out.state, out.obs)
        )
        faults = {
            fault: found | faults[fault] for fault, found in policy.faults(obs, action).items()
        }
        return position, faults, (env_state, transition_of(obs, action, out))

    def stretch(carry: Any, first: jax.Array) -> Any:
        carry = jax.lax.fori_loop(0, every, lambda i, carry: step(first + i, carry), carry)
        return carry, carry[2]

    start = Position(*env.reset(reset_key))
    first = start, policy.faults(start.obs), None
    _, faults, (_, example) = jax.eval_shape(step, jnp.int32(0), first)
    faults, example = jax.tree.map(jnp.zeros_like, (faults, example))
    (last, faults, _), (states, steps_taken) = jax.lax.scan(
        stretch, (start, faults, (start.env_state, example)), every * jnp.arange(steps)
    )
    raise_any(faults)
    return states, steps_taken.replace(reward=closed(env, last.env_state, steps_taken.reward))


def collect(env: EnvLike, key: jax.Array, steps: int, policy: PolicyLike = "uniform") -> Transition:
    """A data set of consecutive transitions under a fixed policy. Episodes restart as they end.

    Args:
        env: what `fa.envs.make` returns or accepts.
        key: the source of all randomness.
        steps: how many transitions.
        policy: in any of the forms of `fa.envs.PolicyLike`.

    Returns:
        One `Transition` whose fields have a first axis of length `steps`. It has the environment's
        `discount` and `extras`, if there are any, and no `next_action` or `ratio`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> data = fa.collect("MountainCar-v0", jax.random.key(0), 3, policy=lambda obs: 2)
        >>> data.obs.shape, data.action.tolist(), data.reward.tolist()
        ((3, 2), [2, 2, 2], [-1.0, -1.0, -1.0])
    """
    env = make(env)
    steps = checks.count("steps", steps)
    with POOL.in_use():
        return finished(trajectory(env, fixed_policy("policy", policy, env), key, steps)[1])
