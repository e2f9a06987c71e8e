"""A cosine that a CPU computes several at a time. XLA calls the C library for each number."""

import math

import jax
import jax.numpy as jnp

# Of sin(πy) in y, to within float32's rounding for |y| ≤ ½.
_SERIES = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(6)]


def cos_pi(x: jax.Array) -> jax.Array:
    """`jnp.cos(jnp.pi * x)`."""
    if x.dtype != jnp.float32:
        return jnp.cos(jnp.pi * x)
    y = 0.5 - abs(x - 2 * jnp.floor(x / 2 + 0.5))
    total = jnp.zeros_like(y)
    for coefficient in reversed(_SERIES):
        total = total * y**2 + coefficient
    return y * total
