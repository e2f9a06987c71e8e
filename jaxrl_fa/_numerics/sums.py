"""Running sums and moments that stay accurate in float32."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike


class Sum(struct.PyTreeNode):
    """Kahan's compensated sum. Plain float32 is 1% off after adding 0.1 a million times."""

    total: jax.Array
    excess: jax.Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> Self:
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def add(self, term: ArrayLike) -> Self:
        term = term - self.excess
        total = self.total + term
        return self.replace(total=total, excess=(total - self.total) - term)

    def add_product(self, x: jax.Array, y: jax.Array) -> Self:
        """`add(x * y)`, with `total − excess` right to 11 digits where float32 has 7."""
        x_high, y_high = _leading_half(x), _leading_half(y)
        main, rest = x_high * y_high, x_high * (y - y_high) + (x - x_high) * y
        total, lost = _two_sum(self.total, main)
        total, lost = _two_sum(total, lost + rest - self.excess)
        return self.replace(total=total, excess=-lost)


def _leading_half(x: jax.Array) -> jax.Array:
    """`x` with half of its digits, so that a product of two such numbers is exact."""
    kind = jnp.finfo(x.dtype)
    return jax.lax.reduce_precision(x, kind.nexp, (kind.nmant - 1) // 2)


def _two_sum(x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """x + y, and exactly what rounding took from it (Knuth)."""
    total = x + y
    y_part = total - x
    return total, (x - (total - y_part)) + (y - y_part)


class Moments(struct.PyTreeNode):
    """The running mean and variance of a pytree, entry by entry (Welford's method).

    Where the example given to `like` has None, none are kept, and samples pass unchanged.
    """

    count: jax.Array
    mean: Any
    variance: Any

    @classmethod
    def like(cls, example: Any) -> Self:
        mean, variance = (
            jax.tree.map(lambda x: jnp.zeros(jnp.shape(x)), example) for _ in range(2)
        )
        return cls(jnp.zeros(()), mean, variance)

    def add(self, sample: Any) -> Self:
        # Past about a million samples, float32 steps of 1/count would round away: keep forgetting.
        count = jnp.minimum(self.count + 1, 2.0**20)
        mean = _where_kept(lambda m, x: m + (x - m) / count, self.mean, sample)
        variance = _where_kept(
            lambda s, old, new, x: s + ((x - old) * (x - new) - s) / count,
            self.variance,
            self.mean,
            mean,
            sample,
        )
        return self.replace(count=count, mean=mean, variance=variance)

    @property
    def spread(self) -> Any:
        """The standard deviation, kept above 0; it is 1 until there are two samples."""
        return jax.tree.map(
            lambda s: jnp.where(self.count < 2, 1, jnp.sqrt(s + 1e-8)), self.variance
        )

    def standardize(self, sample: Any) -> Any:
        """How many standard deviations each entry is from its mean, at most √count.

        That is as far as a sample can be once it is counted. One that is not yet counted would be
        infinitely far, in an entry that has never varied.
        """
        most = jnp.sqrt(self.count)
        return jax.tree.map(
            lambda x, m, s: x if m is None else jnp.clip((x - m) / s, -most, most),
            sample,
            self.mean,
            self.spread,
        )


def _where_kept(function: Callable[..., jax.Array], moment: Any, *others: Any) -> Any:
    return jax.tree.map(
        lambda m, *rest: None if m is None else function(m, *rest),
        moment,
        *others,
        is_leaf=lambda m: m is None,
    )
