"""Long running sums that stay accurate in float32."""

from typing import Self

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
