"""Arithmetic on weight-shaped vectors, which are pytrees of arrays or `Sparse`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

Vector = Any

# Indices are checked where they are made, so the inner loop does not pay to check them again.
IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Sparse(struct.PyTreeNode):
    """A vector of length `size` that is 0 but for `values` at `indices`. Repeated indices add up."""

    indices: jax.Array
    values: jax.Array
    size: int = struct.field(pytree_node=False)

    def dense(self) -> jax.Array:
        """The vector with its zeros written out."""
        return add(jnp.zeros(self.size), self)


def dense(vector: Vector) -> Vector:
    """`vector` with its zeros written out, if it is sparse."""
    return vector.dense() if isinstance(vector, Sparse) else vector


def zeros_like(x: Vector) -> Vector:
    """Zeros in the shape of `x`."""
    return jax.tree.map(jnp.zeros_like, x)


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
    return array.at[..., indices].get(**IN_RANGE)


def dot(x: Vector, y: Vector) -> jax.Array:
    """xᵀy, where `y` may be sparse."""
    if isinstance(y, Sparse):
        return (take(x.reshape(-1), y.indices) * y.values).sum()
    products = jax.tree.map(lambda a, b: jnp.vdot(a, b, precision="highest"), x, y)
    return jax.tree.reduce(jnp.add, products)


def add(x: Vector, y: Vector, factor: ArrayLike | None = None) -> Vector:
    """x + factor · y. A sparse `y` touches only its own entries of `x`."""
    y = y if factor is None else scale(factor, y)
    if isinstance(y, Sparse):
        return _scatter(x, y, lambda flat, i, values: flat.at[i].add(values, **IN_RANGE))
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
        if len(indices) == 1:  # XLA would unroll the loop, mix it with the reads, and copy all of x
            indices, values = jnp.repeat(indices, 2), jnp.pad(values, (0, 1))
        return jax.lax.scan(lambda flat, at: (write(flat, *at), None), flat, (indices, values))[0]

    # On CPU, a scatter of several entries keeps the loop around it from becoming one kernel.
    operands = x.reshape(-1), y.indices.reshape(-1), y.values.reshape(-1).astype(x.dtype)
    return jax.lax.platform_dependent(*operands, cpu=entry_by_entry, default=write).reshape(x.shape)
