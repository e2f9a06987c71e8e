"""Changes that a run can skip without a branch, and without a pass over a table or a buffer.

`only_if` is `jnp.where` between the changed value and the old one. On a large array that is only
written into, that would cost a copy and a pass. So the operations that can switch themselves off
go through `masked`, and what they return needs no `where`.
"""

import contextvars
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state
from jax.typing import ArrayLike

from jaxrl_fa._xla.target import target

T = TypeVar("T")


class _Mask:
    """A condition, and the arrays that are known to equal the old ones wherever it is false."""

    def __init__(self, condition: ArrayLike, value: Any) -> None:
        self.condition, self.trace = condition, get_opaque_trace_state()
        # Each array and its later versions share one list, which also keeps their ids taken.
        self._versions = {id(leaf): [leaf] for leaf in jax.tree.leaves(value)}

    def covers(self, value: Any) -> bool:
        is_same_trace = self.trace == get_opaque_trace_state()
        return is_same_trace and any(id(leaf) in self._versions for leaf in jax.tree.leaves(value))

    def add_version(self, old: Any, new: Any) -> None:
        if id(old) in self._versions and id(new) not in self._versions:
            self._versions[id(new)] = self._versions[id(old)]
            self._versions[id(new)].append(new)

    def settle(self, old: Any, new: Any) -> Any:
        versions = self._versions[id(old)]
        if any(new is version for version in versions):
            return new
        return jnp.where(self.condition, new, versions[-1])  # the older ones may be overwritten


_mask: contextvars.ContextVar[_Mask | None] = contextvars.ContextVar("mask", default=None)


def select(condition: ArrayLike, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees, but for the leaves that they share."""
    return jax.tree.map(lambda x, y: x if x is y else jnp.where(condition, x, y), if_true, if_false)


def only_if(condition: ArrayLike, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if the condition holds, else `value`. The work is done either way."""

    def run(allowed: Any, old: T) -> T:
        mask = _Mask(both(condition, allowed), old)
        return jax.tree.map(mask.settle, old, _under(mask, lambda: change(old)))

    return masked(run, value)


def masked(change: Callable[[Any, T], T], value: T) -> T:
    """`change(allowed, value)`, for a change that leaves `value` as it is unless `allowed`.

    `allowed` is the condition of the `only_if` that is changing `value`, or else plain True.
    """
    mask = _mask.get()
    if mask is None or not mask.covers(value):
        return change(True, value)
    new = _under(None, lambda: change(mask.condition, value))
    jax.tree.map(mask.add_version, value, new)
    return new


def in_place(change: Callable[[T], T], value: T) -> T:
    """`change(value)`, for a change entry by entry whose result is then written into."""
    return masked(
        lambda allowed, old: change(old) if allowed is True else select(allowed, change(old), old),
        value,
    )


def map_last(function: Callable[..., T], *inputs: Any) -> T:
    """`vmap` over the last axis, along which many tables are quickest to index together."""
    with target(target.value._replace(interleaved=True)):
        return jax.vmap(function, in_axes=-1, out_axes=-1)(*inputs)


def map_in_place(change: Callable[..., T], value: T, *inputs: Any) -> T:
    """`map_last`, for a change that `only_if` can switch off."""

    def run(allowed: Any, old: T) -> T:
        def one(entry: T, *inputs: Any) -> T:
            if allowed is True:
                return change(entry, *inputs)
            return only_if(allowed, lambda entry: change(entry, *inputs), entry)

        return map_last(one, old, *inputs)

    return masked(run, value)


def both(condition: Any, allowed: Any) -> Any:
    """`condition & allowed`, at no cost if `allowed` is plain True."""
    return condition if allowed is True else condition & allowed


def _under(mask: _Mask | None, work: Callable[[], T]) -> T:
    token = _mask.set(mask)
    try:
        return work()
    finally:
        _mask.reset(token)
