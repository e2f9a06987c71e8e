"""Compiling users' code for calls on concrete values, without holding on to a stale trace.

`jax.jit` knows a function by its identity, so it misses a change to a global that the function
reads. Here each new learner makes the next call trace again, and compile only if the trace differs.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxrl_fa._xla import jaxprs

T = TypeVar("T")

_MOST_KEPT = 256
_traced_lately: dict[Hashable, Callable[..., Any]] = {}


def is_traced(tree: Any) -> bool:
    """Whether JAX is tracing any part of `tree`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def trace_again() -> None:
    """Have each `compiled` function look at its code again at its next call."""
    _traced_lately.clear()


def compiled(function: Callable[..., T]) -> Callable[..., T]:
    """`function`, compiled if its arguments are concrete. Those given by keyword are static."""

    @functools.wraps(function)
    def call(*args: Any, **static: Hashable) -> T:
        leaves, structure = jax.tree.flatten(args)
        kinds = tuple(map(type, leaves))
        if _has_tracer(kinds):
            return function(*args, **static)
        signature = function, structure, kinds, *map(_form, leaves), *static.items()
        if (jitted := _traced_lately.get(signature)) is None:

            def flat(*leaves: Any) -> T:  # or `jit` would flatten the state a second time
                return function(*jax.tree.unflatten(structure, leaves), **static)

            fresh = jax.jit(flat)
            traced = fresh.trace(*leaves).jaxpr
            identity = signature, jaxprs.fingerprint(traced), jaxprs.callbacks(traced.jaxpr)
            if len(_traced_lately) == _MOST_KEPT:
                trace_again()
            jitted = _traced_lately[signature] = _first_like(_Code(identity, fresh))
        return jitted(*leaves)

    return call


@functools.lru_cache(_MOST_KEPT)
def _has_tracer(kinds: tuple[type, ...]) -> bool:
    return any(issubclass(kind, jax.core.Tracer) for kind in kinds)


def _form(leaf: Any) -> Hashable:
    """The shape and type, at a fraction of the cost of `jax.typeof`."""
    is_key = not isinstance(getattr(leaf, "dtype", None), np.dtype | None)
    if is_key or isinstance(leaf, np.ndarray):
        return leaf.shape, leaf.dtype
    return getattr(leaf, "aval", None)


@dataclasses.dataclass(frozen=True)
class _Code:
    identity: Hashable
    jitted: Callable[..., Any] = dataclasses.field(compare=False)


@functools.lru_cache(_MOST_KEPT)
def _first_like(code: _Code) -> Callable[..., Any]:
    return code.jitted
