"""A matrix product whose gradient is fast on CPU."""

import jax
import jax.numpy as jnp

from jaxrl_fa import vectors


@jax.custom_jvp
def matmul(x: jax.Array, w: jax.Array) -> jax.Array:
    """x @ w, for a batch of inputs and a matrix of weights.

    XLA's fast products on CPU repack their right operand, and take no transposed left one.
    The derivatives below are the usual ones, written so that their reverse passes move only the
    smaller matrices.
    """
    return x @ w


def _along_x(change: jax.Array, _: jax.Array, x: jax.Array, w: jax.Array) -> jax.Array:
    if x.size >= w.size:
        return change @ w
    return transposed(jnp.einsum("kf,kn->fn", w, transposed(change)))


def _along_w(change: jax.Array, y: jax.Array, x: jax.Array, w: jax.Array) -> jax.Array:
    if x.size > y.size + w.size:
        return transposed(jnp.einsum("fk,nk->fn", transposed(change), x))
    return jnp.einsum("kn,kf->nf", transposed(x), change)


matmul.defjvps(_along_x, _along_w)


def transposed(x: jax.Array) -> jax.Array:
    """xᵀ, written out in memory."""
    if x.shape[1] % 512:
        return _settled(_settled(x).T)
    # The entries of a column would all compete for one set of the cache, so strips move first.
    strips = _settled(_settled(x).reshape(len(x), -1, 16).swapaxes(0, 1))
    return _settled(strips.swapaxes(1, 2)).reshape(-1, len(x))


def _settled(x: jax.Array) -> jax.Array:
    """x, computed once and stored row by row. A flat array leaves XLA no other layout to pick."""
    return vectors.barrier(x.reshape(-1)).reshape(x.shape)
