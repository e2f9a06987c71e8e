"""Logged transitions in the place of an environment. They can be learnt from, but not played."""

import copy
import functools
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import jax
import numpy as np
from gymnax.environments import spaces

from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.transition import MaskedObs, Obs, Transition, as_arrays, for_jax, without_mask

_NUMBERS_AT_ONCE = 2**18  # so that a pass over the data makes no large array


class Log(Env):
    """The data is not copied. An episode is truncated wherever the next row does not go on from it.

    Attributes:
        rows: how many transitions an epoch has.
    """

    name = "logged data"

    def __init__(self, data: Transition, num_actions: int | None = None) -> None:
        self.data = data = _checked(data)
        self.rows = len(data.reward)
        self.num_actions = _count_actions(data, num_actions)
        self._ends = _ends(data)
        self._kept: np.ndarray | None = None

    def with_next_actions(self) -> Self:
        """The log with A′ in each row. A row after which it was never logged is left out."""
        data = self.data
        if data.next_action is not None or self._kept is not None or data.action is None:
            return self
        log, is_unknown = copy.copy(self), self._ends & ~data.terminated
        log._kept = np.arange(self.rows, dtype=np.int32)[~is_unknown]
        log._ends, log.rows = self._ends | np.append(is_unknown[1:], False), len(log._kept)
        if log.rows <= self.rows / 2:
            raise checks.InputError(
                "this learner needs next_action, but most rows of the data are not followed by "
                "their successors; log it, or keep the rows of each episode in order"
            )
        return log

    def take(self, first: int, count: int) -> Transition:
        """Some rows in order. After the last comes the first again."""
        first %= self.rows
        data = self.data.replace(truncated=self._ends)
        rows: Any = slice(first, first + count)
        if first + count > self.rows:
            rows = (first + np.arange(count)) % self.rows
        if self._kept is not None:
            rows = self._kept[rows].astype(np.intp)
        is_slice = isinstance(rows, slice)
        taken = jax.tree.map(lambda x: x[rows] if is_slice else x.take(rows, 0), data)
        if self._kept is not None:
            taken = taken.replace(next_action=data.action.take(rows + ~taken.terminated, 0))
        return taken.replace(truncated=taken.truncated & ~taken.terminated)

    def starts(self, most: int) -> Obs:
        """The first observations of some episodes, from all through the log."""
        firsts = np.append(0, np.flatnonzero(self._ends[:-1]) + 1)
        return jax.tree.map(lambda x: x[firsts[:: -(-len(firsts) // most)]], self.data.obs)

    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        return (), as_arrays(jax.tree.map(lambda x: x[0], self.data.obs))

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        raise checks.InputError("logged data cannot be played; this needs an environment")

    @functools.cached_property
    def protocol(self) -> Mapping[str, Any]:  # type: ignore[override]
        digest = hashlib.sha256()
        for path, leaf in jax.tree.leaves_with_path(self.data):
            digest.update(f"{jax.tree_util.keystr(path)}{leaf.dtype}{leaf.shape}".encode())
            for rows in _blocks(leaf):
                digest.update(np.ascontiguousarray(leaf[rows]).data)
        return {
            "rows": len(self.data.reward),
            "num_actions": self.num_actions,
            "sha256": digest.hexdigest()[:16],
        }

    @functools.cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:  # type: ignore[override]
        obs, after = without_mask(self.data.obs), without_mask(self.data.next_obs)
        if not isinstance(obs, np.ndarray):
            return None
        seen = np.concatenate([[obs.min(0), obs.max(0)], after[self._ends & ~self.data.terminated]])
        return seen.min(0), seen.max(0)

    @functools.cached_property
    def action_space(self) -> spaces.Box:
        """The box that real-valued actions were seen in."""
        action = self.data.action
        return spaces.Box(action.min(0), action.max(0), action.shape[1:], float)

    @functools.cached_property
    def num_states(self) -> int | None:  # type: ignore[override]
        if self.bounds is None:
            return None
        low, high = self.bounds
        is_numbered = low.size == 1 and low.dtype.kind in "iu" and low.item() >= 0
        return high.item() + 1 if is_numbered else None


def _checked(data: Transition) -> Transition:
    data = jax.tree.map(np.asarray, for_jax(data))
    if data.reward.ndim != 1 or not data.reward.size:
        raise checks.InputError(
            f"data needs a row for each transition, but its reward has shape {data.reward.shape}"
        )
    for path, leaf in jax.tree.leaves_with_path(data):
        name = f"data{jax.tree_util.keystr(path)}"
        is_flat = path[0].name in ("terminated", "truncated", "ratio", "discount")
        if leaf.shape[: None if is_flat else 1] != data.reward.shape:
            raise checks.InputError(
                f"{name} has shape {leaf.shape}, but there are {len(data.reward):,} rewards"
            )
        if leaf.dtype.kind not in "biuf":
            raise checks.InputError(f"{name} must hold numbers, not {leaf.dtype}")
        may_lack = data.terminated if path[0].name.startswith("next_") else False
        if (row := _first_not_finite(leaf, may_lack)) is not None:
            raise checks.InputError(f"{name} has a NaN or an infinity in row {row}")
    shapes = [jax.tree.map(np.shape, obs) for obs in (data.obs, data.next_obs)]
    if shapes[0] != shapes[1]:
        raise checks.InputError(f"data.obs has shape {shapes[0]}, but next_obs has {shapes[1]}")
    cleaned = {x: getattr(data, x).astype(bool, copy=False) for x in ("terminated", "truncated")}
    for name in "action", "next_action":  # a column of numbered actions
        if (x := getattr(data, name)) is not None and x.shape[1:] == (1,) and x.dtype.kind != "f":
            cleaned[name] = x[:, 0]
    return data.replace(**cleaned)


def _first_not_finite(leaf: np.ndarray, may_lack: Any) -> int | None:
    for rows in _blocks(leaf) if leaf.dtype.kind == "f" else ():
        if not (is_finite := np.isfinite(leaf[rows])).all():
            bad = rows.start + _rows_with(~is_finite)
            if (bad := bad[np.broadcast_to(may_lack, len(leaf))[bad] == 0]).size:
                return int(bad[0])
    return None


def _count_actions(data: Transition, given: int | None) -> int | None:
    given = checks.optional(checks.count)("num_actions", given)
    if isinstance(data.obs, MaskedObs):
        return given or data.obs.legal.shape[1]
    action = data.action
    if given or action is None:
        return given or 1
    is_numbered = action.ndim == 1 and action.dtype.kind in "biu" and action.min() >= 0
    return int(action.max()) + 1 if is_numbered else None


def _ends(data: Transition) -> np.ndarray:
    """Which rows are the last of their episodes."""
    ends = data.terminated | data.truncated
    ends[-1] = True
    for obs, after in zip(*map(jax.tree.leaves, (data.obs, data.next_obs)), strict=True):
        for rows in _blocks(obs[1:]):
            ends[rows.start + _rows_with(after[:-1][rows] != obs[1:][rows])] = True
    return ends


def _rows_with(flags: np.ndarray) -> np.ndarray:
    """The rows with any flag set, perhaps repeated. `any` along a short axis is much slower."""
    return np.flatnonzero(flags) // (flags.size // len(flags))


def _blocks(array: np.ndarray) -> Iterator[slice]:
    size = max(_NUMBERS_AT_ONCE * len(array) // max(array.size, 1), 1)
    return (slice(first, first + size) for first in range(0, len(array), size))
