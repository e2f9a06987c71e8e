"""A step size that is cut whenever it could overshoot."""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax

from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, Settings
from jaxrl_fa._numerics.active import Active
from jaxrl_fa.step_rules.base import Step, StepRule
from jaxrl_fa.transition import Memory
from jaxrl_fa.vectors import Vector


class ObGD(Settings, StepRule):
    """Overshooting-bounded gradient descent. Its authors give the learner `step_size=1`.

        w ← w + α δ z / max(1, α κ max(|δ|, 1) ‖z‖₁)

    Attributes:
        kappa: κ. No step moves the weights by more than 1/κ in all. Default 2.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = jnp.array([3.0, 1.0])
        >>> step = fa.step_rules.Step(step_size=1.0, error=10.0, gradient=x, trace=x)
        >>> fa.step_rules.ObGD(kappa=2).update((), jnp.zeros(2), step)[1].tolist()
        [0.375, 0.125]

    References:
        Elsayed et al., Streaming Deep Reinforcement Learning Finally Works (2024).
    """

    needs_own_error = True

    kappa: Annotated[float, checks.positive, LEAF] = 2.0

    def update(self, memory: Memory, params: Vector, step: Step) -> tuple[Memory, Vector]:
        alpha, delta = step.step_size, step.error
        overshoot = alpha * self.kappa * jnp.maximum(abs(delta), 1) * _length(step.trace)
        return memory, vectors.add(params, step.trace, alpha * (delta / jnp.maximum(overshoot, 1)))


def _length(z: Vector) -> jax.Array:
    """‖z‖₁, without copying a network's layers into one array."""
    if not isinstance(z, vectors.Sparse):
        return optax.tree.norm(z, ord=1)
    active = Active.of(z)
    return active.total(abs(active.x))
