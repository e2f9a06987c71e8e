"""Treating many small arrays as one, so that one GPU kernel serves them all.

XLA gives each result of a step its own kernel unless it shares an input and a shape with another,
and often adds a copy. A run has dozens of counters, and a network a few arrays for each layer.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrl_fa._xla import jaxprs
from jaxrl_fa._xla.bundles import fits_words, from_words, to_words
from jaxrl_fa._xla.ordering import after
from jaxrl_fa._xla.rewriting import in_fewer_kernels
from jaxrl_fa._xla.target import target

T = TypeVar("T")

# Past this many numbers in all runs, moving them again takes longer than a kernel's launch.
_MOST_TO_JOIN = 2**18


class Packing(Generic[T]):
    """The carry of a loop on an accelerator, with its small arrays as one.

    The plain form has `first = value`, the turns as they were given, and an `unpack` that does nothing.

    Args:
        turns: the functions `turn(value, *inputs)` of the loop, the most frequent first.
        small: arrays of up to this many numbers are packed.

    Attributes:
        first: `value`, packed.
        turns: the same functions on a packed value.
    """

    def __init__(
        self, turns: Sequence[Callable[..., T]], value: T, *inputs: Any, small: int = 8
    ) -> None:
        leaves, self._structure = jax.tree.flatten(value)
        self._leaves = leaves
        flat_turns = list(map(self._flat, turns))
        traces = [turn.trace(leaves, *inputs).jaxpr.jaxpr for turn in flat_turns]
        changing = [
            {i for i, origin in enumerate(jaxprs.origins(jaxpr)) if origin != i} for jaxpr in traces
        ]
        self._packed = [
            i for i in sorted(changing[0]) if leaves[i].size <= small and fits_words(leaves[i])
        ]
        runs = target.value.accelerator_runs or 1
        if runs * sum(leaves[i].size for i in self._packed) > _MOST_TO_JOIN:
            self._packed = []
        self._others = set().union(*changing) - set(self._packed)
        self._ends = np.cumsum([to_words(leaves[i]).size for i in self._packed], dtype=int)
        self.first = self._pack(leaves)
        self.turns = [functools.partial(self._take, turn) for turn in flat_turns]

    def unpack(self, carry: Any) -> T:
        """The value that `first`, or the result of a turn, stands for."""
        leaves = self._unpack(*carry)
        for i in self._packed:  # XLA gives a bare slice a kernel to itself, but merges arithmetic
            words = after(carry[0][0].view(jnp.float32), to_words(leaves[i]))
            leaves[i] = from_words(words, leaves[i])
        return jax.tree.unflatten(self._structure, leaves)

    def _flat(self, turn: Callable[..., T]) -> Any:
        def flat_turn(leaves: list[Any], *inputs: Any) -> list[Any]:
            return jax.tree.leaves(turn(jax.tree.unflatten(self._structure, leaves), *inputs))

        return jax.jit(in_fewer_kernels(flat_turn), inline=True)

    def _take(self, turn: Any, carry: Any, *inputs: Any) -> Any:
        return self._pack(turn(self._unpack(*carry), *inputs))

    def _pack(self, leaves: list[Any]) -> tuple[Any, dict[int, Any]]:
        words = [to_words(leaves[i]) for i in self._packed]
        return jnp.concatenate(words) if words else None, {i: leaves[i] for i in self._others}

    def _unpack(self, words: Any, others: dict[int, Any]) -> list[Any]:
        parts = zip(
            self._packed, jnp.split(words, self._ends[:-1]) if self._packed else [], strict=True
        )
        now = others | {i: from_words(part, self._leaves[i]) for i, part in parts}
        return [now.get(i, leaf) for i, leaf in enumerate(self._leaves)]


def fold(turn: Callable[[T, Any], T], value: T, inputs: Any) -> T:
    """`value = turn(value, x)` for each x along the first axis of `inputs`, as `lax.scan` does it."""
    if target.value.accelerator_runs is None:
        return jax.lax.scan(lambda value, x: (turn(value, x), None), value, inputs)[0]
    packing = Packing([turn], value, jax.tree.map(lambda x: x[0], inputs))
    last, _ = jax.lax.scan(
        lambda carry, x: (packing.turns[0](carry, x), None), packing.first, inputs
    )
    return packing.unpack(last)


def clip_by_norm(tree: T, most: Any) -> T:
    """`tree` as `optax.clip_by_global_norm(most)` leaves it."""
    if target.value.accelerator_runs is None:
        return optax.clip_by_global_norm(most).update(tree, optax.EmptyState())[0]
    leaves = jax.tree.leaves(tree)
    longest = _MOST_TO_JOIN // len(leaves)
    small = [leaf.reshape(-1) for leaf in leaves if leaf.size <= longest]
    large = [leaf for leaf in leaves if leaf.size > longest]
    norm = optax.tree.norm([jnp.concatenate(small), *large] if small else large)
    return optax.tree.scale(jnp.minimum(1, most / norm), tree)
