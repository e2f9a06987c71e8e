"""Frozen dataclasses as pytrees, with fields that are not in the tree at all until they are used.

JAX keeps a node for a field that is None. A checkpoint made before that field was added would then
have another structure, and orbax would refuse it.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self, dataclass_transform

import jax
from flax import struct

from jaxrl_fa._config import checks

OPTIONAL = {"optional": True}


def optional() -> Any:
    """A keyword-only field whose default is None, and which is in the pytree only if it is set."""
    return dataclasses.field(default=None, kw_only=True, metadata=OPTIONAL)


def register(cls: type, is_traced: Callable[[dataclasses.Field[Any]], bool]) -> None:
    """Make a dataclass a pytree. The fields that are not traced are static."""

    @functools.cache  # late, since annotations may name what is not defined yet
    def names() -> tuple[tuple[str, ...], ...]:
        fields = dataclasses.fields(cls)
        return (
            tuple(f.name for f in fields if is_traced(f) and "optional" not in f.metadata),
            tuple(f.name for f in fields if is_traced(f) and "optional" in f.metadata),
            tuple(f.name for f in fields if not is_traced(f)),
        )

    # Each call of a jitted update from Python flattens and rebuilds its state, so these are lean.
    def flatten(node: Any) -> tuple[Any, tuple[Any, ...]]:
        (traced, if_set, static), value_of = names(), node.__dict__.__getitem__
        for name in if_set:
            if getattr(node, name) is not None:
                traced += (name,)
        return map(value_of, traced), (traced, *map(value_of, static))

    def flatten_with_keys(node: Any) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        children, rest = flatten(node)
        return list(zip(map(jax.tree_util.GetAttrKey, rest[0]), children, strict=True)), rest

    def unflatten(rest: tuple[Any, ...], children: Any) -> Any:
        node: Any = object.__new__(cls)  # skips the checks: JAX puts placeholders in the leaves
        # An optional field that is not set reads as None from the class.
        node.__dict__.update(zip(rest[0] + names()[2], (*children, *rest[1:]), strict=False))
        return node

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, struct.field))
class Node:
    """Like `flax.struct.PyTreeNode`, whose `field(pytree_node=False)` marks a static field here too."""

    def __init_subclass__(cls, *, kw_only: bool = False) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, kw_only=kw_only)(cls)
        register(cls, lambda field: field.metadata.get("pytree_node", True))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def check_stable(function: str, before: Any, after: Any) -> None:
    """Refuse a learner's function that changes the structure, shapes or types of its state."""
    if len({jax.tree.structure(before), jax.tree.structure(after)}) > 1:
        raise checks.InputError(f"{function} must return a state of the structure that init gives")
    for (path, old), new in zip(
        jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
    ):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise checks.InputError(
                f"{function} turns state{jax.tree_util.keystr(path)} from {old.dtype}{list(old.shape)} "
                f"into {new.dtype}{list(new.shape)}; it must keep what init gives"
            )
