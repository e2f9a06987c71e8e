"""Solving Aw = b so that the values are right, or else saying that it cannot be done."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._numerics.sums import Sum
from jaxrl_fa.vectors import Sparse, Vector

MAX_WEIGHTS = 8192

UNSOLVABLE = (
    "the least-squares system has no solution that this precision can find: the features are "
    "nearly dependent, or gamma is 1 and the data never terminates; raise regularization, use "
    "better-conditioned features, or enable x64"
)

_BLOCK = 512


def check_size(weights: int) -> None:
    """Refuse systems whose matrix would not fit or whose solve would not end."""
    if weights > MAX_WEIGHTS:
        raise checks.InputError(
            f"least squares takes at most {MAX_WEIGHTS:,} weights, not {weights:,}"
        )


@jax.jit
def solve(a: jax.Array, b: jax.Array, activity: jax.Array, regularization: Any = 0.0) -> jax.Array:
    """The w with (A + εI)w = b, where A may be singular; NaN if rounding could change its values.

    Args:
        activity: the sum of squares of each feature. A feature that was never active gets 0.
    """
    return _solve_scaled(a + regularization * jnp.eye(len(b)), b, _scale(activity, regularization))


@jax.jit
def solve_finely(a: Sum, b: Sum, activity: jax.Array, regularization: Any) -> jax.Array:
    """`solve` for sums made by `add_product`. Where that gives up, their further digits are used."""
    scale = _scale(activity, regularization)

    def try_again(_: jax.Array) -> jax.Array:
        # Along its own singular directions, scaled, A is well conditioned and can be rounded.
        matrix = a.add_product(jnp.eye(len(scale)), jnp.asarray(regularization, float))
        u, sigma, vt = jnp.linalg.svd(scale[:, None] * matrix.total * scale)
        eps = jnp.finfo(sigma.dtype).eps
        stretch = jax.lax.rsqrt(jnp.maximum(sigma, 16 * eps * jnp.maximum(sigma[0], 1)))[:, None]
        left, right = stretch * u.T * scale, stretch * vt * scale
        turned = _product(right, jax.tree.map(jnp.transpose, _product(left, matrix)))
        w = _solve_scaled(turned.total.T, _product(left, b).total, jnp.ones_like(scale))
        w = jnp.dot(w, right, precision="highest")
        # Weights far above b cancel each other, and then the features' own rounding decides.
        size = jnp.linalg.norm(jnp.where(scale > 0, w / scale, 0))
        return jnp.where(size * eps <= 0.01 * jnp.linalg.norm(scale * b.total), w, jnp.nan)

    w = solve(a.total, b.total, activity, regularization)
    return xla.when(jnp.isnan(w).any(), try_again, w)


def _scale(activity: jax.Array, regularization: Any) -> jax.Array:
    return jnp.where(activity > 0, jax.lax.rsqrt(activity + regularization), 0)


def _solve_scaled(a: jax.Array, b: jax.Array, scale: jax.Array) -> jax.Array:
    u, sigma, vt = jnp.linalg.svd(scale[:, None] * a * scale)
    noise = jnp.finfo(a.dtype).eps * jnp.maximum(sigma[0], 1)
    trusted = sigma > 16 * noise
    reach = jnp.dot(scale * b, u, precision="highest")
    # A direction adds about reach² / σ to the mean squared value. Where A is exactly singular
    # that is nothing; if the directions lost in rounding would add over (1%)², give up.
    share = reach**2 / jnp.maximum(sigma, noise)
    solvable = jnp.sum(share, where=~trusted) <= 1e-4 * jnp.sum(share, where=trusted)
    w = scale * jnp.dot(jnp.where(trusted, reach / sigma, 0), vt, precision="highest")
    return jnp.where(solvable, w, jnp.nan)


def _product(matrix: jax.Array, other: Sum) -> Sum:
    """matrix · other, for a square matrix or a vector, with the digits of `Sum.add_product`."""

    def add(product: Sum, terms: tuple[jax.Array, jax.Array]) -> tuple[Sum, None]:
        column, row = terms
        return product.add_product(column[:, None] if row.ndim else column, row), None

    correction = -jnp.dot(matrix, other.excess, precision="highest")
    # Not a start of zeros, which two such loops would share, and a GPU would copy.
    return jax.lax.scan(add, Sum(correction, 0 * correction), (matrix.T, other.total))[0]


def raise_if_unsolved(weights: Vector) -> Vector:
    """`weights`, unless they are concrete and show that `solve` gave up."""
    for leaf in jax.tree.leaves(weights):
        if not isinstance(leaf, jax.core.Tracer) and np.isnan(leaf).any():
            raise checks.InputError(UNSOLVABLE)
    return weights


def solve_batch(rows: Any, batch: Any, size: int, regularization: Any) -> jax.Array:
    """The w with Σ x (x − y)ᵀ w = Σ x e, where `rows(item)` gives x, y and e for each item.

    Items are taken a block at a time, so memory does not grow with the batch. y may be None.
    """
    check_size(size)
    count = len(jax.tree.leaves(batch)[0])
    block = min(_BLOCK, count)

    def add_block(sums: tuple[Sum, ...], first: jax.Array) -> tuple[tuple[Sum, ...], None]:
        index = first + jnp.arange(block)
        x, y, error = jax.vmap(rows)(
            jax.tree.map(lambda leaf: leaf[jnp.minimum(index, count - 1)], batch)
        )
        x = jax.vmap(vectors.keep_if)(index < count, x)
        gram = _outer_sum(x, x)
        terms = (
            gram if y is None else gram - _outer_sum(x, y),
            _outer_sum(x, error)[:, 0],
            jnp.diag(gram),
        )
        return tuple(total.add(term) for total, term in zip(sums, terms, strict=True)), None

    zeros: tuple[Sum, ...] = Sum.zeros((size, size)), Sum.zeros((size,)), Sum.zeros((size,))
    (a, b, activity), _ = jax.lax.scan(add_block, zeros, jnp.arange(0, count, block))
    return solve(a.total, b.total, activity.total, regularization)


def _outer_sum(x: Vector, y: Vector) -> jax.Array:
    """Σ x yᵀ over a leading axis."""
    if not isinstance(x, Sparse):
        return jnp.matmul(x.reshape(len(x), -1).T, y.reshape(len(y), -1), precision="highest")
    if not isinstance(y, Sparse):
        y = Sparse(jnp.zeros((len(y), 1), jnp.int32), y[:, None], 1)
    products = x.values[:, :, None] * y.values[:, None]
    return jnp.zeros((x.size, y.size)).at[x.indices[:, :, None], y.indices[:, None]].add(products)


def column_space(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In float64: an orthonormal basis U of the columns of `x`, and the matrix W with xW = U."""
    norms = np.linalg.norm(x, axis=0)
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    u, sigma, vt = np.linalg.svd(x * scale, full_matrices=False)
    kept = sigma > 1e-13 * sigma[0]
    if (sigma[kept] < 1e-10 * sigma[0]).any():
        raise checks.InputError(
            "the features are too nearly dependent to solve for, even in float64: their condition "
            f"number is above {sigma[0] / sigma[kept][-1]:.0e}"
        )
    return u[:, kept], scale[:, None] * vt[kept].T / sigma[kept]
