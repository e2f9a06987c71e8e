"""Reading and writing a few entries of a large array, in place.

Indices are checked where they are made, so these do not pay to check them again.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa._xla.masking import masked
from jaxrl_fa._xla.target import Target, target

_IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def get(array: jax.Array, index: Any) -> jax.Array:
    """`array[index]`."""
    return array.at[index].get(**_IN_RANGE)


def take(array: jax.Array, indices: jax.Array) -> jax.Array:
    """`array[..., indices]`."""
    if array.ndim == 2 and target.value == Target():  # under `vmap`, XLA is slow to gather columns
        rows = array.shape[1] * jnp.arange(len(array), dtype=jnp.int32)
        return take(array.reshape(-1), jnp.add.outer(rows, indices))
    return get(array, (..., indices))


def weighted_sum(array: jax.Array, indices: jax.Array, weights: jax.Array) -> jax.Array:
    """Σᵢ weights[i] · array[..., indices[i]]."""
    indices, weights = _at_least_two(indices, weights)
    return (take(array, indices) * weights).sum(-1)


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


def add_at(array: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    """`array` with `values` added at some flat indices. Repeated indices add up."""
    return _scatter(array, indices, values, lambda flat, i, new: flat.at[i].add(new, **_IN_RANGE))


def overwrite_at(array: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    """`array` with those of `values` that are not 0 put at some flat indices."""

    def write(flat: jax.Array, i: jax.Array, new: jax.Array) -> jax.Array:
        if target.value.cpu_loop:
            return flat.at[i].set(jnp.where(new != 0, new, take(flat, i)), **_IN_RANGE)
        # Reading the old entries here would make a GPU copy the array.
        i = jnp.where(new != 0, i, flat.size)
        return flat.at[i].set(new, mode="drop", wrap_negative_indices=False)

    return _scatter(array, indices, values, write)


def _scatter(
    array: jax.Array, indices: jax.Array, values: jax.Array, write: Callable[..., jax.Array]
) -> jax.Array:
    indices, values = _at_least_two(indices, values.astype(array.dtype))

    def run(allowed: Any, array: jax.Array) -> jax.Array:
        flat = array.reshape(-1)
        entries = indices, values if allowed is True else jnp.where(allowed, values, 0)
        if target.value.cpu_loop:  # one kernel can hold no scatter, so it goes entry by entry
            flat = jax.lax.scan(lambda flat, at: (write(flat, *at), None), flat, entries)[0]
        else:
            flat = write(flat, *entries)
        return flat.reshape(array.shape)

    return masked(run, array)


def _at_least_two(indices: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA merges a lone read or write into its neighbours, and then copies the whole table."""
    indices, values = indices.reshape(-1), values.reshape(-1)
    return (indices, values) if indices.size > 1 else (indices.repeat(2), jnp.pad(values, (0, 1)))
