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


def select(condition: ArrayLike, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), if_true, if_false)


def when(condition: jax.Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if the condition holds, and otherwise `value` at no cost.

    This is a loop of at most one turn: unlike `lax.cond`, it works on `value` in place, and
    under `vmap` it runs only if some run needs it.
    """

    def turn(carry: tuple[jax.Array, T]) -> tuple[jax.Array, T]:
        return jnp.zeros((), bool), change(carry[1])

    return jax.lax.while_loop(lambda carry: carry[0], turn, (condition, value))[1]
