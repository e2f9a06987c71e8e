"""Matrix products whose gradients are fast on CPU, and plain products elsewhere."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxrl_fa._xla.ordering import LARGE, finished
from jaxrl_fa._xla.target import target


def matmul(x: jax.Array, w: jax.Array) -> jax.Array:
    """x @ w, for a batch of inputs."""
    x = x.astype(jnp.result_type(x, w))  # the derivatives below cannot take integers
    if len(x) == 1:  # products with a vector are faster
        return (x[0] @ w)[None]
    # The gradient shares this x.
    return jax.lax.platform_dependent(
        x, w, cpu=lambda x, w: cpu_matmul(finished(x), w), default=jnp.matmul
    )


def matmul_by_rows(x: jax.Array, w: jax.Array) -> jax.Array:
    """x @ w.T. As the left operand, large weights are read where they lie, and not repacked."""
    if len(x) == 1:
        return (w @ x[0])[None]
    transposed = _transposer(x, w)
    return jax.lax.platform_dependent(
        x,
        w,
        cpu=lambda x, w: transposed(cpu_matmul(w, transposed(x))),
        default=lambda x, w: x @ w.T,
    )


@jax.custom_jvp
def cpu_matmul(x: jax.Array, w: jax.Array) -> jax.Array:
    """x @ w, for a batch of inputs and a matrix of weights.

    XLA's fast products on CPU repack their right operand, and take no transposed left one.
    The derivatives below are the usual ones, written so that their reverse passes move only the
    smaller matrices.
    """
    return x @ w


def _along_x(change: jax.Array, _: jax.Array, x: jax.Array, w: jax.Array) -> jax.Array:
    if x.size >= w.size:
        return change @ w
    transposed = _transposer(x, w)
    return transposed(jnp.einsum("kf,kn->fn", w, transposed(change)))


def _along_w(change: jax.Array, y: jax.Array, x: jax.Array, w: jax.Array) -> jax.Array:
    transposed = _transposer(x, w, y)
    if x.size > y.size + w.size:
        return transposed(jnp.einsum("fk,nk->fn", transposed(change), x))
    return jnp.einsum("kn,kf->nf", transposed(x), change)


cpu_matmul.defjvps(_along_x, _along_w)


def _transposer(*matrices: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """How to transpose for a product of these. XLA must not fold that into a large product."""
    is_large = any(x.size >= LARGE for x in matrices)
    return _transposed if is_large and not target.value.accelerator_runs else jnp.transpose


def _transposed(x: jax.Array) -> jax.Array:
    """xᵀ, written out in memory."""
    if x.shape[1] % 512:
        return _settled(_settled(x).T)
    # The entries of a column would all compete for one set of the cache, so strips move first.
    strips = _settled(_settled(x).reshape(len(x), -1, 16).swapaxes(0, 1))
    return _settled(strips.swapaxes(1, 2)).reshape(-1, len(x))


def _settled(x: jax.Array) -> jax.Array:
    """x, computed once and stored row by row. A flat array leaves XLA no other layout to pick."""
    return jax.lax.optimization_barrier(x.reshape(-1)).reshape(x.shape)
