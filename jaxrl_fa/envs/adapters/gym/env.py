"""Gymnasium environments as `Env`: by name, from an instance, or from a function that builds one."""

import contextlib
import functools
import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnax.environments import spaces as jax_spaces

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import bounds
from jaxrl_fa.envs.adapters.adapter import IntegerBox
from jaxrl_fa.envs.adapters.gym import simulator
from jaxrl_fa.envs.adapters.gym.saving import layers_of
from jaxrl_fa.envs.adapters.gym.simulator import Recipe
from jaxrl_fa.envs.base import MOST_ACTIONS
from jaxrl_fa.envs.hosted.client import pickled
from jaxrl_fa.envs.hosted.env import Handle, HostedEnv
from jaxrl_fa.transition import MaskedObs, Obs, as_arrays, with_mask

_ADDED_BY_MAKE = "TimeLimit", "OrderEnforcing", "PassiveEnvChecker"
_PLAIN = bool, int, float, str, np.generic, np.ndarray


def by_name(name: str, max_steps: Any = ..., masks: bool = True, **options: Any) -> "GymEnv":
    """A registered environment. As for Gymnasium, "module:Name-v0" imports the module first."""
    module, _, name = name.rpartition(":")
    try:
        importlib.import_module(module or "gymnasium")
    except ImportError as error:
        raise checks.InputError(f"cannot find the environment {name!r}: {error}") from None
    spec = gymnasium.registry[checks.one_of(*gymnasium.registry)("Gymnasium environment", name)]
    if max_steps is not ...:
        options["max_episode_steps"] = checks.optional(checks.count)("max_steps", max_steps) or -1
    recipe = Recipe(functools.partial(gymnasium.make, spec, **options))
    try:
        example = recipe()
    except gymnasium.error.DependencyNotInstalled as error:
        raise checks.InputError(f"{spec.id} needs another package: {error}") from None
    except TypeError as error:
        raise checks.InputError(f"{spec.id} cannot be built with these options: {error}") from None
    return GymEnv(recipe, example, masks, [spec.entry_point, spec.kwargs, options])


def from_instance(env: gymnasium.Env, max_steps: Any = ..., masks: bool = True) -> "GymEnv":
    """Each run gets a copy of `env` as it is now."""
    changed = {}
    if isinstance(inner := env.unwrapped, gymnasium.utils.EzPickle):
        changed = {name: x for name, x in vars(inner).items() if isinstance(x, _PLAIN)}
    build = functools.partial(simulator.copy_of, pickled(type(inner).__name__, env), changed)
    source = [vars(layer) for layer in layers_of(build())]
    return _built(Recipe(build), build(), max_steps, masks, source)


def from_function(
    build: Callable[[], Any], example: gymnasium.Env, max_steps: Any = ..., masks: bool = True
) -> "GymEnv":
    """Each run calls `build`, which has just given `example`."""
    registered = {
        name: spec
        for name, spec in gymnasium.registry.items()
        if not str(spec.entry_point).startswith("gymnasium.")
        and spec.entry_point is not None
        and getattr(spec.entry_point, "__module__", "").partition(".")[0] != "gymnasium"
    }
    return _built(Recipe(build, registered), example, max_steps, masks, [build])


def _built(
    recipe: Recipe, example: gymnasium.Env, max_steps: Any, masks: bool, source: Sequence[object]
) -> "GymEnv":
    if max_steps is not ...:
        if _time_limit(example) is not None:
            raise checks.InputError(
                "this environment has a TimeLimit already; give max_episode_steps to gymnasium.make"
            )
        recipe.max_steps = checks.optional(checks.count)("max_steps", max_steps)
    return GymEnv(recipe, example, masks, source)


class GymEnv(HostedEnv):
    """`example` is one that `recipe` built. It is reset, to see whether it has masks, and closed."""

    def __init__(
        self, recipe: Recipe, example: gymnasium.Env, masks: bool, source: Sequence[object]
    ) -> None:
        spec, layers = example.unwrapped.spec, layers_of(example)
        name = f"gymnasium/{spec.id if spec else type(example.unwrapped).__name__}"
        seen = _shapes(name, example.observation_space)
        action_size = self._read_actions(name, example.action_space)
        with contextlib.closing(example):
            has_mask = simulator.MASK in example.reset(seed=0)[1] and self.num_actions is not None
        has_mask &= checks.flag("masks", masks)

        paths = [
            [getattr(key, "key", getattr(key, "idx", None)) for key in path]
            for path, _ in jax.tree.leaves_with_path(seen)
        ]
        raw = MaskedObs(seen, np.zeros(self.num_actions or 0, bool)) if has_mask else seen
        build = functools.partial(simulator.GymSimulator, recipe, paths, has_mask)
        super().__init__(name, build, raw, action_size, [*source, *map(type, layers)])

        self.max_steps = recipe.max_steps or _time_limit(example)
        self.bounds, self.num_states = _bounds(example.observation_space)
        wrappers = [type(x).__name__ for x in layers[:-1] if type(x).__name__ not in _ADDED_BY_MAKE]
        self.protocol = {
            **(spec.kwargs if spec else {}),
            "wrappers": wrappers,
            "masks": has_mask,
            "max_steps": self.max_steps,
        }

    def _read_actions(self, name: str, space: Any) -> int | None:
        """Set `num_actions`, and for real-valued actions `action_space`, whose size is returned."""
        if (sizes := simulator.sizes_of(space)) is not None:
            self.num_actions = math.prod(sizes.ravel().tolist())
            if sizes.ndim and self.num_actions > MOST_ACTIONS:
                raise checks.InputError(
                    f"{name} has {self.num_actions:,} joint actions; the limit is {MOST_ACTIONS:,}"
                )
            return None
        if not isinstance(space, spaces.Box):
            raise checks.InputError(
                f"the actions of {name} must be Discrete, MultiDiscrete, MultiBinary or a Box, not {space}"
            )
        kind, dtype = (
            (jax_spaces.Box, float) if space.low.dtype.kind == "f" else (IntegerBox, np.int32)
        )
        self.num_actions, self.action_space = None, kind(space.low, space.high, space.shape, dtype)
        return math.prod(space.shape)

    def _shown(self, state: Handle, raw: Obs) -> tuple[Handle, Obs]:
        obs = as_arrays(raw)
        return state, with_mask(*obs) if isinstance(obs, MaskedObs) else obs


def _shapes(name: str, space: Any) -> Obs:
    if isinstance(space, spaces.Dict):
        return {key: _shapes(name, part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_shapes(name, part) for part in space)
    if not isinstance(space, spaces.Box) and simulator.sizes_of(space) is None:
        raise checks.InputError(
            f"the observations of {name} must have a fixed size, as a Discrete, a Box, or a Tuple "
            f"or Dict of those has, and not be {space}"
        )
    # A worker refuses an integer that this would not hold.
    narrow = {np.dtype(np.int64): np.int32, np.dtype(np.uint64): np.uint32}
    return np.zeros(space.shape, narrow.get(space.dtype, space.dtype))


def _bounds(space: Any) -> tuple[tuple[np.ndarray, np.ndarray] | None, int | None]:
    """The box of an observation that is one array, and its number of states if those are numbered."""
    if isinstance(space, spaces.Tuple) and all(isinstance(x, spaces.Discrete) for x in space):
        space = spaces.MultiDiscrete([x.n for x in space], start=[x.start for x in space])
    if isinstance(space, spaces.Box):
        return bounds.of_box(space), None
    if (sizes := simulator.sizes_of(space)) is None:
        return None, None
    first = np.broadcast_to(getattr(space, "start", 0), sizes.shape)
    is_numbered = not sizes.ndim and first >= 0
    return (first, first + sizes - 1), int(first + sizes) if is_numbered else None


def _time_limit(env: gymnasium.Env) -> int | None:
    limits = (x for x in layers_of(env) if isinstance(x, gymnasium.wrappers.TimeLimit))
    return min((limit._max_episode_steps for limit in limits), default=None)
