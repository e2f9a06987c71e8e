"""Craftax and Craftax-Classic."""

import functools
from typing import Any

import jax
import numpy as np
from craftax.craftax_env import make_craftax_env_from_name

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import packages, parameters
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.transition import Obs

TASKS = (
    "Craftax-Classic-Symbolic-v1",
    "Craftax-Classic-Pixels-v1",
    "Craftax-Symbolic-v1",
    "Craftax-Pixels-v1",
)


def make(task: str, **options: Any) -> Env:
    """A task by its name. The options are fields of its `EnvParams`."""
    task = checks.one_of(*TASKS)("craftax task", task)
    return adapt(make_craftax_env_from_name(task, auto_reset=False), **options)


def adapt(env: Any, *, params: Any = None, max_steps: packages.Limit = ..., **options: Any) -> Env:
    """One of craftax's own objects, whether or not it resets itself, with no wrapper."""
    if "max_timesteps" in options:
        raise checks.InputError("give the time limit as max_steps, not max_timesteps")
    params = env.default_params if params is None else params
    defaults = parameters.fields(env.default_params)
    del defaults["max_timesteps"]
    params = params.replace(**packages.read_options(options, defaults))
    return Craftax(env, params, packages.time_limit(max_steps, parameters.time_limit(params)))


class Craftax(Env):
    """Drives `step_env`, which never resets, with the limit lifted so that `done` is a real end."""

    def __init__(self, env: Any, params: Any, max_steps: int | None) -> None:
        self._env, self._params = env, parameters.with_limit(params, None)
        self.name = f"craftax/{env.name.replace('-NoAutoReset', '')}"
        self.num_actions, self.max_steps = env.num_actions, max_steps
        fields = parameters.fields(params) | parameters.fields(env.static_env_params)
        del fields["max_timesteps"]
        self.protocol = {**fields, "max_steps": max_steps}
        space = env.observation_space(params)
        self.bounds = np.full(space.shape, space.low), np.full(space.shape, space.high)

    # Both are slow to trace, and under `jit` are traced once however often they are used.
    @functools.partial(jax.jit, static_argnums=0)
    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        obs, state = self._env.reset_env(key, self._params)
        return state, obs

    @functools.partial(jax.jit, static_argnums=0)
    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        obs, state, reward, done, _ = self._env.step_env(key, state, action, self._params)
        return Outcome(state, obs, reward, terminated=done)
