"""Sums over episodes that count each by its length, so that a score does not depend on the points.

A mean of the episodes that ended at each point gives a short episode less weight when there are
many points, and a long one less when there are few.
"""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_fa._numerics.sums import Sum

NAMES = tuple(
    f"{part}_{value}" for part in ("ended", "ongoing") for value in ("steps", "return", "length")
)
"""The values that these give at each point."""


class Ended(struct.PyTreeNode):
    """Σ length × return and Σ length², over the episodes that have ended."""

    returns: Sum
    lengths: Sum

    @classmethod
    def zeros(cls) -> Self:
        return cls(Sum.zeros(), Sum.zeros())

    def add(self, ended: jax.Array, episode_return: jax.Array, length: jax.Array) -> Self:
        length = length.astype(float)
        return self.replace(
            returns=self.returns.add(jnp.where(ended, length * episode_return, 0).sum()),
            lengths=self.lengths.add(jnp.where(ended, length * length, 0).sum()),
        )

    def means(self, steps: jax.Array) -> dict[str, jax.Array]:
        """The values of a point, given the sum of the episodes' lengths."""
        return {
            "ended_steps": steps,
            "ended_return": self.returns.total / steps,
            "ended_length": self.lengths.total / steps,
        }


class Previous(struct.PyTreeNode):
    """The last episode that ended in each environment."""

    episode_return: jax.Array
    length: jax.Array

    def means(self, return_so_far: jax.Array, length_so_far: jax.Array) -> dict[str, jax.Array]:
        """The values of a point. An episode under way counts as this one, until it outlasts it."""
        has_outlasted, steps = length_so_far > self.length, length_so_far.astype(float)
        likely_return = jnp.where(has_outlasted, return_so_far, self.episode_return)
        likely_length = jnp.maximum(length_so_far, self.length)
        return {
            "ongoing_steps": steps.sum(),
            "ongoing_return": (steps * likely_return).sum() / steps.sum(),
            "ongoing_length": (steps * likely_length).sum() / steps.sum(),
        }
