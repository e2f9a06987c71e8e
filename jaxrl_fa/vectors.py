"""Arithmetic on weight-shaped vectors, which are pytrees of arrays or `Sparse`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import checks

Vector = Any

# Indices are checked where they are made, so the inner loop does not pay to check them again.
IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

LARGE = 1024
"""Below this many numbers, a copy costs less than the `barrier` that would prevent it."""

for_kernel = jax.make_user_context(False)
"""On while the runner traces a loop that may become one CPU kernel, which can hold no scatter."""


class Sparse(struct.PyTreeNode):
    """A vector of length `size` that is 0 but for `values` at `indices`. Repeated indices add up."""

    indices: jax.Array
    values: jax.Array
    size: int = struct.field(pytree_node=False)

    def dense(self) -> jax.Array:
        """The vector with its zeros written out."""
        return add(jnp.zeros(self.size), self)

    def __rmul__(self, factor: ArrayLike) -> "Sparse":
        if jnp.ndim(factor):
            raise checks.InputError(
                "a sparse vector can be scaled only by a number; see vectors.dense"
            )
        return scale(factor, self)

    def __radd__(self, other: jax.Array) -> jax.Array:
        return add(other, self)

    __mul__, __add__ = __rmul__, __radd__

    def padded(self) -> "Sparse":
        """The same vector in at least two entries.

        XLA merges a lone read or write into its neighbours, and then copies the whole table.
        """
        if self.indices.size > 1:
            return self
        indices, values = self.indices.reshape(1), self.values.reshape(1)
        return Sparse(indices.repeat(2), jnp.pad(values, (0, 1)), self.size)


class SparseGradient(Sparse):
    """A sparse vector in the `shape` of the weights, which `jax.tree.map` treats as its values alone.

    That keeps a user's arithmetic off the indices, but it cannot be returned from `jit` or `vmap`.
    """

    indices: jax.Array = struct.field(pytree_node=False)
    shape: tuple[int, ...] = struct.field(pytree_node=False)

    def dense(self) -> jax.Array:
        return super().dense().reshape(self.shape)


def dense(vector: Vector) -> Vector:
    """`vector` with its zeros written out, if it is sparse."""
    return vector.dense() if isinstance(vector, Sparse) else vector


def zeros_like(x: Vector) -> Vector:
    """Zeros in the shape of `x`."""
    return jax.tree.map(jnp.zeros_like, x)


def barrier(x: Vector) -> Vector:
    """`x`, which XLA is to finish and store before it starts on anything that uses it."""
    is_large = sum(leaf.size for leaf in jax.tree.leaves(x)) >= LARGE
    return jax.lax.optimization_barrier(x) if is_large else x


def _map_values(function: Callable[[jax.Array], Any], x: Vector) -> Vector:
    if isinstance(x, Sparse):
        return x.replace(values=function(x.values))
    return jax.tree.map(function, x)


def scale(factor: ArrayLike, x: Vector) -> Vector:
    """factor · x."""
    return _map_values(lambda values: factor * values, x)


def keep_if(condition: ArrayLike, x: Vector) -> Vector:
    """`x` if the condition holds, and otherwise 0 even where `x` is NaN."""
    return _map_values(lambda values: jnp.where(condition, values, 0), x)


def take(array: jax.Array, indices: jax.Array) -> jax.Array:
    """`array[..., indices]`, for indices that are known to be in range."""
    if array.ndim == 2 and not for_kernel.value:  # under `vmap`, XLA is slow to gather columns
        rows = array.shape[1] * jnp.arange(len(array), dtype=jnp.int32)
        return take(array.reshape(-1), jnp.add.outer(rows, indices))
    return array.at[..., indices].get(**IN_RANGE)


def dot_rows(w: jax.Array, x: Sparse) -> jax.Array:
    """wᵀx, for a vector `w` or for each row of a matrix."""
    x = x.padded()
    return (take(w, x.indices.reshape(-1)) * x.values.reshape(-1)).sum(-1)


def dot(x: Vector, y: Vector) -> jax.Array:
    """xᵀy, where `y` may be sparse."""
    if isinstance(y, Sparse):
        return dot_rows(x.reshape(-1), y)
    products = jax.tree.map(lambda a, b: jnp.vdot(a, b, precision="highest"), x, y)
    return jax.tree.reduce(jnp.add, products)


def add(x: Vector, y: Vector, factor: ArrayLike | None = None) -> Vector:
    """x + factor · y. A sparse `y` touches only its own entries of `x`."""
    y = y if factor is None else scale(factor, y)
    if isinstance(y, Sparse):
        return _scatter(x, y, lambda flat, i, values: flat.at[i].add(values, **IN_RANGE))
    for a, b in zip(jax.tree.leaves(x), jax.tree.leaves(y), strict=False):
        if jnp.shape(a) != jnp.shape(b):
            raise checks.InputError(
                f"cannot add vectors of shapes {jnp.shape(a)} and {jnp.shape(b)}"
            )
    return jax.tree.map(jnp.add, x, y)


def overwrite(x: Vector, y: Vector) -> Vector:
    """`y` where it is not 0, and `x` elsewhere."""
    if not isinstance(y, Sparse):
        return jax.tree.map(lambda old, new: jnp.where(new != 0, new, old), x, y)

    def write(flat: jax.Array, i: jax.Array, values: jax.Array) -> jax.Array:
        return flat.at[i].set(overwrite(take(flat, i), values), **IN_RANGE)

    return _scatter(x, y, write)


def _scatter(x: jax.Array, y: Sparse, write: Callable[..., jax.Array]) -> jax.Array:
    def entry_by_entry(flat: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
        return jax.lax.scan(lambda flat, at: (write(flat, *at), None), flat, (indices, values))[0]

    if isinstance(x, Sparse) or x.size != y.size:
        raise checks.InputError(
            f"a sparse vector goes only into a dense one of its size, {y.size:,}"
        )
    y = y.padded()
    indices, values = y.indices.reshape(-1), y.values.reshape(-1).astype(x.dtype)
    on_cpu = entry_by_entry if for_kernel.value else write
    flat = jax.lax.platform_dependent(x.reshape(-1), indices, values, cpu=on_cpu, default=write)
    return flat.reshape(x.shape)
