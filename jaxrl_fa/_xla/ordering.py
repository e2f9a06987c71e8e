"""Putting reads before writes. Where XLA sees no such order, it copies the array that is written."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxrl_fa._xla import jaxprs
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


def stored(x: jax.Array) -> jax.Array:
    """`x`, a vector that is dear to compute. XLA would do so again for each use of each entry."""
    return finished(jnp.pad(x, (0, max(LARGE - len(x), 0))))[: len(x)]


def after(earlier: Any, x: jax.Array) -> jax.Array:
    """`x`, made to depend on some small arrays. Unlike a barrier, this lasts through every pass."""
    for leaf in jax.tree.leaves(earlier):
        total = leaf.sum()
        x = jnp.where((total < 0) & (total > 1), jnp.zeros_like(x), x)
    return x


def scaling_last(step: Callable[[T], T]) -> Callable[[T], T]:
    """`step`, with each array that it scales, such as a trace, written after the others of its shape.

    The weights move along a trace that then decays. A GPU does both in one kernel, but a CPU finds
    no order between them and copies the trace, which makes three passes where two will do.
    """

    def ordered(value: T) -> T:
        # A new function each time, since a global that `step` reads may have changed.
        traced = jax.jit(lambda value: step(value), inline=True)
        jaxpr = traced.trace(value).jaxpr.jaxpr
        leaves, structure = jax.tree.flatten(traced(value))
        large = {
            i: origin
            for i, origin in enumerate(jaxprs.origins(jaxpr))
            if isinstance(origin, str) and leaves[i].size >= LARGE
        }
        for i in (i for i, operation in large.items() if operation == "mul"):
            alike = (j for j in large if large[j] != "mul" and leaves[j].shape == leaves[i].shape)
            leaves[i] = after([_stored_sample(leaves[j]) for j in alike], leaves[i])
        return jax.tree.unflatten(structure, leaves)

    return ordered


def _stored_sample(x: jax.Array) -> jax.Array:
    """A number that depends on all of `x` being stored: XLA fuses nothing into a loop."""
    flat = x.reshape(-1)
    return jax.lax.fori_loop(0, 2, lambda i, total: total + flat[i], jnp.zeros((), x.dtype))
