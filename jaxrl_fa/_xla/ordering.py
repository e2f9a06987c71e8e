"""Putting reads before writes. Where XLA sees no such order, it copies the array that is written."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxrl_fa._xla.target import target

T = TypeVar("T")

LARGE = 1024
"""Below this many numbers, a copy costs less than the barrier that would prevent it."""


def finished(x: T) -> T:
    """`x`, which XLA is to finish and store before it starts on anything that uses it."""
    if target.value.accelerator_runs:  # a GPU does better to fuse across it
        return x
    is_large = sum(leaf.size for leaf in jax.tree.leaves(x)) >= LARGE
    return jax.lax.optimization_barrier(x) if is_large else x


def after(earlier: Any, x: jax.Array) -> jax.Array:
    """`x`, made to depend on some small arrays. Unlike a barrier, this lasts through every pass."""
    for leaf in jax.tree.leaves(earlier):
        total = leaf.sum()
        x = jnp.where((total < 0) & (total > 1), jnp.zeros_like(x), x)
    return x
