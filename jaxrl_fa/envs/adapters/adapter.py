"""gymnax environments as `Env`."""

import contextlib
import copy
import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks, eager
from jaxrl_fa.envs.adapters import bounds, parameters, probing, wrappers
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.transition import Obs, as_arrays

LIFT = 1000  # more steps than a wrapper repeats an action for


class IntegerBox(spaces.Box):
    """gymnax samples such a box by cutting off fractions, which never gives the highest value."""

    def sample(self, key: jax.Array) -> jax.Array:
        low, high = jnp.asarray(self.low, int), jnp.asarray(self.high, int)
        return jax.random.randint(key, self.shape, low, high + 1).astype(self.dtype)


class GymnaxEnv(Env):
    """Drives `step_env` and `reset_env`, because gymnax's `step` pays for a reset at every step."""

    def __init__(self, env: Any, params: Any, options: dict[str, Any]) -> None:
        self.max_steps = parameters.time_limit(params)
        params = parameters.with_usable_limit(params)
        self.gymnax, self.params, self.name = env, params, env.name
        self.action_space = _read_actions(env.name, env.action_space(params))
        discrete = isinstance(self.action_space, spaces.Discrete)
        self.num_actions = int(self.action_space.n) if discrete else None
        fields = vars(params) if dataclasses.is_dataclass(params) else {"params": params}
        self.protocol = {**options, **fields, "max_steps": self.max_steps}
        self.protocol.pop(parameters.limit_field(params) or "", None)
        self.is_continuing = getattr(env, "is_continuing", False)

    @functools.cached_property
    def bounds(self) -> bounds.Bounds | None:  # type: ignore[override]
        return bounds.usable(self, self.gymnax, self.params)

    @functools.cached_property
    def num_states(self) -> int | None:  # type: ignore[override]
        obs = jax.eval_shape(lambda: self.reset(jax.random.key(0))[1])
        if getattr(obs, "size", None) != 1:
            return None  # a wrapper may have encoded the number, and still forward the space
        space = self.gymnax.observation_space(self.params)
        return int(space.n) if isinstance(space, spaces.Discrete) else None

    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        types = _types(self, jax.enable_x64.value)
        with jax.enable_x64(types.x64):
            state_and_obs = types.env._reset(key)
        return types.cast(state_and_obs)

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        if jnp.size(action) != np.prod(self.action_space.shape):
            raise checks.InputError(
                f"{self.name} takes actions of shape {self.action_space.shape}, not {jnp.shape(action)}"
            )
        types = _types(self, jax.enable_x64.value)
        with jax.enable_x64(types.x64):
            outcome = types.env._step(key, state, self._as_action(action))
        return Outcome(
            *types.cast((outcome.state, outcome.obs)),
            reward=jnp.asarray(outcome.reward, float).reshape(()),
            terminated=jnp.asarray(outcome.terminated, bool).reshape(()),
            truncated=jnp.asarray(outcome.truncated, bool).reshape(()),
        )

    def past_time_limit(self) -> Env:
        if self.max_steps is None or not (self.resets_itself or self._terminates_at_limit):
            return self
        return type(self)(self.gymnax, parameters.with_limit(self.params, None), {})

    def _as_action(self, action: jax.Array) -> jax.Array:
        if isinstance(self.action_space, IntegerBox):
            action = jnp.round(jnp.asarray(action)).astype(self.action_space.dtype)
        else:
            action = jnp.asarray(action, float if self.num_actions is None else jnp.int32)
        return action.reshape(self.action_space.shape)

    def _reset(self, key: jax.Array) -> tuple[Any, Obs]:
        obs, state = self.gymnax.reset_env(key, self.params)
        return state, obs

    def _step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        out = self._declared_step(key, state, action, self.params)
        if not self._terminates_at_limit:
            return out
        # An end is the limit's doing if it comes there, give or take a step, and moves with it.
        is_late = self._declared_step(key, state, action, self._limit_moved(-1)).truncated
        is_real = self._declared_step(key, state, action, self._limit_moved(LIFT)).terminated
        is_cut = jnp.logical_and(out.terminated, is_late) & jnp.logical_not(is_real)
        return out._replace(
            terminated=jnp.logical_and(out.terminated, ~is_cut),
            truncated=jnp.logical_or(out.truncated, is_cut),
        )

    def _declared_step(self, key: jax.Array, state: Any, action: jax.Array, params: Any) -> Outcome:
        obs, state, reward, terminated, _ = self.gymnax.step_env(key, state, action, params)
        return Outcome(state, obs, reward, terminated, self.gymnax.is_truncated(state, params))

    def _limit_moved(self, steps: int) -> Any:
        limit = np.clip((self.max_steps or 0) + steps, 1, checks.MAX_COUNT)
        return parameters.with_limit(self.params, int(limit))

    @functools.cached_property
    def _terminates_at_limit(self) -> bool:
        """Whether `terminated` may include the time limit, as it did before gymnax 1.1."""
        can_move = self.max_steps is not None and parameters.limit_field(self.params)
        if not can_move or wrappers.is_built_in(self.gymnax):
            return False
        if eager.is_traced(self.params):
            return True

        def terminated(params: Any, key: jax.Array) -> jax.Array | bool:
            state = jax.tree.map(jnp.asarray, self._reset(key)[0])
            action = self._as_action(self.action_space.sample(key))
            return self._declared_step(key, state, action, params).terminated

        as_it_is = probing.program(functools.partial(terminated, self.params))
        try:
            return as_it_is != probing.program(
                functools.partial(terminated, self._limit_moved(LIFT))
            )
        except (TypeError, ValueError):  # the limit shapes the state, so it is part of the task
            return False


class SelfResettingEnv(GymnaxEnv):
    """For an environment with a `step` of its own, whose state may outlive its episodes."""

    resets_itself = True

    def __init__(self, env: Any, params: Any, options: dict[str, Any]) -> None:
        super().__init__(env, params, options)
        if not wrappers.is_built_in(env) and not eager.is_traced(params):
            self._check_successors()

    def restart(self, key: jax.Array, state: Any) -> tuple[Any, Obs]:
        return state, as_arrays(state[1])

    def _reset(self, key: jax.Array) -> tuple[Any, Obs]:
        obs, state = self.gymnax.reset(key, self.params)
        return (state, obs), obs

    def _declared_step(self, key: jax.Array, state: Any, action: jax.Array, params: Any) -> Outcome:
        step = self._own_step(key, state[0], action, params)

        def successor(first: Obs) -> Obs:
            last = wrappers.step_without_reset(self.gymnax, key, state[0], action, params).obs
            return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), last, first)

        if wrappers.is_built_in(self.gymnax):
            obs = step.info["final_observation"]
        else:
            ended = jnp.logical_or(step.terminated, step.truncated).reshape(())
            obs = xla.when(ended, successor, jax.tree.map(jnp.asarray, step.obs))
        return Outcome((step.state, step.obs), obs, step.reward, step.terminated, step.truncated)

    def _own_step(self, *args: Any) -> wrappers.Step:
        return wrappers.Step(*self.gymnax.step(*args))

    def _check_successors(self) -> None:
        """On a step that ends nothing, the way to find a last observation must give the usual one."""

        def one_step(env: Any, key: jax.Array) -> tuple[jax.Array, Obs, Obs]:
            reset_key, act_key, step_key = jax.random.split(key, 3)
            state = types.cast(env._reset(reset_key))[0][0]
            args = step_key, state, env._as_action(env.action_space.sample(act_key)), env.params
            step, found = env._own_step(*args), wrappers.step_without_reset(env.gymnax, *args)
            return jnp.logical_or(step.terminated, step.truncated).reshape(()), step.obs, found.obs

        types = _types(self, jax.enable_x64.value)
        with jax.enable_x64(types.x64):
            step = functools.partial(one_step, types.env)
            ended, *both = probing.run_now(lambda key: jax.lax.map(step, jax.random.split(key, 16)))
        for usual, found in zip(*map(jax.tree.leaves, both), strict=True):
            if not np.allclose(usual[~ended], found[~ended], rtol=1e-4, atol=1e-6, equal_nan=True):
                raise wrappers.unknown_successor(self.gymnax)


def _read_actions(name: str, space: Any) -> Any:
    if type(space).__name__ == "Discrete" and not isinstance(space, spaces.Discrete):
        return spaces.Discrete(int(space.n))  # craftax has spaces of its own
    if isinstance(space, spaces.Dict | spaces.Tuple):
        raise checks.InputError(f"the actions of {name} must be a Discrete or a Box, not {space}")
    if isinstance(space, spaces.Box) and jnp.issubdtype(space.dtype, jnp.integer):
        return IntegerBox(space.low, space.high, space.shape, jnp.result_type(space.dtype))
    return space


class _Types(NamedTuple):
    """The types that suit both a reset and a step, which environments are loose about.

    `env` is the form of the environment to run, and `x64` the setting to run it under.
    """

    env: GymnaxEnv
    x64: bool
    dtypes: Any

    def cast(self, state_and_obs: Any) -> tuple[Any, Obs]:
        state, obs = jax.tree.map(
            lambda x, dtype: jnp.asarray(x, dtype), state_and_obs, self.dtypes
        )
        return state, as_arrays(obs)


@functools.lru_cache(maxsize=32)
def _types(env: GymnaxEnv, x64: bool) -> _Types:
    if not x64:
        return _Types(env, False, _common_dtypes(env))
    with contextlib.suppress(TypeError):
        return _Types(env, True, _common_dtypes(env))
    # An environment that mixes the default types with 32-bit ones works only without x64.
    with jax.enable_x64(False):
        narrow = copy.copy(env)
        narrow.gymnax = wrappers.with_arrays(env.gymnax, narrowed)
        narrow.params = jax.tree.map(narrowed, env.params)
        return _types(narrow, False)


def _common_dtypes(env: GymnaxEnv) -> Any:
    def reset_and_step() -> tuple[Any, Any]:
        key = jax.random.key(0)
        first = jax.tree.map(jnp.asarray, env._reset(key))
        return first, env._step(key, first[0], env.action_space.sample(key))[:2]

    first, second = jax.eval_shape(reset_and_step)
    return jax.tree.map(
        lambda a, b: a.dtype if a.dtype == b.dtype else jnp.result_type(a, b), first, second
    )


def narrowed(x: Any) -> Any:
    """A 64-bit array in the default type, and anything else as it is."""
    if not isinstance(x, jax.Array) or x.dtype not in (np.int64, np.float64):
        return x
    with jax.ensure_compile_time_eval():
        return jnp.asarray(np.asarray(x))
