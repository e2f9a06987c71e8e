"""Arithmetic on weight-shaped vectors, which are pytrees of arrays or `Sparse`."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks

__all__ = [
    "Sparse",
    "Vector",
    "accumulate",
    "add",
    "dense",
    "dot",
    "keep_if",
    "overwrite",
    "scale",
    "zeros_like",
]

Vector = Any
"""The weights or anything of their shape: a pytree of arrays, or a `Sparse`."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sparse:
    """A vector of length `size` that is 0 but for `values` at `indices`. Repeated indices add up.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = fa.vectors.Sparse(indices=jnp.array([2]), values=jnp.array([5.0]), size=3)
        >>> (2 * x).dense().tolist()
        [0.0, 0.0, 10.0]
    """

    indices: jax.Array
    values: jax.Array
    size: int = dataclasses.field(metadata={"static": True})

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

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


_rule_trace: contextvars.ContextVar[Any] = contextvars.ContextVar("rule_trace", default=None)


@contextlib.contextmanager
def keeping_gradients_sparse() -> Iterator[None]:
    """For code that returns no gradient, such as an update rule. See `SparseGradient`."""
    token = _rule_trace.set(get_opaque_trace_state())
    try:
        yield
    finally:
        _rule_trace.reset(token)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class SparseGradient(Sparse):
    """A sparse vector in the `shape` of the weights. Its indices are no leaf, so arithmetic spares them.

    In an update rule, `jax.tree.map` sees its values alone. One that is made anywhere else may be
    returned from `jit` or `vmap`, which pass on only leaves, so JAX sees it as the dense array.
    """

    shape: tuple[int, ...]
    stays_sparse: bool

    @classmethod
    def of(cls, x: Sparse, shape: tuple[int, ...]) -> Self:
        rule = _rule_trace.get()
        in_rule = rule is not None and rule == get_opaque_trace_state()
        return cls(x.indices, x.values, x.size, shape, in_rule)

    def dense(self) -> jax.Array:
        return super().dense().reshape(self.shape)

    def tree_flatten(self) -> tuple[list[jax.Array], Any]:
        if self.stays_sparse:
            return [self.values], (self.indices, self.size, self.shape)
        return [self.dense()], None

    @classmethod
    def tree_unflatten(cls, rest: Any, leaves: list[jax.Array]) -> Vector:
        return leaves[0] if rest is None else cls(rest[0], leaves[0], rest[1], rest[2], True)


def dense(vector: Vector) -> Vector:
    """`vector` with its zeros written out, if it is sparse.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = fa.vectors.Sparse(indices=jnp.array([2]), values=jnp.array([5.0]), size=3)
        >>> fa.vectors.dense(x).tolist()
        [0.0, 0.0, 5.0]
    """
    return vector.dense() if isinstance(vector, Sparse) else vector


def zeros_like(x: Vector) -> Vector:
    """Zeros in the shape of `x`.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> fa.vectors.zeros_like({"w": jnp.ones(2)})["w"].tolist()
        [0.0, 0.0]
    """
    return jax.tree.map(jnp.zeros_like, x)


def scale(factor: ArrayLike, x: Vector) -> Vector:
    """factor · x.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> fa.vectors.scale(3, {"w": jnp.ones(2)})["w"].tolist()
        [3.0, 3.0]
    """
    if isinstance(x, Sparse):
        return x.replace(values=factor * x.values)
    return jax.tree.map(lambda leaf: factor * leaf, x)


def keep_if(condition: ArrayLike, x: Vector) -> Vector:
    """`x` if the condition holds, and otherwise 0 even where `x` is NaN.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> fa.vectors.keep_if(False, jnp.array([1, jnp.nan])).tolist()
        [0.0, 0.0]
    """
    if isinstance(x, Sparse):
        return x.replace(values=keep_if(condition, x.values))
    return xla.in_place(lambda x: jax.tree.map(lambda leaf: jnp.where(condition, leaf, 0), x), x)


def dot_rows(w: jax.Array, x: Sparse) -> jax.Array:
    """wᵀx, for a vector `w` or for each row of a matrix."""
    return xla.weighted_sum(w, x.indices, x.values)


def dot(x: Vector, y: Vector) -> jax.Array:
    """xᵀy, where `y` may be sparse.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = fa.vectors.Sparse(indices=jnp.array([2]), values=jnp.array([5.0]), size=3)
        >>> float(fa.vectors.dot(jnp.array([1.0, 2, 3]), x))
        15.0
    """
    if isinstance(y, Sparse):
        return dot_rows(x.reshape(-1), y)
    products = jax.tree.map(lambda a, b: jnp.vdot(a, b, precision="highest"), x, y)
    return jax.tree.reduce(jnp.add, products)


def add(x: Vector, y: Vector, factor: ArrayLike | None = None) -> Vector:
    """x + factor · y. A sparse `y` touches only its own entries of `x`.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = fa.vectors.Sparse(indices=jnp.array([2]), values=jnp.array([5.0]), size=3)
        >>> fa.vectors.add(jnp.ones(3), x, factor=2).tolist()
        [1.0, 1.0, 11.0]
    """
    return _add(x, y, factor, keep_shape=False)


def accumulate(x: Vector, y: Vector, factor: ArrayLike | None = None) -> Vector:
    """`add`, in the form that is faster if all of `x` changes at each step, as a trace does.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = fa.vectors.Sparse(indices=jnp.array([2]), values=jnp.array([5.0]), size=3)
        >>> fa.vectors.accumulate(jnp.ones(3), x).tolist()
        [1.0, 1.0, 6.0]
    """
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
    """`y` where it is not 0, and `x` elsewhere.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = fa.vectors.Sparse(indices=jnp.array([2]), values=jnp.array([5.0]), size=3)
        >>> fa.vectors.overwrite(jnp.ones(3), x).tolist()
        [1.0, 1.0, 5.0]
    """
    if not isinstance(y, Sparse):
        return jax.tree.map(lambda old, new: jnp.where(new != 0, new, old), x, y)
    _check_fits(x, y)
    return xla.overwrite_at(x, y.indices, y.values)


def _check_fits(x: Vector, y: Sparse) -> None:
    if isinstance(x, Sparse) or x.size != y.size:
        raise checks.InputError(
            f"a sparse vector goes only into a dense one of its size, {y.size:,}"
        )
