"""One Gymnasium environment, in a worker."""

import dataclasses
import functools
import operator
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from jaxrl_fa.envs.adapters.gym import saving
from jaxrl_fa.envs.hosted.messages import Misbehaviour

MASK = "action_mask"


@dataclasses.dataclass
class Recipe:
    """Builds an environment in any process.

    Attributes:
        registered: names that the user's script has registered, which `build` may use.
        max_steps: a time limit to add.
    """

    build: Callable[[], gymnasium.Env]
    registered: Mapping[str, EnvSpec] = dataclasses.field(default_factory=dict)
    max_steps: int | None = None

    def __call__(self) -> gymnasium.Env:
        gymnasium.registry.update(self.registered)
        env = self.build()
        return env if self.max_steps is None else gymnasium.wrappers.TimeLimit(env, self.max_steps)


def copy_of(pickled: bytes, changed: Mapping[str, Any]) -> gymnasium.Env:
    """An environment from its pickle, with some attributes that `EzPickle` would have dropped."""
    env = pickle.loads(pickled)
    vars(env.unwrapped).update(changed)
    return env


def sizes_of(space: gymnasium.Space) -> np.ndarray | None:
    """How many values each entry of an action can take, or None for a `Box`."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    return None


class GymSimulator:
    """Actions are numbered from 0, with the last entry of a `MultiDiscrete` varying fastest.

    Args:
        paths: the keys that lead to each array of an observation.
        has_mask: the mask in `info` follows those arrays.
    """

    def __init__(self, recipe: Recipe, paths: Sequence[Sequence[Any]], has_mask: bool) -> None:
        self._env, self._paths, self._has_mask = recipe(), paths, has_mask
        self._space: Any = self._env.action_space
        self._sizes, self._first = sizes_of(self._space), getattr(self._space, "start", 0)

    def reset(self, seed: int | None) -> list[Any]:
        return self._arrays(*self._env.reset(seed=seed), terminated=False)

    def step(self, action: Any) -> tuple[list[Any], Any, bool, bool, bool]:
        obs, reward, terminated, truncated, info = self._env.step(self._own(action))
        return self._arrays(obs, info, terminated), reward, bool(terminated), bool(truncated), False

    def save(self) -> bytes | None:
        return saving.save(self._env)

    def load(self, saved: bytes) -> bool:
        return saving.load(self._env, saved)

    def close(self) -> None:
        self._env.close()

    def _own(self, action: Any) -> Any:
        space, sizes = self._space, self._sizes
        if sizes is None:
            action = action if space.dtype.kind == "f" else action.round()
            return action.astype(space.dtype).reshape(space.shape)
        if not sizes.ndim:
            return action + int(self._first)
        entries = np.reshape(np.unravel_index(action, tuple(sizes.flat)), sizes.shape)
        return (entries + self._first).astype(space.dtype)

    def _arrays(self, obs: Any, info: Mapping[str, Any], terminated: bool) -> list[Any]:
        arrays = [functools.reduce(operator.getitem, path, obs) for path in self._paths]
        if self._has_mask:
            arrays.append(self._legal(info.get(MASK), terminated))
        return arrays

    def _legal(self, mask: Any, terminated: bool) -> np.ndarray:
        assert self._sizes is not None
        if mask is None:
            if not terminated:
                raise Misbehaviour(f"gave info[{MASK!r}] at its first reset, but not at every step")
            return np.ones(self._sizes.prod(), bool)
        mask = (np.hstack(mask) if self._sizes.ndim else np.asarray(mask)) != 0
        if mask.shape != (self._sizes.sum(),):
            raise Misbehaviour(f"gave an {MASK} of shape {mask.shape} for {self._space}")
        if not self._sizes.ndim:
            return mask
        each = np.split(mask, self._sizes.cumsum()[:-1])
        return functools.reduce(np.logical_and.outer, each).ravel()
