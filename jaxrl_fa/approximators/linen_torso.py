"""Running a flax linen module, with its noise or without."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.errors
import flax.linen as nn
import jax

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import hashable
from jaxrl_fa.approximators import noise
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Vector


@dataclasses.dataclass(frozen=True)
class LinenTorso:
    """A linen module as pure functions of its weights and a batch of observations."""

    module: nn.Module

    def init(self, key: jax.Array, obs: Obs) -> tuple[Vector, jax.Array]:
        """Fresh weights, and an output of the right shape."""
        with nn.intercept_methods(_dropout_on):
            output, variables = self.module.init_with_output(key, obs)
        if others := sorted(variables.keys() - {"params"}):
            raise checks.InputError(
                f"the module keeps {others[0]!r}, which no learner updates; use a module with "
                "parameters only, such as LayerNorm in place of BatchNorm"
            )
        return variables.get("params", {}), output

    def sample(self, key: jax.Array, params: Vector, obs: Obs) -> jax.Array:
        """The output under one draw of the noise."""
        streams = self._streams(params, obs)
        rngs = dict(zip(streams, jax.random.split(key, len(streams)), strict=True))
        return self._apply(params, obs, rngs, _dropout_on)

    def expected(self, params: Vector, obs: Obs) -> jax.Array:
        """The output with Dropout off, and averaged over any noise that the module insists on."""
        try:
            return self._apply(params, obs, {}, _dropout_off)
        except flax.errors.InvalidRngError:
            # Linen falls back on "params" for a missing stream, so optional noise stays off.
            return noise.mean_over_draws(
                lambda key: self._apply(params, obs, {"params": key}, _dropout_off)
            )

    def _apply(
        self, params: Vector, obs: Obs, rngs: dict[str, jax.Array], interceptor: Callable[..., Any]
    ) -> Any:
        with nn.intercept_methods(interceptor):
            return self.module.apply({"params": params}, obs, rngs=rngs)

    def _streams(self, params: Vector, obs: Obs) -> list[str]:
        """The names of the rng streams that the module asks for, even if it can do without."""
        asked = {"params"}

        class Watched(dict[str, Any]):
            def __contains__(self, name: object) -> bool:
                asked.add(str(name))
                return super().__contains__(name)

        def watch(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            if (scope := context.module.scope) is not None:
                scope.rngs = Watched(scope.rngs)
            return _dropout_on(method, args, kwargs, context)

        with jax.disable_jit():  # or a layer under nn.jit would ask only the first time
            jax.eval_shape(
                lambda w, x: self._apply(w, x, {"params": jax.random.key(0)}, watch), params, obs
            )
        return sorted(asked)


def _is_dropout(context: Any) -> bool:
    return isinstance(context.module, nn.Dropout) and context.method_name == "__call__"


def _dropout_on(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Switch on each Dropout whose `deterministic` is left unsaid, which linen would refuse."""
    if _is_dropout(context) and context.module.deterministic is None and len(args) < 2:
        kwargs = kwargs | {"deterministic": bool(kwargs.get("deterministic"))}
    return method(*args, **kwargs)


def _dropout_off(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    if _is_dropout(context):
        return args[0] if args else kwargs["inputs"]
    return method(*args, **kwargs)


def with_tuples(value: Any) -> Any:
    """`value` with tuples for its lists, inside modules too, so that it can be hashed."""
    if isinstance(value, nn.Module):
        names = {field.name for field in dataclasses.fields(value) if field.init} - {"parent"}
        return value.clone(**{name: with_tuples(getattr(value, name)) for name in names})
    value = hashable(value)
    return tuple(map(with_tuples, value)) if type(value) is tuple else value
