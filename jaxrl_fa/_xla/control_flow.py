"""Branches and loops that skip their work under `vmap` too, and keep an accelerator busy.

Under `vmap`, `lax.cond` runs both sides. On an accelerator, the host waits for the card at each
turn of a loop whose length data decides, and at each branch that holds a loop of any kind.
"""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state
from jax.typing import ArrayLike

from jaxrl_fa._xla import jaxprs
from jaxrl_fa._xla.masking import both, masked, only_if
from jaxrl_fa._xla.target import Range, target

T = TypeVar("T")

# A branch costs a GPU about 10 µs: as long as a few kernels, or a pass over this many numbers.
_NUMBERS_WORTH_A_BRANCH = 2**23
_PRODUCTS_WORTH_A_BRANCH = 4
_OPERATIONS_WORTH_A_BRANCH = 256


@jax.custom_batching.custom_vmap
def in_any_run(condition: jax.Array) -> jax.Array:
    """`condition` itself; under `vmap`, one shared answer to whether it holds in any run."""
    return condition


@in_any_run.def_vmap
def _(_size: int, _batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_run(condition.any()), False


@jax.custom_batching.custom_vmap
def _in_this_run(condition: jax.Array) -> jax.Array:
    """`condition`, in code that `in_any_run(condition)` guards. Outside `vmap` it is a constant."""
    return jnp.ones_like(condition)


@_in_this_run.def_vmap
def _(_size: int, _batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return condition, True


@dataclasses.dataclass
class LeftOut:
    """The work that was left out of a trace: when each piece is needed, and how often if known."""

    conditions: list[jax.Array] = dataclasses.field(default_factory=list)
    periods: list[int] = dataclasses.field(default_factory=list)
    trace: Any = dataclasses.field(default_factory=get_opaque_trace_state)


_left_out: contextvars.ContextVar[LeftOut | None] = contextvars.ContextVar("left", default=None)


@contextlib.contextmanager
def leaving_out_waits() -> Iterator[LeftOut]:
    """Trace without the work that would make the host wait.

    The results are wrong whenever one of the conditions holds, and must then be thrown away.
    """
    token = _left_out.set(left_out := LeftOut())
    try:
        yield left_out
    finally:
        _left_out.reset(token)


def when(
    condition: jax.Array, change: Callable[[T], T], value: T, *, period: int | None = None
) -> T:
    """`change(value)` if the condition holds, else `value`.

    Args:
        period: if the change is much work that comes once in so many steps, that number.
    """
    runs = target.value.accelerator_runs
    if runs is None:
        return _branch(condition, change, value)
    jaxpr = jax.make_jaxpr(change)(value).jaxpr
    if jaxprs.uses(jaxpr, "while") or (period or 1) > 1:
        return value if _leave_out(condition, period) else _branch(condition, change, value)
    is_cheap = (
        runs * jaxprs.numbers_computed(jaxpr) < _NUMBERS_WORTH_A_BRANCH
        and jaxprs.uses(jaxpr, "dot_general") < _PRODUCTS_WORTH_A_BRANCH
        and jaxprs.size(jaxpr) < _OPERATIONS_WORTH_A_BRANCH
    )
    if (is_cheap or jaxprs.holds_a_loop(jaxpr)) and not jaxprs.callbacks(jaxpr):
        return only_if(condition, change, value)
    return _branch(condition, change, value)


def repeat(
    count: ArrayLike,
    turn: Callable[[jax.Array, T], T],
    value: T,
    *,
    between: Range | None = None,
    usually: int = 0,
) -> T:
    """`value = turn(i, value)` for each i below `count`.

    Args:
        between: the lowest `count` that is common, and the highest that is possible.
        usually: if nothing bounds it closely, a number that `count` seldom passes.
    """
    if isinstance(count, int):
        return jax.lax.fori_loop(jnp.int32(0), count, turn, value)
    if target.value.accelerator_runs is None:
        return _loop(count, turn, value)
    if between is not None:
        return _fixed_loop(count, turn, value, *between)
    if _leave_out(jnp.greater(count, usually), None):
        return _fixed_loop(count, turn, value, usually, usually)
    return _loop(count, turn, value)


def short_loop(count: int, turn: Callable[[jax.Array, T], T], value: T) -> T:
    """`lax.fori_loop` over a few cheap turns. On an accelerator they are written out."""
    return jax.lax.fori_loop(0, count, turn, value, unroll=bool(target.value.accelerator_runs))


def _leave_out(condition: jax.Array, period: int | None) -> bool:
    left_out = _left_out.get()
    if left_out is None or left_out.trace != get_opaque_trace_state():
        return False  # a condition cannot get out of a nested `jit`, `vmap` or loop
    left_out.conditions.append(condition)
    left_out.periods += [period] if period else []
    return True


def _branch(condition: jax.Array, change: Callable[[T], T], value: T) -> T:
    def run(allowed: Any, value: T) -> T:
        needed = both(condition, allowed)

        def changed(old: T) -> T:
            return only_if(_in_this_run(needed), change, old)

        if target.value.accelerator_runs:  # the other way round, jax 0.10 copies to skip the change
            return jax.lax.cond(~in_any_run(needed), lambda old: old, changed, value)
        return jax.lax.cond(in_any_run(needed), changed, lambda old: old, value)

    return masked(run, value)


def _loop(count: ArrayLike, turn: Callable[[jax.Array, T], T], value: T) -> T:
    def run(allowed: Any, value: T) -> T:
        def one_turn(carry: tuple[jax.Array, T]) -> tuple[jax.Array, T]:
            i, old = carry
            needed = _in_this_run(both(i < count, allowed))
            return i + 1, only_if(needed, lambda old: turn(i, old), old)

        return jax.lax.while_loop(
            lambda carry: in_any_run(both(carry[0] < count, allowed)),
            one_turn,
            (jnp.zeros((), jnp.int32), value),
        )[1]

    return masked(run, value)


def _fixed_loop(
    count: ArrayLike, turn: Callable[[jax.Array, T], T], value: T, common: int, most: int
) -> T:
    guard = only_if if common == most else when

    def run(allowed: Any, value: T) -> T:
        def one_turn(i: jax.Array, old: T) -> T:
            return guard(both(i < count, allowed), lambda old: turn(i, old), old)

        if most == 1:
            return one_turn(jnp.zeros((), jnp.int32), value)
        return jax.lax.fori_loop(jnp.int32(0), most, one_turn, value)

    return masked(run, value) if most else value
