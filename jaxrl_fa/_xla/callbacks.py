"""Calling Python from a compiled loop. `jax.pure_callback` makes a JAX array of each argument."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

Fill = Callable[[list[np.ndarray], np.ndarray], None]
"""Writes the results for a request into some arrays. Under `vmap`, all have its leading axes."""


def call_host(
    fill: Fill, results: Sequence[jax.ShapeDtypeStruct], request: jax.Array
) -> Sequence[jax.Array]:
    """One `jax.pure_callback` of a vector, also under `vmap`. On a CPU it is given XLA's own arrays."""
    returning = _Returning(fill, tuple(results))
    return jax.lax.platform_dependent(
        request,
        cpu=buffer_callback(_InPlace(fill), list(results), vmap_method="broadcast_all"),
        default=lambda x: jax.pure_callback(
            returning, list(results), x, vmap_method="broadcast_all"
        ),
    )


@dataclasses.dataclass(frozen=True, repr=False)
class _InPlace:
    __wrapped__: Fill

    def __call__(self, _context: Any, results: list[Any], request: Any) -> None:
        self.__wrapped__(list(map(np.asarray, results)), np.asarray(request))


@dataclasses.dataclass(frozen=True, repr=False)
class _Returning:
    __wrapped__: Fill
    results: tuple[jax.ShapeDtypeStruct, ...]

    def __call__(self, request: jax.Array) -> list[np.ndarray]:
        results = [np.empty(request.shape[:-1] + x.shape, x.dtype) for x in self.results]
        self.__wrapped__(results, np.asarray(request))
        return results
