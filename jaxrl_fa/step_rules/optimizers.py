"""The default step rule: plain SGD, or any optax optimiser."""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import optax

from jaxrl_fa import _xla as xla
from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa.step_rules.base import Step, StepRule
from jaxrl_fa.transition import Memory
from jaxrl_fa.vectors import Vector

OptimizerLike = str | Callable[..., optax.GradientTransformation]

NAMES = ("sgd", "adam", "adamw", "radam", "rmsprop", "adagrad")


def check(name: str, value: Any) -> OptimizerLike:
    """A name from `NAMES`, or a function from a learning rate to an optax transformation."""
    if isinstance(value, optax.GradientTransformation):
        raise checks.InputError(
            f"{name} must be a function of the learning rate, such as optax.adam, not "
            "optax.adam(1e-3); give the rate as step_size"
        )
    if callable(value):
        return next((known for known in NAMES if value is getattr(optax, known)), value)
    return checks.one_of(*NAMES)(name, value)


class Optimizer(Settings, StepRule):
    """w ← w + α δ z, or an optax optimiser's step down −δ z. A config's `optimizer=` means this rule.

    Attributes:
        optimizer: "sgd", "adam", "adamw", "radam", "rmsprop" or "adagrad", or a function from the
            learning rate to an optax transformation.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> rule, w, x = fa.step_rules.Optimizer("sgd"), jnp.zeros(2), jnp.array([1.0, 0.0])
        >>> rule.update(rule.init(w, 0.5), w, fa.step_rules.Step(0.5, 3.0, x, x))[1].tolist()
        [1.5, 0.0]
    """

    optimizer: Annotated[OptimizerLike, check] = "sgd"

    def init(self, params: Vector, step_size: jax.Array) -> Memory:
        memory = () if self.optimizer == "sgd" else self._build(step_size).init(params)
        if optax.tree.get_all_with_path(memory, "learning_rate"):
            raise checks.InputError(
                "this optimizer keeps its first learning rate in its state, and would ignore step_size "
                "from then on; pass it without optax.inject_hyperparams"
            )
        return memory

    def update(self, memory: Memory, params: Vector, step: Step) -> tuple[Memory, Vector]:
        if self.optimizer == "sgd":  # optax would write out the zeros of a sparse trace
            return memory, vectors.add(params, step.trace, step.step_size * step.error)
        gradient = vectors.add(vectors.zeros_like(params), step.trace, -step.error)
        gradient, params = xla.finished((gradient, params))
        update = xla.with_reciprocals(self._build(step.step_size).update)
        changes, memory = update(gradient, memory, params)
        return memory, optax.apply_updates(params, changes)

    def _build(self, step_size: jax.Array) -> optax.GradientTransformation:
        chosen = self.optimizer
        return (getattr(optax, chosen) if isinstance(chosen, str) else chosen)(step_size)
