"""How a direction becomes a change of weights: plain SGD, or any optax optimiser."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from jaxrl_fa import _xla as xla
from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa.vectors import Vector

Optimizer = str | Callable[..., optax.GradientTransformation]

NAMES = ("sgd", "adam", "adamw", "radam", "rmsprop", "adagrad")


def check(name: str, value: Any) -> Optimizer:
    """A name from `NAMES`, or a function from a learning rate to an optax transformation."""
    if isinstance(value, optax.GradientTransformation):
        raise checks.InputError(
            f"{name} must be a function of the learning rate, such as optax.adam, not "
            "optax.adam(1e-3); give the rate as step_size"
        )
    if callable(value):
        return next((known for known in NAMES if value is getattr(optax, known)), value)
    return checks.one_of(*NAMES)(name, value)


def _build(optimizer: Optimizer, step_size: jax.Array) -> optax.GradientTransformation:
    return (getattr(optax, optimizer) if isinstance(optimizer, str) else optimizer)(step_size)


def init(optimizer: Optimizer, step_size: jax.Array, params: Vector) -> optax.OptState:
    """The optimiser's first state; plain SGD has none."""
    state = () if optimizer == "sgd" else _build(optimizer, step_size).init(params)
    if optax.tree.get_all_with_path(state, "learning_rate"):
        raise checks.InputError(
            "this optimizer keeps its first learning rate in its state, and would ignore step_size "
            "from then on; pass it without optax.inject_hyperparams"
        )
    return state


def ascend(
    optimizer: Optimizer,
    step_size: jax.Array,
    params: Vector,
    opt_state: optax.OptState,
    error: jax.Array,
    direction: Vector,
) -> tuple[Vector, optax.OptState]:
    """w + α · error · direction, or the optimiser's version of that step."""
    if optimizer == "sgd":  # optax would write out the zeros of a sparse direction
        return vectors.add(params, direction, step_size * error), opt_state
    gradient = vectors.add(vectors.zeros_like(params), direction, -error)
    gradient, params = xla.finished((gradient, params))
    update = xla.with_reciprocals(_build(optimizer, step_size).update)
    updates, opt_state = update(gradient, opt_state, params)
    return optax.apply_updates(params, updates), opt_state
