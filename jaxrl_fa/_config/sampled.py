"""A user's function of the step, known by the values that it takes."""

import hashlib
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa._config.frozen import Frozen

_EVERY_STEP_UNTIL = 2**17
_LAST_STEP = 2**30  # leaves the function room to add to the step without overflow


class Sampled:
    """A function of the step, with a name that tells it from others in any process.

    Attributes:
        extremes: the step and the value where it is lowest, and where it is highest.
    """

    def __init__(self, name: str, function: Callable[[jax.Array], ArrayLike]) -> None:
        later = np.geomspace(_EVERY_STEP_UNTIL, _LAST_STEP, 2**15).round()
        steps = np.concatenate([np.arange(_EVERY_STEP_UNTIL), later]).astype(np.int64)
        with jax.core.eval_context():
            values = _sample(name, function, steps.astype(np.int32))
            self._function = Frozen(function, jnp.zeros((), jnp.int32))
            # Devices round float32 differently, so the name comes from float64.
            with jax.enable_x64(True):
                self.__name__ = _name(_sample(name, function, steps))
        # Rounding can take a schedule from 1 to 0 just outside that range.
        values = np.where(abs(values) < 1e-6 * values.max(), 0, values)
        self.extremes = [
            (int(steps[i]), float(f"{values[i]:.6g}")) for i in (values.argmin(), values.argmax())
        ]

    def __call__(self, step: ArrayLike) -> jax.Array:
        return jnp.asarray(jnp.vectorize(self._function)(jnp.asarray(step, jnp.int32)), float)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sampled) and self._function == other._function

    def __hash__(self) -> int:
        return hash(self._function)

    def __repr__(self) -> str:
        return self.__name__


def _sample(name: str, function: Callable[[jax.Array], ArrayLike], steps: np.ndarray) -> np.ndarray:
    try:
        values = np.asarray(jax.jit(jax.vmap(lambda t: jnp.asarray(function(t))))(steps), float)
    except (TypeError, ValueError, IndexError) as error:
        raise checks.InputError(
            f"{name} must be a function of the step alone that JAX can trace, with jnp.where in "
            f"place of `if` and jnp in place of math; calling it raised {type(error).__name__}: "
            + str(error).partition("\n")[0]
        ) from error
    if values.shape != steps.shape:
        raise checks.InputError(f"{name} must give one number, not shape {values.shape[1:]}")
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise checks.InputError(
            f"{name} must be finite, but at step {steps[bad[0]]:,} it is {values[bad[0]]}"
        )
    return values


def _name(values: np.ndarray) -> str:
    peak = float(np.float32(abs(values).max())) or 1.0
    levels = np.round(values / peak * 2**24).astype("<i8")
    digest = hashlib.sha256(repr(peak).encode() + levels.tobytes()).hexdigest()
    first, last = levels[[0, -1]] * peak / 2**24
    return f"{first:.3g} to {last:.3g} #{digest[:12]}"
