"""Control flow that skips its work under `vmap` too, where `lax.cond` would run both sides."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def in_any_run(condition: jax.Array) -> jax.Array:
    """`condition` itself; under `vmap`, one shared answer to whether it holds in any run."""
    return condition


@in_any_run.def_vmap
def _(_size: int, _batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_run(condition.any()), False


@jax.custom_batching.custom_vmap
def in_this_run(condition: jax.Array) -> jax.Array:
    """`condition`, in code that `in_any_run(condition)` guards. Outside `vmap` it is a constant."""
    return jnp.ones_like(condition)


@in_this_run.def_vmap
def _(_size: int, _batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return condition, True


def select(condition: ArrayLike, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), if_true, if_false)


def when(condition: jax.Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if the condition holds, else `value`. Under `vmap` it runs if any run needs it."""
    return jax.lax.cond(
        in_any_run(condition),
        lambda old: select(in_this_run(condition), change(old), old),
        lambda old: old,
        value,
    )


def repeat(count: ArrayLike, turn: Callable[[jax.Array, T], T], value: T) -> T:
    """`value = turn(i, value)` for each i below `count`, at no cost if that is 0.

    Under `vmap` every run takes as many turns as the one with most, so `turn` must do no harm
    once i reaches its own count. That spares a select over all of `value` at every turn.
    """
    if isinstance(count, int):
        return jax.lax.fori_loop(jnp.int32(0), count, turn, value)
    return jax.lax.while_loop(
        lambda carry: in_any_run(carry[0] < count),
        lambda carry: (carry[0] + 1, turn(*carry)),
        (jnp.zeros((), jnp.int32), value),
    )[1]
