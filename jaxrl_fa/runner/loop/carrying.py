"""A run that goes on from an earlier one: what it keeps of that state, under its own config."""

from typing import Any, NamedTuple

import jax

from jaxrl_fa._config.settings import Settings


class Saved(NamedTuple):
    """The `carried` leaves of an earlier state, and how many sweeps have led up to it."""

    leaves: list[Any]
    generation: Any


def carried(state: Any) -> dict[str, Any]:
    """The leaves of a state that are not settings, by their paths."""
    parts = jax.tree.leaves_with_path(state, is_leaf=lambda part: isinstance(part, Settings))
    return {
        jax.tree_util.keystr(path): part
        for path, part in parts
        if not isinstance(part, Settings)
        and "config" not in (jax.tree_util.keystr((key,), simple=True) for key in path)
    }


def carried_on(state: Any, leaves: list[jax.Array]) -> Any:
    """A new state with an earlier one's `carried` leaves, ready for the start of an episode."""
    saved = dict(zip(carried(state), leaves, strict=True))
    state = jax.tree.map_with_path(lambda path, x: saved.get(jax.tree_util.keystr(path), x), state)
    return state.cut_episode() if hasattr(state, "cut_episode") else state
