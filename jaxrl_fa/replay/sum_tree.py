"""A tree of sums, for drawing an index in proportion to its number in logarithmic time."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_fa import _xla as xla
from jaxrl_fa._numerics import randomness

_BRANCHES = 16


class SumTree(struct.PyTreeNode):
    """Numbers that are not negative, and sums of them.

    A sum is always computed afresh from its children, so rounding never builds up.

    Attributes:
        levels: from the numbers themselves up to one row. Entry i of a level is the sum of row i of
            the level below.
    """

    levels: tuple[jax.Array, ...]

    @classmethod
    def zeros(cls, size: int) -> Self:
        rows = [-(-size // _BRANCHES)]
        while rows[-1] > 1:
            rows.append(-(-rows[-1] // _BRANCHES))
        return cls(tuple(jnp.zeros((count, _BRANCHES)) for count in rows))

    def set(self, indices: jax.Array, numbers: jax.Array) -> Self:
        """The tree with new numbers at some indices. Of those for one index, one is kept."""
        levels = []
        for level in self.levels:
            indices, columns = jnp.divmod(indices, _BRANCHES)
            levels.append(xla.put(level, (indices, columns), numbers))
            numbers = xla.get(levels[-1], indices).sum(1)
        return self.replace(levels=tuple(levels))

    def draw(self, key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
        """`count` indices, stratified at the root, and their numbers. A 0 is never drawn.

        Each level has its own random number: one float32 could not tell a million entries apart.
        """
        uniform = randomness.to_uniform(randomness.bits(key, len(self.levels) * count))
        shares = list(uniform.reshape(-1, count))
        shares[0] = (jnp.arange(count) + shares[0]) / count
        indices, columns = jnp.zeros(count, jnp.int32), np.arange(_BRANCHES, dtype=np.int32)
        for level, share in zip(reversed(self.levels), shares, strict=True):
            rows = xla.get(level, indices)
            starts = jnp.where(columns[:, None] < columns, rows[:, :, None], 0).sum(1)
            is_passed = (starts <= (share * rows.sum(1))[:, None]) & (rows > 0)
            column = jnp.where(is_passed, columns, 0).max(1)
            indices = indices * _BRANCHES + column
        return indices, xla.pick(rows, column)
