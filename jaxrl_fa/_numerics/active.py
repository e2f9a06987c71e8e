"""The weights that one step can change, so that a rule is written once for dense and sparse steps."""

import dataclasses
from collections.abc import Callable
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxrl_fa import _xla as xla
from jaxrl_fa import vectors
from jaxrl_fa.vectors import Sparse, Vector

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Active:
    """All the weights, or only those of a sparse step, as flat arrays.

    Attributes:
        x, z: the gradient and the trace at those weights.
        indices: their places, or None for all. A place may be listed more than once.
        share: 1 over the number of times that each is listed.
        vector: turns an array like `z` into a vector that can be added to the weights.
    """

    x: jax.Array
    z: jax.Array
    indices: jax.Array | None
    share: jax.Array | float
    vector: Callable[[jax.Array], Vector]

    @classmethod
    def of(cls, params: Vector, gradient: Vector, trace: Vector) -> Self:
        if isinstance(trace, Sparse):  # so it is no more than the gradient
            indices, values = trace.indices.ravel(), trace.values.ravel()
            x, listed = (xla.totals_by_index(indices, v) for v in (values, jnp.ones_like(values)))
            return cls(
                x, x, indices, 1 / listed, lambda v: Sparse(indices, v / listed, params.size)
            )
        x, unravel = ravel_pytree(vectors.add(vectors.zeros_like(params), gradient))
        return cls(x, ravel_pytree(trace)[0], None, 1.0, unravel)

    def total(self, entries: jax.Array) -> jax.Array:
        """The sum over the weights."""
        return (self.share * entries).sum()

    def read(self, memory: T) -> T:
        """These weights' entries of each flat array in `memory`."""
        if (indices := self.indices) is None:
            return memory
        return jax.tree.map(lambda array: xla.take(array, indices), memory)

    def write(self, memory: T, entries: T) -> T:
        """The reverse of `read`. It is in place if later uses of the entries read them again."""
        if (indices := self.indices) is None:
            return entries
        return jax.tree.map(lambda array, new: xla.set_at(array, indices, new), memory, entries)
