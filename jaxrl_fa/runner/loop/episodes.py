"""What a score needs beyond each point's means, so that it does not depend on the points."""

import jax
import jax.numpy as jnp
from flax import struct

CUT = "cut_episodes"
"""How many episodes since the last point were cut by a resume, and so are in no score."""

NAMES = "ended_steps", "ongoing_steps", "ongoing_return", "ongoing_length", CUT
"""The total length of the episodes that ended since the last point, what `Previous` gives, and that."""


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
