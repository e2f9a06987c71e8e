"""gymnax environments as `Env`."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import classic_control, spaces
from gymnax.environments.environment import Environment

from jaxrl_fa import checks
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.transition import Obs, as_arrays


def adapt(env: Any, params: Any, options: dict[str, Any]) -> Env:
    """Wrap a gymnax environment, or a gymnax wrapper around one."""
    for method in ("step", "reset", "action_space", "observation_space"):
        if isinstance(env, type) or not hasattr(env, method):
            raise checks.InputError(f"env must be a name or a gymnax environment, not {env!r}")
    # A wrapper forwards step_env to what it wraps, so calling that would skip the wrapper.
    is_plain = all(
        getattr(type(env), m, None) is getattr(Environment, m) for m in ("step", "reset")
    )
    return (GymnaxEnv if is_plain else SelfResettingEnv)(env, params, options)


class GymnaxEnv(Env):
    """Drives `step_env` and `reset_env`, because gymnax's `step` pays for a reset at every step."""

    def __init__(self, env: Any, params: Any, options: dict[str, Any]) -> None:
        if getattr(params, "max_steps_in_episode", 0) < 0:  # a common way to say that there is none
            params = params.replace(max_steps_in_episode=checks.MAX_COUNT)
        self.gymnax, self.params, self.name = env, params, env.name
        self.action_space = env.action_space(params)
        discrete = isinstance(self.action_space, spaces.Discrete)
        self.num_actions = int(self.action_space.n) if discrete else None
        limit = int(getattr(params, "max_steps_in_episode", checks.MAX_COUNT))
        self.max_steps = None if limit == checks.MAX_COUNT else limit
        fields = vars(params) if dataclasses.is_dataclass(params) else {"params": params}
        self.protocol = {**options, **fields, "max_steps": self.max_steps}
        self.protocol.pop("max_steps_in_episode", None)
        self.is_continuing = getattr(env, "is_continuing", False)
        self.bounds = _usable_bounds(env, params)

    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        return self._cast(self._reset(key))

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        if jnp.size(action) != np.prod(self.action_space.shape):
            raise checks.InputError(
                f"{self.name} takes actions of shape {self.action_space.shape}, not {jnp.shape(action)}"
            )
        action = jnp.asarray(action, float if self.num_actions is None else jnp.int32)
        outcome = self._step(key, state, action.reshape(self.action_space.shape))
        state, obs = self._cast((outcome.state, outcome.obs))
        return Outcome(
            state,
            obs,
            reward=jnp.asarray(outcome.reward, float).reshape(()),
            terminated=jnp.asarray(outcome.terminated, bool).reshape(()),
            truncated=jnp.asarray(outcome.truncated, bool).reshape(()),
        )

    def _reset(self, key: jax.Array) -> tuple[Any, Obs]:
        obs, state = self.gymnax.reset_env(key, self.params)
        return state, obs

    def _step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        obs, state, reward, terminated, _ = self.gymnax.step_env(key, state, action, self.params)
        return Outcome(state, obs, reward, terminated, self.gymnax.is_truncated(state, self.params))

    def _cast(self, state_and_obs: Any) -> Any:
        """Give a reset and a step the same types, which environments are loose about."""
        dtypes = _common_dtypes(self, jax.dtypes.canonicalize_dtype(float))
        state, obs = jax.tree.map(lambda x, dtype: jnp.asarray(x, dtype), state_and_obs, dtypes)
        return state, as_arrays(obs)


@functools.lru_cache(maxsize=32)
def _common_dtypes(env: GymnaxEnv, _precision: np.dtype) -> Any:
    def reset_and_step() -> tuple[Any, Any]:
        key = jax.random.key(0)
        first = jax.tree.map(jnp.asarray, env._reset(key))
        return first, env._step(key, first[0], env.action_space.sample(key))[:2]

    first, second = jax.eval_shape(reset_and_step)
    return jax.tree.map(
        lambda a, b: a.dtype if a.dtype == b.dtype else jnp.result_type(a, b), first, second
    )


class SelfResettingEnv(GymnaxEnv):
    """For an environment with a `step` of its own, whose state may outlive its episodes."""

    def restart(self, key: jax.Array, state: Any) -> tuple[Any, Obs]:
        return state, as_arrays(state[1])

    def _reset(self, key: jax.Array) -> tuple[Any, Obs]:
        obs, state = self.gymnax.reset(key, self.params)
        return (state, obs), obs

    def _step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        result = self.gymnax.step(key, state[0], action, self.params)
        if len(result) != 6 or "final_observation" not in result[-1]:
            raise checks.InputError(
                f"{self.name}.step must return (obs, state, reward, terminated, truncated, info) "
                "with info['final_observation'], as in gymnax 1.1"
            )
        obs, state, reward, terminated, truncated, info = result
        return Outcome((state, obs), info["final_observation"], reward, terminated, truncated)


def _usable_bounds(env: Any, params: Any) -> tuple[np.ndarray, np.ndarray] | None:
    if type(env) is classic_control.CartPole:  # its space leaves the velocities unbounded
        high = np.array([params.x_threshold, 3.0, params.theta_threshold_radians, 3.5])
        return -high, high
    if isinstance(env, classic_control.MountainCar | classic_control.ContinuousMountainCar):
        low = np.array([params.min_position, -params.max_speed])
        return low, np.array([params.goal_position, params.max_speed])
    try:
        space = env.observation_space(params)
    except NotImplementedError:
        return None
    if not isinstance(space, spaces.Box):
        return None
    return np.broadcast_to(space.low, space.shape), np.broadcast_to(space.high, space.shape)
