"""Minari datasets that are already on this disk."""

import functools
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config import checks, extras
from jaxrl_fa.logged import arrays
from jaxrl_fa.transition import MaskedObs, Obs, Transition


def read(source: Any) -> Transition:
    """The steps of every episode. Only one episode at a time is held beside the result."""
    if not isinstance(source, Path) and not hasattr(source, "iterate_episodes"):
        raise checks.InputError("a log must be a path or a MinariDataset")
    try:
        return _join(_open(source) if isinstance(source, Path) else source)
    except checks.InputError:
        raise
    except (ValueError, KeyError, ImportError) as error:
        raise checks.InputError(f"cannot be read as a Minari dataset ({error})") from None


def _open(path: Path) -> Any:
    minari = extras.load("minari", "minari")
    if path.is_dir():
        return minari.MinariDataset(path / "data" if (path / "data").is_dir() else path)
    name = "/".join(path.parts[1:])
    try:
        return minari.load_dataset(name, download=False)
    except FileNotFoundError:
        raise checks.InputError(f"not on this disk; get it with `minari download {name}`") from None


def _join(dataset: Any) -> Transition:
    layout: Any = None
    growing: list[arrays.Growing] = []
    for episode in dataset.iterate_episodes():
        if not len(episode.rewards):
            continue
        leaves, structure = jax.tree.flatten_with_path(_steps(episode, dataset.action_space))
        if layout is None:
            layout, growing = structure, [arrays.Growing(_field(path)) for path, _ in leaves]
        if structure != layout:
            raise checks.InputError(f"episode {episode.id} does not have the fields of the first")
        for (path, values), array in zip(leaves, growing, strict=True):
            name = path[0].key + jax.tree_util.keystr(path[1:])
            if len(arrays.numeric(values, name)) != len(episode.rewards):
                raise checks.InputError(f"episode {episode.id}: {name} and reward differ in length")
            array.append(values, values.dtype.kind != "f", _place(episode, name))
    if layout is None:
        raise checks.InputError("the dataset has no steps")
    return Transition(**jax.tree.unflatten(layout, [array.finish() for array in growing]))


def _field(path: tuple[Any, ...]) -> str:
    return "legal" if path[-1] == jax.tree_util.GetAttrKey("legal") else path[0].key


def _place(episode: Any, name: str) -> arrays.Place:
    return lambda step, _: f"episode {episode.id}, step {step}, {name}"


def _steps(episode: Any, space: Any) -> dict[str, Any]:
    place = functools.partial(_place, episode)
    # Text comes as a list, which is to be refused as one array.
    obs = jax.tree.map(np.asarray, episode.observations, is_leaf=lambda x: isinstance(x, list))
    action, count = _actions(episode.actions, space, place("action"))
    if "action_mask" in (episode.infos or {}):
        obs = _masked(obs, episode, count)
    terminated = arrays.flags(np.asarray(episode.terminations), place("terminated"))
    truncated = arrays.flags(np.asarray(episode.truncations), place("truncated"))
    truncated[-1] |= ~terminated[-1]  # where the recording just stopped
    return {
        "obs": jax.tree.map(lambda leaf: leaf[:-1], obs),
        "action": action,
        "reward": np.asarray(episode.rewards),
        "next_obs": jax.tree.map(lambda leaf: leaf[1:], obs),
        "terminated": terminated,
        "truncated": truncated,
    }


def _actions(actions: Any, space: Any, place: arrays.Place) -> tuple[np.ndarray, int | None]:
    """Discrete actions as one number from 0, and how many there are; others as they were."""
    from gymnasium import spaces  # slow to import, and only needed here

    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return np.asarray(actions), None
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise checks.InputError(f"actions from {space} are not supported")
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    taken = np.reshape(actions, (-1, len(sizes)))
    digits = taken.astype(np.int64) - np.ravel(space.start).astype(np.int64)
    wrong = (digits < 0) | (digits >= sizes) | (taken != taken.astype(np.int64))
    arrays.refuse(wrong, taken, place, "{} is outside the action space")
    return np.asarray(np.ravel_multi_index(tuple(digits.T), sizes)), math.prod(sizes)


def _masked(obs: Obs, episode: Any, count: int | None) -> MaskedObs:
    mask, rows = np.asarray(episode.infos["action_mask"]), len(episode.rewards) + 1
    if count is None or len(mask) != rows or mask.size != rows * count:
        raise checks.InputError(
            f"episode {episode.id}: action_mask has the shape {mask.shape}, but needs a row for each "
            f"of {rows} observations and a value for each discrete action"
        )
    legal = arrays.flags(mask.reshape(rows, count), _place(episode, "action_mask"))
    return MaskedObs(obs, legal | ~legal.any(1, keepdims=True))
