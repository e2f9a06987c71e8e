"""Arithmetic on weight-shaped vectors, which are pytrees of arrays or `Sparse`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa import checks

Vector = Any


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


def _map_values(function: Callable[[jax.Array], Any], x: Vector) -> Vector:
    if isinstance(x, Sparse):
        return x.replace(values=function(x.values))
    return jax.tree.map(function, x)


def scale(factor: ArrayLike, x: Vector) -> Vector:
    """factor · x."""
    return _map_values(lambda values: factor * values, x)


def keep_if(condition: ArrayLike, x: Vector) -> Vector:
    """`x` if the condition holds, and otherwise 0 even where `x` is NaN."""
    return xla.in_place(lambda x: _map_values(lambda values: jnp.where(condition, values, 0), x), x)


def dot_rows(w: jax.Array, x: Sparse) -> jax.Array:
    """wᵀx, for a vector `w` or for each row of a matrix."""
    return xla.weighted_sum(w, x.indices, x.values)


def dot(x: Vector, y: Vector) -> jax.Array:
    """xᵀy, where `y` may be sparse."""
    if isinstance(y, Sparse):
        return dot_rows(x.reshape(-1), y)
    products = jax.tree.map(lambda a, b: jnp.vdot(a, b, precision="highest"), x, y)
    return jax.tree.reduce(jnp.add, products)


def add(x: Vector, y: Vector, factor: ArrayLike | None = None) -> Vector:
    """x + factor · y. A sparse `y` touches only its own entries of `x`."""
    return _add(x, y, factor, keep_shape=False)


def accumulate(x: Vector, y: Vector, factor: ArrayLike | None = None) -> Vector:
    """`add`, in the form that is faster if all of `x` changes at each step, as a trace does."""
    return _add(x, y, factor, keep_shape=True)


def _add(x: Vector, y: Vector, factor: ArrayLike | None, keep_shape: bool) -> Vector:
    y = y if factor is None else scale(factor, y)
    if isinstance(y, Sparse):
        _check_fits(x, y)
        return xla.add_at(x, y.indices, y.values, keep_shape)
    for a, b in zip(jax.tree.leaves(x), jax.tree.leaves(y), strict=False):
        if jnp.shape(a) != jnp.shape(b):
            raise checks.InputError(
                f"cannot add vectors of shapes {jnp.shape(a)} and {jnp.shape(b)}"
            )
    return xla.in_place(lambda x: jax.tree.map(jnp.add, x, y), x)


def overwrite(x: Vector, y: Vector) -> Vector:
    """`y` where it is not 0, and `x` elsewhere."""
    if not isinstance(y, Sparse):
        return jax.tree.map(lambda old, new: jnp.where(new != 0, new, old), x, y)
    _check_fits(x, y)
    return xla.overwrite_at(x, y.indices, y.values)


def _check_fits(x: Vector, y: Sparse) -> None:
    if isinstance(x, Sparse) or x.size != y.size:
        raise checks.InputError(
            f"a sparse vector goes only into a dense one of its size, {y.size:,}"
        )
