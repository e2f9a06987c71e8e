"""jumanji's tasks for one agent."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import jumanji
import numpy as np
from jumanji import registration, specs
from jumanji import wrappers as own_wrappers

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import packages, wrappers
from jaxrl_fa.envs.base import MOST_ACTIONS, Env, Outcome
from jaxrl_fa.transition import Obs, with_mask, without_mask

_MASK = "action_mask"
_SEVERAL_AGENTS = (
    "Cleaner",
    "Connector",
    "LevelBasedForaging",
    "MMST",
    "MultiCVRP",
    "RobotWarehouse",
    "SearchAndRescue",
)


def make(task: str, *, max_steps: packages.Limit = ..., **options: Any) -> Env:
    """A registered task. The options are arguments of its constructor."""
    task = checks.one_of(*sorted(jumanji.registered_environments()))("jumanji task", task)
    kind = registration.load(registration._REGISTRY[task].entry_point)
    _check_one_agent(kind)
    if "time_limit" in options:
        raise checks.InputError("give the time limit as max_steps, not time_limit")
    defaults = packages.defaults_of(kind)
    options = packages.read_options(
        options, {name: x for name, x in defaults.items() if name not in ("time_limit", "viewer")}
    )
    protocol = {name: packages.settings_of(x) for name, x in options.items()}
    return Jumanji(jumanji.make(task, **options), task, max_steps, protocol)


def adapt(env: jumanji.Environment, *, max_steps: packages.Limit = ..., **options: Any) -> Env:
    """A task that is already built, in any wrappers."""
    packages.read_options(options, {})
    kind = type(env.unwrapped)
    _check_one_agent(kind)
    env = _without_auto_reset(env)
    protocol = {"layers": [packages.settings_of(layer) for layer in wrappers.layers(env)]}
    return Jumanji(env, kind.__name__, max_steps, protocol)


class Jumanji(Env):
    """Most tasks report their time limit as a real end, so ends are read with the limit lifted."""

    def __init__(
        self, env: Any, task: str, max_steps: packages.Limit, protocol: Mapping[str, Any]
    ) -> None:
        self.name = f"jumanji/{task}"
        self.max_steps = packages.time_limit(max_steps, getattr(env, "time_limit", None))
        self.protocol = {**protocol, "max_steps": self.max_steps}
        self._actions = env.action_spec
        self._sizes = _action_sizes(self.name, self._actions)
        self.num_actions = math.prod(self._sizes)
        self._env = self._unlimited = _with_limit(env, None)
        # jumanji's own tasks use the limit only to end. Others may show it, or pay by it.
        if not all(type(x).__module__.startswith("jumanji.") for x in wrappers.layers(env)):
            self._env = _with_limit(env, self.max_steps)

    @functools.cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        """For the observation's numbers, in the order of `transition.flatten`."""
        obs = without_mask(jax.eval_shape(lambda: self.reset(jax.random.key(0))[1]))
        sides = []
        for path, leaf in jax.tree.leaves_with_path(obs):
            names = [getattr(entry, "key", "") for entry in path]
            spec = functools.reduce(_part, names, self._env.observation_spec)
            low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
            if names == ["step_count"] and hasattr(self._env, "time_limit"):
                low, high = 0, self.max_steps or np.inf
            sides.append([np.broadcast_to(np.asarray(x), leaf.shape).ravel() for x in (low, high)])
        low, high = np.concatenate(sides, axis=1).astype(float)
        return low, high

    @functools.partial(jax.jit, static_argnums=0)  # to be traced once, however often it is used
    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        state, first = self._env.reset(key)
        return _with_key(state, None), self._observed(first.observation)

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        parts = jnp.stack(jnp.unravel_index(action, self._sizes)).reshape(self._actions.shape)
        action = (parts + self._actions.minimum).astype(self._actions.dtype)
        before = _with_key(state, key)
        state, step = self._env.step(before, action)
        end = step if self._env is self._unlimited else self._unlimited.step(before, action)[1]
        return Outcome(
            _with_key(state, None),
            self._observed(step.observation),
            step.reward,
            terminated=end.last() & (end.discount == 0),
            truncated=end.last() & (end.discount != 0),
        )

    def _observed(self, observation: Any) -> Obs:
        obs = _as_dicts(observation)
        if not isinstance(obs, dict) or _MASK not in obs:
            return obs
        mask = obs.pop(_MASK)
        if mask.shape not in (self._sizes, (self.num_actions,)):
            raise checks.InputError(
                f"the {_MASK} of {self.name} needs an entry for each combination of actions, "
                f"shape {self._sizes}, but its shape is {mask.shape}"
            )
        return with_mask(obs, mask)


def _check_one_agent(kind: type) -> None:
    names = (x.__name__ for x in kind.__mro__ if x.__module__.startswith("jumanji."))
    if name := next((x for x in names if x in _SEVERAL_AGENTS), None):
        raise checks.InputError(f"jumanji's {name} has several agents, but a learner is one agent")


def _action_sizes(name: str, spec: Any) -> tuple[int, ...]:
    """How many values each part of an action has."""
    if not (isinstance(spec, specs.BoundedArray) and jnp.issubdtype(spec.dtype, jnp.integer)):
        raise checks.InputError(f"the actions of {name} must be discrete, not {spec}")
    counts = np.asarray(spec.maximum, int) - np.asarray(spec.minimum, int) + 1
    sizes = tuple(np.broadcast_to(counts, spec.shape).ravel().tolist())
    if (total := math.prod(sizes)) > MOST_ACTIONS:
        raise checks.InputError(
            f"{name} has {total:,} combinations of actions; the limit is {MOST_ACTIONS:,}"
        )
    return sizes


def _without_auto_reset(env: Any) -> Any:
    for layer in wrappers.layers(env):
        if isinstance(layer, own_wrappers.VmapWrapper | own_wrappers.VmapAutoResetWrapper):
            raise checks.InputError(
                f"leave out {type(layer).__name__}: learners take one environment, and batch it"
            )
        if type(layer) is own_wrappers.AutoResetWrapper:
            return _without_auto_reset(wrappers.replaced(env, layer, layer._env))
    return env


def _with_limit(env: Any, limit: int | None) -> Any:
    """A copy with another `time_limit`, in each layer that has one."""
    twin = wrappers.twin(env, lambda inner: _with_limit(inner, limit))
    if hasattr(twin, "time_limit"):
        twin.time_limit = limit or checks.MAX_COUNT
    return twin


def _with_key(state: Any, key: jax.Array | None) -> Any:
    """jumanji draws from a key in the state, which would give all rollouts from it the same luck."""
    if not hasattr(state, "key"):
        return state
    is_tuple = isinstance(state, tuple)
    return state._replace(key=key) if is_tuple else dataclasses.replace(state, key=key)


def _as_dicts(obs: Any) -> Any:
    if hasattr(obs, "_asdict"):
        obs = obs._asdict()
    elif dataclasses.is_dataclass(obs):
        obs = {field.name: getattr(obs, field.name) for field in dataclasses.fields(obs)}
    return {name: _as_dicts(x) for name, x in obs.items()} if isinstance(obs, Mapping) else obs


def _part(spec: Any, name: str) -> Any:
    return getattr(spec, "_specs", {}).get(name)
