"""Running a flax NNX module as pure functions. Only a config that holds one imports this."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, traverse_util

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Constant
from jaxrl_fa.approximators import noise
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Vector

Path = tuple[str, ...]
Weights = dict[Path, Any]


class NnxTorso:
    """An NNX module less its weights and rngs, which is immutable and hashable.

    Args:
        module: gives the structure. Later changes to it have no effect.
        draw: from a key to first weights, by their paths. It compares by what it computes.
        note: what the description should say beyond the structure.
    """

    def __init__(
        self, module: nnx.Module, draw: Callable[[jax.Array], Weights], note: str = ""
    ) -> None:
        self._graph, params, keys, counts, constants = _split(module)
        self._paths, self._params = list(_by_path(params)), jax.tree.structure(params)
        self._keys, self._counts = jax.eval_shape(lambda: (keys, counts))
        self._constants = jax.tree.map(Constant, constants)
        self._draw = draw
        self._takes_rngs = _takes_rngs(module)
        self.takes_batches = bool(getattr(module, "takes_batches", False))
        self.__name__ = _describe(module) + note  # what results record

    def init(self, key: jax.Array, obs: Obs) -> tuple[Vector, jax.Array]:
        """Fresh weights, and an output of the right shape."""
        # `draw` was traced for one type of key.
        key = jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")
        params = traverse_util.unflatten_dict(self._draw(key))
        output = jax.eval_shape(lambda *args: self.sample(*args), key, params, obs)
        return params, jnp.zeros(output.shape, output.dtype)

    def sample(self, key: jax.Array, params: Vector, obs: Obs) -> jax.Array:
        """The output under one draw of the noise."""
        return self._apply(key, params, obs, training=True, pass_rngs=self._takes_rngs)

    def expected(self, params: Vector, obs: Obs) -> jax.Array:
        """The output after `eval()`, and averaged over any noise that the module insists on."""
        pass_rngs = self._takes_rngs and not self._runs_without_rngs(params, obs)

        def output(key: jax.Array, params: Vector, obs: Obs) -> jax.Array:
            return self._apply(key, params, obs, training=False, pass_rngs=pass_rngs)

        if (pass_rngs or self._keys) and noise.reads_key(output, params, obs):
            return noise.mean_over_draws(lambda key: output(key, params, obs))
        return output(jax.random.key(0), params, obs)

    def _runs_without_rngs(self, params: Vector, obs: Obs) -> bool:
        def output(params: Vector, obs: Obs) -> jax.Array:
            return self._apply(jax.random.key(0), params, obs, training=False, pass_rngs=False)

        try:
            jax.eval_shape(output, params, obs)
        except (TypeError, ValueError, AttributeError, AssertionError):
            return False  # a fault that has another cause is raised again by the real call
        return True

    def _apply(
        self, key: jax.Array, params: Vector, obs: Obs, *, training: bool, pass_rngs: bool
    ) -> jax.Array:
        weights = traverse_util.flatten_dict(params)
        streams, structure = jax.tree.flatten(self._keys)
        keys = [
            jax.random.split(jax.random.fold_in(key, number), stream.shape)
            for number, stream in enumerate(streams, start=1)
        ]
        module = nnx.merge(
            self._graph,
            jax.tree.unflatten(self._params, [weights[path] for path in self._paths]),
            jax.tree.unflatten(structure, keys),
            jax.tree.map(lambda count: jnp.zeros(count.shape, count.dtype), self._counts),
            jax.tree.map(lambda constant: jnp.asarray(constant.array), self._constants),
        )
        if not training:
            module.eval()
        if pass_rngs:
            return module(obs, rngs=nnx.Rngs(jax.random.fold_in(key, 0)))
        return module(obs)

    def _identity(self) -> tuple[Any, ...]:
        return self.__name__, self._draw, jax.tree.leaves(self._constants), self._graph

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NnxTorso) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self.__name__)

    def __repr__(self) -> str:
        return self.__name__


def arrays_of(module: nnx.Module) -> tuple[Weights, Weights]:
    """A module's weights, and the plain arrays that it holds, each by its path."""
    _, params, _, _, constants = _split(module)
    return _by_path(params), _by_path(constants)


def _takes_rngs(module: nnx.Module) -> bool:
    call = type(module).__call__
    # Sequential hands them on to its layers, though some versions' signature does not say so.
    return call is nnx.Sequential.__call__ or "rngs" in inspect.signature(call).parameters


def _split(module: nnx.Module) -> tuple[Any, ...]:
    if not callable(module):
        raise checks.InputError(f"the module {type(module).__name__} has no __call__")
    parts = nnx.split(module, nnx.Param, nnx.RngKey, nnx.RngCount, ...)
    for path, value in nnx.to_flat_state(parts[-1]):
        if isinstance(value, nnx.Variable):
            raise checks.InputError(
                f"the module keeps the {type(value).__name__} {'.'.join(map(str, path))}, which no "
                "learner updates; use a module with parameters only, such as LayerNorm in place of "
                "BatchNorm, and hold a constant as a plain array"
            )
    return parts


def _by_path(state: nnx.State) -> Weights:
    return {
        tuple(map(str, path)): leaf
        for path, value in nnx.to_flat_state(state)
        for leaf in jax.tree.leaves(value)
    }


def _describe(value: Any, parents: tuple[int, ...] = ()) -> str:
    """A module's layers and settings as text with no addresses, so the same in every process."""
    if id(value) in parents:
        return "..."
    parents = (*parents, id(value))
    if isinstance(value, nnx.Variable):
        return str(list(value.shape))
    if isinstance(value, np.ndarray | jax.Array):
        return repr(Constant(value))
    if isinstance(value, list | tuple | nnx.List):
        return f"({', '.join(_describe(item, parents) for item in value)})"
    if isinstance(value, dict | nnx.Module):
        parts = value if isinstance(value, dict) else _settings(value)
        texts = sorted(f"{name}={_describe(part, parents)}" for name, part in parts.items())
        return f"{type(value).__name__}({', '.join(texts)})"
    if value is None or isinstance(value, int | float | str | np.generic):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)


def _settings(module: nnx.Module) -> dict[str, Any]:
    """A module's attributes, less its rngs and those at their defaults, which flax adds to."""
    arguments = inspect.signature(type(module).__init__).parameters
    defaults = {name: _describe(argument.default) for name, argument in arguments.items()}
    return {
        name: value
        for name, value in vars(module).items()
        if not str(name).startswith("_")
        and not isinstance(value, nnx.Rngs | nnx.RngStream)
        and (isinstance(value, nnx.Module) or _describe(value) != defaults.get(name, "None"))
    }
