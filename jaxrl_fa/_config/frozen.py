"""A user's function as a setting that cannot change once it is given."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

from jaxrl_fa._xla import jaxprs


class Frozen:
    """A function of one array, traced once, which compares and hashes by what it computes.

    A lambda made in a loop reads the loop's variable when it is called, so it would otherwise
    drift away from the description that was taken of it.
    """

    def __init__(self, function: Callable[[jax.Array], Any], example: jax.Array) -> None:
        self._given = function, example
        # A new lambda, since JAX would reuse an earlier trace of the function itself.
        self._program, result = jax.make_jaxpr(lambda x: function(x), return_shape=True)(example)
        self._structure = jax.tree.structure(result)
        self._identity = jaxprs.fingerprint(self._program), jaxprs.callbacks(self._program.jaxpr)

    def __call__(self, x: jax.Array) -> Any:
        return jax.tree.unflatten(self._structure, core.jaxpr_as_fun(self._program)(x))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, self._given

    def __deepcopy__(self, memo: Any) -> "Frozen":
        return self
