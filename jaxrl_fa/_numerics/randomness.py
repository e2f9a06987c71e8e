"""Cheap random numbers for the inner loop.

One draw from `jax.random` costs about as much as a whole tile-coded update. A key is already
random or unique, so a few rounds of integer hashing are enough to turn it into a handful of
uniform numbers.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

_GOLDEN_RATIO = np.uint32(0x9E3779B9)


def scramble(x: jax.Array) -> jax.Array:
    """A one-to-one hash of uint32 values, with the constants of MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def bits(key: jax.Array, count: int) -> jax.Array:
    """`count` uniform uint32 values. Keys that differ in a single bit give unrelated ones."""
    seed = jnp.zeros((), jnp.uint32)
    for word in jax.random.key_data(key):
        seed = scramble((seed ^ word) + _GOLDEN_RATIO)
    return scramble(seed + np.arange(1, count + 1, dtype=np.uint32) * _GOLDEN_RATIO)


def to_uniform(bits: jax.Array) -> jax.Array:
    """uint32 values as floats in [0, 1), in steps of 2⁻²⁴ whether or not x64 is on."""
    return (bits >> 8).astype(jnp.int32).astype(float) * 2.0**-24


def uniform(key: jax.Array) -> jax.Array:
    """One number in [0, 1)."""
    return to_uniform(bits(key, 1)[0])


def normal(key: jax.Array, count: int) -> jax.Array:
    """`count` standard normal numbers."""
    return np.sqrt(2).item() * jax.lax.erf_inv(2 * to_uniform(bits(key, count)) - 1 + 2.0**-24)


def to_index(bits: jax.Array, size: ArrayLike) -> jax.Array:
    """uint32 values as integers in [0, size), uniform to within size / 2³²."""
    return (bits % jnp.maximum(size, 1).astype(jnp.uint32)).astype(jnp.int32)


def choice(bits: jax.Array, candidates: jax.Array) -> jax.Array:
    """The index of one of the true `candidates`, each as likely, given a uint32 value for each."""
    # Each candidate draws a lot that ends in its own number, and the highest lot wins.
    number = np.uint32(2 ** (len(candidates) - 1).bit_length() - 1)
    lots = (bits & ~number) | np.arange(len(candidates), dtype=np.uint32)
    return ((lots * candidates).max() & number).astype(jnp.int32)


def split(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A key to use now, and a stream for `nth_key` whose type is the same for any kind of key."""
    now, stream = jax.random.split(key)
    return now, jax.random.wrap_key_data(
        jax.random.bits(stream, (2,), jnp.uint32), impl="threefry2x32"
    )


def key_for_each(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Keys of this shape: `key` itself if it has it, or else split from it."""
    return key if jax.random.key_data(key).shape[:-1] == shape else jax.random.split(key, shape)


def nth_key(key: jax.Array, n: ArrayLike) -> jax.Array:
    """Key `n` of the stream that starts at `key`, which must be a random one.

    Threefry is a block cipher, so consecutive keys give independent numbers without hashing.
    """
    data = jax.random.key_data(key)
    is_last = np.arange(len(data)) == len(data) - 1
    data = data + is_last * jnp.asarray(n).astype(jnp.uint32)
    return jax.random.wrap_key_data(data, impl=jax.random.key_impl(key))
