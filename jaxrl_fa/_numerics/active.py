"""The weights at which a vector is not 0, so that a rule is written once for dense and sparse steps."""

import dataclasses
from collections.abc import Callable
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxrl_fa import _xla as xla
from jaxrl_fa.vectors import Sparse, Vector

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Active:
    """All the weights, or only those of a sparse vector, as flat arrays.

    Attributes:
        x: the vector's entries there.
        indices: their places, or None for all. A place may be listed more than once.
        share: 1 over the number of times that each is listed.
        vector: turns an array like `x` into a vector that can be added to the weights.
    """

    x: jax.Array
    indices: jax.Array | None
    share: jax.Array | float
    vector: Callable[[jax.Array], Vector]

    @classmethod
    def of(cls, vector: Vector) -> Self:
        if not isinstance(vector, Sparse):
            x, unravel = ravel_pytree(vector)
            return cls(x, None, 1.0, unravel)
        indices, values = vector.indices.ravel(), vector.values.ravel()
        x, listed = (xla.totals_by_index(indices, v) for v in (values, jnp.ones_like(values)))
        return cls(x, indices, 1 / listed, lambda v: Sparse(indices, v / listed, vector.size))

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
