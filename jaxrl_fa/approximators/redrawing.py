"""Working out how an NNX module's weights were drawn, in order to draw them again.

A module keeps neither its initialisers nor its constructor's arguments. But `nnx.Rngs(seed)` hands
out the keys `fold_in(key(seed), count)`, and nearly every initialiser scales one of four draws. So
we look for the key, draw and scale that give back the whole array. Weights that were trained,
loaded or edited have none, which is how they are told from fresh ones.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
from scipy import special

SEEDS = 2048
_KEYS_PER_SEED = 128
_PREFIX = 4
"""The first few numbers of a draw do not depend on its shape, so they serve to look up its key."""

_DRAWS: dict[str, Callable[..., jax.Array]] = {
    "truncated normal": lambda key, *like: jax.random.truncated_normal(key, -2, 2, *like),
    "normal": jax.random.normal,
    "uniform": functools.partial(jax.random.uniform, minval=-1),
    "positive uniform": jax.random.uniform,
}


@dataclasses.dataclass(frozen=True)
class Draw:
    """An initialiser, and the number of the key that it was given."""

    kind: str
    scale: float
    shape: tuple[int, ...]
    dtype: np.dtype
    key_number: int

    def __call__(self, key: jax.Array) -> jax.Array:
        return self.scale * _DRAWS[self.kind](key, self.shape, self.dtype)


def is_constant(weights: np.ndarray) -> bool:
    """Whether an array was filled with one number, as biases and a norm's scales are."""
    if weights.size == 1:  # it might have been drawn, unless it looks typed
        return bool(weights.dtype.type(f"{weights.item():.3g}") == weights.item())
    return bool((weights == weights.flat[:1]).all())


def find_draw(weights: np.ndarray) -> Draw | None:
    """The draw that gave these weights, if there is one."""
    if weights.size < 2 or weights.dtype not in (np.float32, np.float64):
        return None
    flat = weights.reshape(-1).astype(float)
    prefix = flat[:_PREFIX]
    # Among many keys, one would match two numbers by chance. So those get seed 0 only.
    seeds = SEEDS if weights.size > 2 else 1
    for kind in _DRAWS:
        starts = _starts(kind, weights.dtype)[: seeds * _KEYS_PER_SEED, : len(prefix)]
        cosines = (
            starts @ prefix / (np.linalg.norm(starts, axis=1) * np.linalg.norm(prefix) + 1e-300)
        )
        if cosines.max() < 1 - 1e-7:
            continue
        unit = Draw(kind, 1.0, weights.shape, weights.dtype, int(cosines.argmax()))
        drawn = np.asarray(unit(_key(unit.key_number)), float).reshape(-1)
        scale = drawn @ flat / (drawn @ drawn)
        if scale > 0 and np.allclose(scale * drawn, flat, rtol=0, atol=2e-6 * scale):
            return dataclasses.replace(unit, scale=float(f"{scale:.6g}"))
    return None


def _key(number: int | jax.Array) -> jax.Array:
    seed, count = divmod(number, _KEYS_PER_SEED)
    return jax.random.fold_in(jax.random.key(seed), count)


@functools.cache
def _starts(kind: str, dtype: np.dtype) -> np.ndarray:
    """The first numbers of this kind of draw for every key, up to a scale."""
    if kind == "positive uniform":
        return _uniform_starts(dtype)
    centred = 2 * _uniform_starts(dtype) - 1
    if kind == "uniform":
        return centred
    return special.erfinv(
        centred * (special.erf(2**0.5) if kind == "truncated normal" else 1 - 1e-9)
    )


@functools.cache
def _uniform_starts(dtype: np.dtype) -> np.ndarray:
    draw = jax.jit(jax.vmap(lambda number: jax.random.uniform(_key(number), (_PREFIX,), dtype)))
    return np.asarray(draw(np.arange(SEEDS * _KEYS_PER_SEED, dtype=np.int32)), float)
