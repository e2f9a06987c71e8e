"""Turning tiny reductions and writes into arithmetic entry by entry.

On a GPU each reduction and each scatter ends a kernel, however small it is: the best of three
actions, the sum over a state's dimensions, one pixel of a game's screen. Written out, they join the
kernels around them. This works on the traced program, so it reaches users' environments too.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from jaxrl_fa._xla.interpreting import bind, inlined

_MOST_TERMS = 6
# A game's screen is this small, and a buffer, which a write must not pass over, is longer.
_MOST_ENTRIES, _LONGEST_SIDE = 1024, 32

_REDUCTIONS: dict[str, Callable[[jax.Array, jax.Array], jax.Array]] = {
    "reduce_sum": jax.lax.add,
    "reduce_max": jax.lax.max,
    "reduce_min": jax.lax.min,
    "reduce_or": jax.lax.bitwise_or,
    "reduce_and": jax.lax.bitwise_and,
}


def in_fewer_kernels(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` itself, but for the order of additions. Its loops and branches are left alone."""
    return inlined(function, _apply)


def _apply(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
    primitive, params = equation.primitive, equation.params
    result: Any = None
    if primitive.name in _REDUCTIONS:
        result = _reduce(_REDUCTIONS[primitive.name], jnp.asarray(inputs[0]), params["axes"])
    elif primitive.name == "scatter":
        array, indices, updates = map(jnp.asarray, inputs)
        result = _write(array, indices, updates, params["dimension_numbers"], params["mode"])
    return bind(primitive, inputs, params) if result is None else [result]


def _reduce(combine: Callable[..., jax.Array], x: Any, axes: tuple[int, ...]) -> jax.Array | None:
    sizes = [x.shape[axis] for axis in axes]
    if not axes or not 0 < math.prod(sizes) <= _MOST_TERMS or x.dtype.itemsize == 2:
        return None
    terms = []
    for place in itertools.product(*map(range, sizes)):
        term = x
        for axis, index in zip(axes, place, strict=True):
            term = jax.lax.index_in_dim(term, index, axis)
        terms.append(jax.lax.squeeze(term, axes))
    return functools.reduce(combine, terms)


def _write(array: Any, indices: Any, updates: Any, dims: Any, mode: Any) -> jax.Array | None:
    """A scatter that sets one entry, row or plane of each of a batch of small arrays."""
    batch, indexed = dims.operand_batching_dims, dims.scatter_dims_to_operand_dims
    if dims.scatter_indices_batching_dims != tuple(range(indices.ndim - 1)):
        return None
    # For each axis of the updates, the axis of the array that it goes to.
    windows = iter(d for d in range(array.ndim) if d not in (*batch, *dims.inserted_window_dims))
    batches = iter(batch)
    axes = [next(windows if d in dims.update_window_dims else batches) for d in range(updates.ndim)]
    written = dict(zip(axes, updates.shape, strict=True))
    is_simple = axes == sorted(axes) and all(
        written.get(d, 1) == (1 if d in indexed else size) for d, size in enumerate(array.shape)
    )
    sides = [size for axis, size in enumerate(array.shape) if axis not in batch]
    is_short = all(array.shape[axis] <= _LONGEST_SIDE for axis in indexed)
    if not (is_simple and is_short and math.prod(sides) <= _MOST_ENTRIES):
        return None

    hit = jnp.ones(array.shape, bool)
    for column, axis in enumerate(indexed):
        index = indices[..., column].astype(jnp.int32)
        if mode == jax.lax.GatherScatterMode.CLIP:
            index = jnp.clip(index, 0, array.shape[axis] - 1)
        places = jax.lax.broadcasted_iota(jnp.int32, array.shape, axis)
        hit &= places == jax.lax.broadcast_in_dim(index, array.shape, batch)
    return jax.lax.select(hit, jax.lax.broadcast_in_dim(updates, array.shape, axes), array)
