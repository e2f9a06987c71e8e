"""What the code that is being traced will run in, so that a workaround can take the right form."""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax


class Target(NamedTuple):
    """By default, a program of the user's own, of which nothing is known.

    Attributes:
        cpu_loop: a sweep's loop for CPUs, which may become one kernel.
        accelerator_runs: in a sweep's loop for accelerators, how many runs are side by side.
        interleaved: the code is under a `vmap` over the last axis of its tables.
    """

    cpu_loop: bool = False
    accelerator_runs: int | None = None
    interleaved: bool = False


target = jax.make_user_context(Target())
"""`with target(Target(...))` sets `target.value`, which is part of the key of JAX's caches."""

Range = tuple[int, int]

_ranges: contextvars.ContextVar[tuple[tuple[Any, Range], ...]] = contextvars.ContextVar(
    "ranges", default=()
)


@contextlib.contextmanager
def known_ranges(ranges: Iterable[tuple[Any, Range]]) -> Iterator[None]:
    """Vouch for the lowest and highest values that some traced integers will take."""
    token = _ranges.set(tuple(ranges))
    try:
        yield
    finally:
        _ranges.reset(token)


def range_of(number: Any, otherwise: Range) -> Range:
    """The lowest and highest value of a traced integer, if `known_ranges` has them."""
    return next((known for traced, known in _ranges.get() if traced is number), otherwise)
