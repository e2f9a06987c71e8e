"""The networks' default functions. JAX's own cannot be pickled, and these can.

Results record a function by its name, so each has the name that JAX gives it.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax
from jax.typing import DTypeLike


def relu(x: jax.Array) -> jax.Array:
    """max(x, 0)."""
    return nn.relu(x)


def init(key: jax.Array, shape: Sequence[int], dtype: DTypeLike | None = None) -> jax.Array:
    """LeCun's normal initialiser."""
    return nn.initializers.lecun_normal()(key, shape, dtype)
