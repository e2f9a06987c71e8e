"""Weights together with a draw of noise, and what the noisy approximators share."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.interpreters import partial_eval

from jaxrl_fa.vectors import Vector

DRAWS = 32
"""How many draws stand in for the expectation, where noise cannot be switched off."""


class Noisy(NamedTuple):
    """What `with_noise` returns: weights, and the key of one draw of the noise.

    An approximator's `gradient` and `loss_gradient` take it, and differentiate `params` alone.

    Attributes:
        params: the plain weights.
        key: the source of all the noise.

    Examples:
        >>> import jax
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.approximators import Noisy
        >>> class Jittered(fa.Approximator):
        ...     def with_noise(self, params, key):
        ...         return Noisy(params, key)
        ...
        ...     def values(self, params, obs):
        ...         if isinstance(params, Noisy):
        ...             return params.params * obs + jax.random.uniform(params.key)
        ...         return params * obs + 0.5
        >>> noisy = Jittered().with_noise(2.0, jax.random.key(0))
        >>> float(Jittered().gradient(noisy, 3.0, None))
        3.0
    """

    params: Vector
    key: jax.Array


def plain(params: Vector) -> Vector:
    """The weights, without any draw of noise that came with them."""
    return params.params if isinstance(params, Noisy) else params


def part(approximator: Any, params: Vector, name: str) -> Vector:
    """The weights `params[name]` of an inner approximator, under a draw of its own if `params` is."""
    if not isinstance(params, Noisy):
        return params[name]
    key = jax.random.fold_in(params.key, zlib.crc32(name.encode()))
    return approximator.with_noise(params.params[name], key)


def gradient(function: Callable[[Vector], jax.Array], params: Vector) -> Vector:
    """The gradient of `function` at `params`, in the shape of the plain weights."""
    if isinstance(params, Noisy):
        return jax.grad(lambda w: function(Noisy(w, params.key)))(params.params)
    return jax.grad(function)(params)


def mean_over_draws(function: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """The mean of a function of a key, over keys that are always the same."""
    return jax.vmap(function)(jax.random.split(jax.random.key(0), DRAWS)).mean(0)


def reads_key(function: Callable[..., Vector], *args: Vector) -> bool:
    """Whether `function(key, *args)` depends on the key. Nothing is computed."""
    key = jax.eval_shape(lambda: jax.random.key(0))
    program = jax.make_jaxpr(lambda *given: function(*given))(key, *args).jaxpr
    _, is_used = partial_eval.dce_jaxpr(program, [True] * len(program.outvars))
    return is_used[0]
