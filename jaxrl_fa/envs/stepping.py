"""What follows a step: the transition that a learner is given, and where play goes on from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.transition import Obs, Transition


class Position(NamedTuple):
    """Where play stands. `action` is the next one, if that is already chosen."""

    env_state: Any
    obs: Obs
    action: Any = None


def transition_of(obs: Obs, action: jax.Array, out: Outcome) -> Transition:
    """The transition in which `action` at `obs` led to `out`."""
    return Transition(
        obs=obs,
        action=action,
        reward=out.reward,
        next_obs=out.obs,
        terminated=out.terminated | out.lost_life,
        truncated=out.truncated,
        discount=out.discount,
        extras=out.extras,
    )


def has_ended(out: Outcome) -> jax.Array:
    """Whether the environment needs a restart. After a lost life it does not."""
    return jnp.logical_or(out.terminated, out.truncated)


def restart_if(
    ended: jax.Array,
    env: Env,
    key: Callable[[], jax.Array],
    position: Position,
    first_action: Callable[[Obs], jax.Array] | None = None,
) -> Position:
    """The start of the next episode if this one has ended, and otherwise `position`.

    Args:
        key: gives the key for the restart, so that other steps do not pay for making one.
        first_action: chooses at the new start, if `position` has an action.
    """

    def restart(now: Position) -> Position:
        env_state, obs = env.restart(key(), now.env_state)
        action = xla.with_reads_only_if(ended, first_action)(obs) if first_action else None
        return Position(env_state, obs, action)

    return xla.when(ended, restart, position)
