"""Running a recurrent cell of either of flax's kinds, on a batch of input vectors."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax

from jaxrl_fa._config import checks
from jaxrl_fa.approximators.linen_torso import with_tuples
from jaxrl_fa.transition import Memory
from jaxrl_fa.vectors import Vector

CellLike = nn.RNNCellBase | Callable[..., object]


def check(name: str, value: Any) -> CellLike:
    """The check for a field that holds a cell."""
    is_module = hasattr(value, "initialize_carry")
    if isinstance(value, nn.Module) and is_module:
        # A cell over images would take the batch for an image's rows.
        if getattr(value, "num_feature_axes", 1) != 1:
            raise checks.InputError(
                f"{name} is given vectors, but {type(value).__name__} takes images"
            )
        return with_tuples(value)
    if is_module or isinstance(value, nn.Module) or not _takes_inputs_and_rngs(value):
        raise checks.InputError(
            f"{name} must be a linen cell such as nn.GRUCell(64), or a function that builds an NNX "
            "one, such as lambda inputs, rngs: nnx.GRUCell(inputs, 64, rngs=rngs); not "
            f"{getattr(value, '__name__', type(value).__name__)}"
        )
    return value


def _takes_inputs_and_rngs(build: Any) -> bool:
    try:
        inspect.signature(build).bind(1, rngs=None)
    except TypeError:
        return False
    return True


def pure(cell: CellLike) -> "LinenCell | NnxCell":
    """The cell as pure functions."""
    return LinenCell(cell) if isinstance(cell, nn.Module) else NnxCell(cell)


class LinenCell(NamedTuple):
    cell: Any

    def init(self, key: jax.Array, x: jax.Array) -> Vector:
        return self.cell.init(key, self.first_carry(x), x).get("params", {})

    def first_carry(self, x: jax.Array) -> Memory:
        return self.cell.initialize_carry(jax.random.key(0), x.shape)

    def step(self, params: Vector, carry: Memory, x: jax.Array) -> tuple[Memory, jax.Array]:
        return self.cell.apply({"params": params}, carry, x)


class NnxCell:
    """Its carry starts at 0."""

    def __init__(self, build: Callable[..., Any]) -> None:
        from flax import nnx  # slow to import

        self._nnx, self._build = nnx, build

    def init(self, key: jax.Array, x: jax.Array) -> Vector:
        return self._nnx.to_pure_dict(self._nnx.state(self._built(key, x), self._nnx.Param))

    def first_carry(self, x: jax.Array) -> Memory:
        def carry(key: jax.Array) -> Memory:
            return self._built(key, x).initialize_carry(x.shape, self._nnx.Rngs(key))

        shapes = jax.eval_shape(carry, jax.random.key(0))
        return jax.tree.map(jax.numpy.zeros_like, shapes)

    def step(self, params: Vector, carry: Memory, x: jax.Array) -> tuple[Memory, jax.Array]:
        cell = self._nnx.eval_shape(lambda: self._built(jax.random.key(0), x))
        self._nnx.update(cell, params)
        return cell(carry, x)

    def _built(self, key: jax.Array, x: jax.Array) -> Any:
        return self._build(x.shape[-1], rngs=self._nnx.Rngs(key))
