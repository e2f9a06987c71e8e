"""Treating many small arrays as one, so that one GPU kernel serves them all.

XLA gives each result of a step its own kernel unless it shares an input and a shape with another,
and often adds a copy. A run has dozens of counters, and a network a few arrays for each layer.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrl_fa._xla import jaxprs
from jaxrl_fa._xla.rewriting import in_fewer_kernels
from jaxrl_fa._xla.target import target

T = TypeVar("T")

# Past this many numbers in all runs, moving them again takes longer than a kernel's launch.
_MOST_TO_JOIN = 2**18


def fold(
    turn: Callable[[T, Any], T], value: T, inputs: Any, *, small: int = 8, unroll: int = 1
) -> T:
    """`value = turn(value, x)` for each x along the first axis of `inputs`, as `lax.scan` does it.

    Args:
        small: on an accelerator, arrays of up to this many numbers are carried as one.
        unroll: on an accelerator, how many turns are compiled in a row.
    """
    runs = target.value.accelerator_runs
    if runs is None:
        return jax.lax.scan(lambda value, x: (turn(value, x), None), value, inputs)[0]
    leaves, structure = jax.tree.flatten(value)

    @jax.jit(inline=True)
    @in_fewer_kernels
    def flat_turn(leaves: list[Any], x: Any) -> list[Any]:
        return jax.tree.leaves(turn(jax.tree.unflatten(structure, leaves), x))

    traced = flat_turn.trace(leaves, jax.tree.map(lambda x: x[0], inputs))
    unchanged = jaxprs.passed_through(traced.jaxpr.jaxpr)
    changing = [i for i in range(len(leaves)) if unchanged.get(i) != i]
    packed = [i for i in changing if leaves[i].size <= small and _fits_words(leaves[i])]
    if runs * sum(leaves[i].size for i in packed) > _MOST_TO_JOIN:
        packed = []
    ends = np.cumsum([_to_words(leaves[i]).size for i in packed], dtype=int)

    def pack(now: list[Any]) -> tuple[Any, dict[int, Any]]:
        words = jnp.concatenate([_to_words(now[i]) for i in packed]) if packed else None
        return words, {i: now[i] for i in changing if i not in packed}

    def unpack(words: Any, others: dict[int, Any]) -> list[Any]:
        parts = jnp.split(words, ends[:-1]) if packed else []
        now = others | {i: _from_words(x, leaves[i]) for i, x in zip(packed, parts, strict=True)}
        return [now.get(i, leaf) for i, leaf in enumerate(leaves)]

    def packed_turn(carry: Any, x: Any) -> tuple[Any, None]:
        carry = pack(flat_turn(unpack(*carry), x))
        # Where XLA can merge one turn into the next, it copies the weights that both of them read.
        return jax.lax.optimization_barrier(carry) if unroll > 1 else carry, None

    last, _ = jax.lax.scan(packed_turn, pack(leaves), inputs, unroll=unroll)
    return jax.tree.unflatten(structure, unpack(*last))


def norm(tree: Any) -> jax.Array:
    """The Euclidean length of all the numbers in a pytree."""
    runs, leaves = target.value.accelerator_runs, jax.tree.leaves(tree)
    if runs is None:
        return optax.tree.norm(tree)
    most = _MOST_TO_JOIN // len(leaves)
    small = [leaf.reshape(-1) for leaf in leaves if leaf.size <= most]
    large = [leaf for leaf in leaves if leaf.size > most]
    return optax.tree.norm([jnp.concatenate(small), *large] if small else large)


def _is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _fits_words(leaf: jax.Array) -> bool:
    return _is_key(leaf) or leaf.dtype in (jnp.float32, jnp.int32, jnp.uint32, bool)


def _to_words(leaf: jax.Array) -> jax.Array:
    if _is_key(leaf):
        return jax.random.key_data(leaf).reshape(-1)
    return (leaf.astype(jnp.uint32) if leaf.dtype == bool else leaf.view(jnp.uint32)).reshape(-1)


def _from_words(words: jax.Array, like: jax.Array) -> jax.Array:
    if _is_key(like):
        return jax.random.wrap_key_data(words.reshape(*like.shape, -1), dtype=like.dtype)
    return (words != 0 if like.dtype == bool else words.view(like.dtype)).reshape(like.shape)
