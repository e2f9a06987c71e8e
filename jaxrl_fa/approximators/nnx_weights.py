"""Where each seed's first weights come from, for each way of giving an NNX module."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from jaxrl_fa._config import checks, eager
from jaxrl_fa._config.frozen import Frozen
from jaxrl_fa.approximators import noise, redrawing
from jaxrl_fa.approximators.nnx_torso import NnxTorso, Path, Weights, arrays_of
from jaxrl_fa.networks import Pretrained

_TO_KEEP = "to start every seed from the same weights, pass fa.networks.Pretrained(module)"


def torso_of(name: str, value: Any) -> NnxTorso:
    """The torso for an NNX module, a function that builds one, or a `Pretrained`."""
    with jax.core.eval_context():  # a config may be built under jit
        if isinstance(value, Pretrained):
            return _keeping_weights(value.module)
        if isinstance(value, nnx.Module):
            return _redrawing_weights(value)
        return _building(name, value)


def _keeping_weights(module: object) -> NnxTorso:
    if not isinstance(module, nnx.Module):
        raise checks.InputError(f"Pretrained takes a flax NNX module, not {type(module).__name__}")
    weights = _on_host(arrays_of(module)[0])
    digest = hashlib.sha256(b"".join(array.tobytes() for array in weights.values())).hexdigest()
    draw = Frozen(functools.partial(_draw, weights, {}), _key(0))
    return NnxTorso(module, draw, note=f" from weights #{digest[:12]}")


def _redrawing_weights(module: nnx.Module) -> NnxTorso:
    weights, constants = map(_on_host, arrays_of(module))
    for path, array in constants.items():
        if array.size > 2 and redrawing.find_draw(array):
            raise _random_constant(path)
    kept = {path: array for path, array in weights.items() if redrawing.is_constant(array)}
    draws = {}
    for path in (path for path in weights if path not in kept):
        if (draw := redrawing.find_draw(weights[path])) is None:
            raise checks.InputError(
                f"each seed needs fresh weights, but {'.'.join(path)} of this module cannot be "
                "drawn again: it was trained, loaded or edited, or is not a normal or uniform draw "
                f"from nnx.Rngs(n) with n below {redrawing.SEEDS}. Pass a function that builds the "
                f"module, such as lambda rngs: {type(module).__name__}(..., rngs=rngs); or, "
                f"{_TO_KEEP}"
            )
        draws[path] = draw
    return NnxTorso(module, Frozen(functools.partial(_draw, kept, draws), _key(0)))


def _draw(kept: Weights, draws: dict[Path, redrawing.Draw], key: jax.Array) -> Weights:
    # Arrays that shared a key still do, and the seed of the user's Rngs has no say.
    numbers = [draw.key_number for draw in draws.values()]
    fresh = {
        path: draw(jax.random.fold_in(key, numbers.index(draw.key_number)))
        for path, draw in draws.items()
    }
    return jax.tree.map(jnp.asarray, kept) | fresh


def _building(name: str, build: Callable[..., Any]) -> NnxTorso:
    module = _build(name, build, _key(0))
    weights, constants = map(_on_host, arrays_of(module))
    others = _on_host(arrays_of(_build(name, build, _key(1)))[1]) if constants else {}
    for path, other in others.items():
        if other.tobytes() != constants[path].tobytes():
            raise _random_constant(path)
    draw = functools.partial(_built_weights, name, build)
    if not all(map(redrawing.is_constant, weights.values())) and not noise.reads_key(draw):
        raise checks.InputError(
            f"the function given as {name} ignores its rngs, so all seeds would have the same "
            f"weights; hand them to the module's layers, or, {_TO_KEEP}"
        )
    return NnxTorso(module, Frozen(draw, _key(0)))


def _built_weights(name: str, build: Callable[..., Any], key: jax.Array) -> Weights:
    return arrays_of(_build(name, build, key))[0]


def _build(name: str, build: Callable[..., Any], key: jax.Array) -> nnx.Module:
    wanted = (
        f"{name} must be a flax module, or a function from an nnx.Rngs to an NNX module that JAX "
        f"can trace, but calling {getattr(build, '__name__', type(build).__name__)}"
    )
    try:
        # An NNX class hides its constructor's arguments behind **kwargs.
        arguments = inspect.signature(build).parameters.values()
        by_name = any(a.name == "rngs" or a.kind is a.VAR_KEYWORD for a in arguments)
        module = build(rngs=nnx.Rngs(key)) if by_name else build(nnx.Rngs(key))
    except (TypeError, ValueError, AttributeError) as error:
        raise checks.InputError(f"{wanted} raised {type(error).__name__}: {error}") from error
    if not isinstance(module, nnx.Module):
        raise checks.InputError(f"{wanted} gave a {type(module).__name__}")
    return module


def _random_constant(path: Path) -> checks.InputError:
    return checks.InputError(
        f"the module's array {'.'.join(path)} is random but not a parameter, so seeds cannot each "
        "have their own; make it an nnx.Param, read through jax.lax.stop_gradient if it is fixed"
    )


def _on_host(arrays: Weights) -> dict[Path, np.ndarray]:
    if eager.is_traced(arrays) or any(isinstance(x, jax.ShapeDtypeStruct) for x in arrays.values()):
        raise checks.InputError(
            "this NNX module has no concrete weights, as when it is built under jit, vmap or "
            "eval_shape; pass a function that builds it, such as lambda rngs: MyNet(rngs)"
        )
    return {path: np.array(array) for path, array in arrays.items()}


def _key(seed: int) -> jax.Array:
    return jax.random.key(seed, impl="threefry2x32")
