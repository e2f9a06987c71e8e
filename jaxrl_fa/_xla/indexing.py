"""Reading and writing a few entries of a large array, in place.

Indices are checked where they are made, so these do not pay to check them again.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa._xla.masking import masked
from jaxrl_fa._xla.target import Target, target

_IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

_FEW = 128
"""Up to this many indices, comparing all pairs is quicker than sorting."""


def get(array: jax.Array, index: Any) -> jax.Array:
    """`array[index]`."""
    return array.at[index].get(**_IN_RANGE)


def take(array: jax.Array, indices: jax.Array) -> jax.Array:
    """`array[..., indices]`."""
    if array.ndim == 2 and target.value == Target():  # under `vmap`, XLA is slow to gather columns
        rows = array.shape[1] * jnp.arange(len(array), dtype=jnp.int32)
        return take(array.reshape(-1), jnp.add.outer(rows, indices))
    if array.ndim == 1 and target.value.interleaved:
        return _by_rows(get)(array, indices)
    return _gather(array, indices) if target.value.cpu_loop else get(array, (..., indices))


def pick(array: jax.Array, index: jax.Array) -> jax.Array:
    """One entry along a short last axis, or 0 if there is none. Its gradient needs no scatter."""
    return jnp.where(jnp.arange(array.shape[-1]) == index[..., None], array, 0).sum(-1)


def weighted_sum(array: jax.Array, indices: jax.Array, weights: jax.Array) -> jax.Array:
    """Σᵢ weights[i] · array[..., indices[i]]."""
    indices, weights = _at_least_two(indices, weights)
    return (take(array, indices) * weights).sum(-1)


def weighted_sum_in_row(
    array: jax.Array, row: jax.Array, indices: jax.Array, weights: jax.Array
) -> jax.Array:
    """Σᵢ weights[i] · array[row, indices[i]]."""
    if not target.value.cpu_loop:
        return weighted_sum(array.reshape(-1), row * array.shape[1] + indices, weights)
    # Within a kernel, a CPU would divide each flat index to find its row again.
    indices, weights = _at_least_two(indices, weights)
    return (_gather(array, row, indices) * weights).sum()


def put(array: jax.Array, index: Any, values: jax.Array) -> jax.Array:
    """`array` with `array[index] = values`, for an integer or a tuple of integer arrays."""

    def write(allowed: Any, array: jax.Array) -> jax.Array:
        if allowed is not True:
            first, *rest = index if isinstance(index, tuple) else (index,)
            nowhere = jnp.where(allowed, first, len(array))
            return array.at[nowhere, *rest].set(values, mode="drop", wrap_negative_indices=False)
        if isinstance(index, tuple):
            return array.at[index].set(values, **_IN_RANGE)
        return jax.lax.dynamic_update_index_in_dim(
            array, values, index, 0, allow_negative_indices=False
        )

    return masked(write, array)


def add_at(array: jax.Array, indices: jax.Array, values: jax.Array, keep_shape: bool) -> jax.Array:
    """`array` with `values` added at some flat indices. Repeated indices add up.

    Args:
        keep_shape: a flat array is quicker to index, but is copied if it is also changed as a whole.
    """

    def write(array: jax.Array, at: Any, new: jax.Array) -> jax.Array:
        return array.at[at].add(new, **_IN_RANGE)

    return _scatter(array, indices, values, write, keep_shape)


def overwrite_at(array: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    """`array` with those of `values` that are not 0 put at some flat indices."""

    def write(array: jax.Array, at: Any, new: jax.Array) -> jax.Array:
        if target.value.cpu_loop:
            return array.at[at].set(jnp.where(new != 0, new, get(array, at)), **_IN_RANGE)
        # Reading the old entries here would make a GPU copy the array.
        at = jnp.where(new != 0, at, array.size)
        return array.at[at].set(new, mode="drop", wrap_negative_indices=False)

    return _scatter(array, indices, values, write, keep_shape=True)


def set_at(array: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    """A vector with `array[indices] = values`. Repeated indices must have equal values."""
    if indices.size == 1:  # see `_at_least_two`
        indices, values = indices.repeat(2), values.repeat(2)

    def write(array: jax.Array, at: Any, new: jax.Array) -> jax.Array:
        return array.at[at].set(new, **_IN_RANGE)

    def run(allowed: Any, array: jax.Array) -> jax.Array:
        new = values if allowed is True else jnp.where(allowed, values, take(array, indices))
        return _write_vector(write, array, indices, new)

    return masked(run, array)


def totals_by_index(indices: jax.Array, values: jax.Array) -> jax.Array:
    """For each entry of a sparse vector, the sum of the values of all that have its index."""
    if len(indices) <= _FEW:
        return jnp.where(indices[:, None] == indices, values[:, None], 0).sum(0)
    groups = jnp.searchsorted(jnp.sort(indices), indices)
    return jax.ops.segment_sum(values, groups, len(indices))[groups]


def _scatter(
    array: jax.Array,
    indices: jax.Array,
    values: jax.Array,
    write: Callable[..., jax.Array],
    keep_shape: bool,
) -> jax.Array:
    indices, values = _at_least_two(indices, values.astype(array.dtype))

    def run(allowed: Any, array: jax.Array) -> jax.Array:
        new = values if allowed is True else jnp.where(allowed, values, 0)
        if keep_shape and target.value.cpu_loop and array.ndim > 1:
            return _one_by_one(
                lambda a, i, x: write(a, _unravel(i, a.shape), x), array, indices, new
            )
        return _write_vector(write, array.reshape(-1), indices, new).reshape(array.shape)

    return masked(run, array)


def _write_vector(write: Callable[..., jax.Array], *arguments: jax.Array) -> jax.Array:
    each = functools.partial(_one_by_one, write) if target.value.cpu_loop else write
    return _by_rows(each)(*arguments)


def _one_by_one(
    write: Callable[..., jax.Array], array: jax.Array, *entries: jax.Array
) -> jax.Array:
    """One kernel can hold no scatter, so this goes entry by entry."""
    return jax.lax.scan(lambda array, entry: (write(array, *entry), None), array, entries)[0]


def _by_rows(access: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """`access(vector, indices, *values)`. For interleaved vectors it takes whole rows of their matrix.

    `vmap` would transpose the matrix to put its own axis first. Here each transpose meets its reverse.
    """
    if not target.value.interleaved:
        return access
    mapped = jax.custom_batching.custom_vmap(access)

    @mapped.def_vmap
    def rule(
        size: int, is_mapped: list[bool], array: jax.Array, indices: jax.Array, *values: Any
    ) -> Any:
        if is_mapped[1] or not is_mapped[0]:
            return jax.vmap(access, [0 if x else None for x in is_mapped])(
                array, indices, *values
            ), True
        rows = (
            jnp.moveaxis(x if has_axis else jnp.broadcast_to(x, (size, *x.shape)), 0, -1)
            for x, has_axis in zip(values, is_mapped[2:], strict=True)
        )
        return jnp.moveaxis(access(jnp.moveaxis(array, 0, -1), indices, *rows), -1, 0), True

    return mapped


def _gather(array: jax.Array, *indices: jax.Array) -> jax.Array:
    """`array[..., *indices]`. That makes the indices signed, and XLA then tests each against 0."""
    at = jnp.stack(jnp.broadcast_arrays(*indices), -1).astype(jnp.uint32)
    kept = array.ndim - len(indices)
    indexed = tuple(range(kept, array.ndim))
    axes = jax.lax.GatherDimensionNumbers(tuple(range(kept)), indexed, indexed)
    sizes = array.shape[:kept] + (1,) * len(indices)
    return jax.lax.gather(array, at, axes, sizes, mode="promise_in_bounds")


def _unravel(indices: jax.Array, shape: tuple[int, ...]) -> tuple[jax.Array, ...]:
    if len(shape) == 1:
        return (indices,)
    rest, last = jnp.divmod(indices.astype(jnp.uint32), shape[-1])
    return *_unravel(rest.astype(jnp.int32), shape[:-1]), last.astype(jnp.int32)


def _at_least_two(indices: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA merges a lone read or write into its neighbours, and then copies the whole table."""
    indices, values = indices.reshape(-1), values.reshape(-1)
    return (indices, values) if indices.size > 1 else (indices.repeat(2), jnp.pad(values, (0, 1)))
