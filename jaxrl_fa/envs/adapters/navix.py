"""navix's grid worlds."""

import functools
import inspect
from typing import Any

import jax
import jax.numpy as jnp
import navix
import numpy as np
from gymnax.environments.environment import Environment
from gymnax.wrappers.compat import LegacyStepAPIWrapper
from navix import observations
from navix.environments.wrappers import GymnaxState, ToGymnax

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import packages, parameters
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.transition import Obs

_FUNCTIONS = {
    "observation_fn": observations,
    "reward_fn": navix.rewards,
    "termination_fn": navix.terminations,
}
"""The options that take a function, and the module in which its name is looked up."""

# navix declares 0 to 8, but the player is 10 and a categorical wall is −1.
_RANGES = {
    observations.symbolic: (0, 10),
    observations.symbolic_first_person: (0, 10),
    observations.categorical: (-1, 10),
    observations.categorical_first_person: (-1, 10),
    observations.rgb: (0, 255),
    observations.rgb_first_person: (0, 255),
}


def make(task: str, *, max_steps: packages.Limit = ..., **options: Any) -> Env:
    """A registered task. The options are its three functions, or their names, and its penalty."""
    task = checks.one_of(*navix.registry())("navix task", task)
    options = {name: _function(name, x) if name in _FUNCTIONS else x for name, x in options.items()}
    options = packages.read_options(options, dict.fromkeys(_FUNCTIONS) | {"penalty_coeff": 0.0})
    if options.get("observation_fn", observations.symbolic) not in _RANGES:
        raise checks.InputError(
            f"observation_fn must be one of {', '.join(x.__name__ for x in _RANGES)}; for another, "
            "build the task with navix.make and pass that"
        )
    return Navix(navix.make(task, **options), task, max_steps)


def adapt(env: navix.Environment, *, max_steps: packages.Limit = ..., **options: Any) -> Env:
    """A task that is already built."""
    packages.read_options(options, {})
    return Navix(env, type(env).__name__, max_steps)


class Navix(Env):
    """navix tells the two kinds of end apart, and keeps the last observation."""

    def __init__(self, env: Any, task: str, max_steps: packages.Limit) -> None:
        self.name, self.num_actions = f"navix/{task}", len(env.action_set)
        self.max_steps = packages.time_limit(max_steps, env.max_steps)
        self._env = env.replace(max_steps=self.max_steps or checks.MAX_COUNT)
        fields = parameters.fields(env).items()
        self.protocol = {name: x for name, x in fields if not name.endswith("_space")}
        self.protocol["max_steps"] = self.max_steps
        if env.observation_fn in _RANGES:
            shape = jax.eval_shape(lambda: self.reset(jax.random.key(0))[1]).shape
            low, high = _RANGES[env.observation_fn]
            self.bounds = np.full(shape, low), np.full(shape, high)

    @functools.partial(jax.jit, static_argnums=0)  # to be traced once, however often it is used
    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        first = self._env.reset(key)
        return _with_key(first, None), first.observation

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        step = _step(self._env, key, state, action)
        return Outcome(step, step.observation, step.reward, step.is_termination())


def resetting_at_once(env: ToGymnax) -> Any:
    """`ToGymnax` spends a step on each reset, and ignores its parameters. This does neither."""
    return LegacyStepAPIWrapper(_AsGymnax(env.env))


class _AsGymnax(ToGymnax):
    step, reset = Environment.step, Environment.reset

    @property
    def name(self) -> str:
        return f"navix/{type(self.env).__name__}"

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Obs, Any]:
        first = _with_key(self.env.reset(key), None)
        return first.observation, GymnaxState(time=first.t, timestep=first)

    def step_env(self, key: jax.Array, state: Any, action: jax.Array, params: Any) -> Any:
        env = self.env.replace(max_steps=params.max_steps_in_episode)
        step = _step(env, key, state.timestep, action)
        state = GymnaxState(time=step.t, timestep=step)
        return step.observation, state, step.reward, step.is_termination(), step.info


def _step(env: Any, key: jax.Array, last: Any, action: jax.Array) -> Any:
    """navix's step, but never the reset that it takes in place of one after an end."""
    last = _with_key(last, key).replace(step_type=jnp.zeros_like(last.step_type))
    return _with_key(env.step(last, jnp.asarray(action, last.action.dtype)), None)


def _with_key(step: Any, key: jax.Array | None) -> Any:
    """navix draws from a key in the state, which would give all rollouts from it the same luck."""
    return step.replace(state=step.state.replace(key=key))


def _function(option: str, value: Any) -> Any:
    if not isinstance(value, str):
        return checks.function(option, value)
    module = _FUNCTIONS[option]
    known = {
        name: x
        for name, x in inspect.getmembers(module, inspect.isfunction)
        if x.__module__ == module.__name__ and "state" in inspect.signature(x).parameters
    }
    return known[checks.one_of(*known)(option, value)]
