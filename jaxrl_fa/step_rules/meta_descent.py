"""Rules that learn a step size for each weight, by gradient descent on the error."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, Settings
from jaxrl_fa._numerics.active import Active
from jaxrl_fa.step_rules.base import Step, StepRule
from jaxrl_fa.transition import Memory
from jaxrl_fa.vectors import Vector

_LEAST_BETA, _MOST_BETA = -80.0, 40.0
"""Within these a step size stays finite in float32, and can be cut far enough for huge inputs."""


class Tuning(NamedTuple):
    """An entry for each weight. Its step size is α exp(beta), and h is a trace of its changes."""

    beta: jax.Array
    h: jax.Array
    normaliser: jax.Array | None = None


class _MetaDescent(Settings, StepRule):
    needs_own_error = True

    def step_sizes(self, memory: Memory, params: Vector, step_size: jax.Array) -> Vector:
        """The step size of each weight."""
        return ravel_pytree(params)[1](step_size * jnp.exp(memory.beta))


class IDBD(_MetaDescent):
    """Incremental delta-bar-delta. A step size grows while its weight keeps moving one way.

        βᵢ ← βᵢ + θ δ xᵢ hᵢ,   αᵢ = α exp(βᵢ)
        wᵢ ← wᵢ + αᵢ δ zᵢ
        hᵢ ← hᵢ max(0, 1 − αᵢ xᵢ zᵢ) + αᵢ δ zᵢ

    x is the gradient, and β starts at 0, so each step size starts at the learner's α. One step
    changes βᵢ by at most 2. The best θ falls with the scale of δ², and far above it the weights
    diverge. `Autostep` has no such setting.

    Attributes:
        meta_step_size: θ. At 0 this is plain SGD. Default 0.01.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import td0
        >>> rule = fa.step_rules.IDBD(meta_step_size=0.01)
        >>> config = td0.Config(fa.Linear(fa.features.Identity()), 0, 0.05, step_rule=rule)
        >>> sizes = fa.train(td0, config, "Tracking", steps=20_000).step_sizes()
        >>> bool(sizes[:5].min() > 5 * sizes[5:].max())  # only the first five inputs matter
        True

    References:
        Sutton, Adapting Bias by Gradient Descent (1992).
        Kearney et al., TIDBD: Adapting Temporal-difference Step-sizes Through Stochastic
        Meta-descent (2018), in its semi-gradient form.
    """

    meta_step_size: Annotated[float, checks.non_negative, LEAF] = 0.01

    def init(self, params: Vector, step_size: jax.Array) -> Memory:
        return Tuning(beta=_zeros(params), h=_zeros(params))

    def update(self, memory: Memory, params: Vector, step: Step) -> tuple[Memory, Vector]:
        seen, traced = Active.of(step.gradient), Active.of(step.trace)
        (beta, h, _), x, delta = seen.read(memory), seen.x, step.error
        beta = _moved(beta, jnp.clip(self.meta_step_size * delta * x * h, -2, 2))
        memory = memory._replace(beta=seen.write(memory.beta, beta))
        return _step_along(memory, params, step, seen, traced)


class Autostep(_MetaDescent):
    """IDBD that needs no tuning: its meta steps are normalised, and no step passes its target.

        gᵢ = δ xᵢ hᵢ,   vᵢ ← max(|gᵢ|, vᵢ + αᵢ |xᵢ zᵢ| (|gᵢ| − vᵢ) / τ)
        αᵢ ← αᵢ exp(μ gᵢ / vᵢ),   then αᵢ ← αᵢ / max(1, Σⱼ αⱼ |xⱼ zⱼ|) wherever zᵢ ≠ 0
        wᵢ and hᵢ as in `IDBD`

    The paper has z = x, and divides the step sizes of inputs that are 0 too. Its first step size is
    0.1; here that is the learner's `step_size`.

    Attributes:
        meta_step_size: μ. Default 0.01.
        horizon: τ, over which the normaliser v forgets. Default 10,000.

    Examples:
        >>> import jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import td0
        >>> config = td0.Config(fa.Linear(fa.features.Identity()), step_rule=fa.step_rules.Autostep())
        >>> x = jnp.array([100.0])  # SGD would overshoot a hundredfold
        >>> step = fa.Transition(obs=x, reward=3, next_obs=x, terminated=True, truncated=False)
        >>> round(float(td0.predict(td0.update(td0.init(config, jax.random.key(0), x), step), x)), 4)
        3.0

    References:
        Mahmood et al., Tuning-free Step-size Adaptation (2012).
    """

    meta_step_size: Annotated[float, checks.non_negative, LEAF] = 0.01
    horizon: Annotated[float, checks.positive, LEAF] = 10_000.0

    def init(self, params: Vector, step_size: jax.Array) -> Memory:
        return Tuning(beta=_zeros(params), h=_zeros(params), normaliser=_zeros(params))

    def update(self, memory: Memory, params: Vector, step: Step) -> tuple[Memory, Vector]:
        seen, traced = Active.of(step.gradient), Active.of(step.trace)
        (beta, h, v), x, delta = seen.read(memory), seen.x, step.error

        def rates(beta: jax.Array) -> jax.Array:
            return step.step_size * jnp.exp(beta) * abs(_overlap(seen, traced))

        g = delta * x * h
        v = jnp.maximum(abs(g), v + rates(beta) / self.horizon * (abs(g) - v))
        normalisers = seen.write(memory.normaliser, v)
        betas = seen.write(
            memory.beta, _moved(beta, self.meta_step_size * g / seen.read(normalisers))
        )

        overshoot = jnp.maximum(seen.total(rates(seen.read(betas))), 1)
        cut = jnp.where(traced.x != 0, -jnp.log(overshoot), 0)
        betas = traced.write(betas, _moved(traced.read(betas), cut))
        return _step_along(Tuning(betas, memory.h, normalisers), params, step, seen, traced)


def _step_along(
    memory: Tuning, params: Vector, step: Step, seen: Active, traced: Active
) -> tuple[Tuning, Vector]:
    """The memory and the weights after w ← w + α δ z, given the weights that x and z have."""

    def alpha(active: Active) -> jax.Array:
        return step.step_size * jnp.exp(active.read(memory.beta))

    h = seen.write(
        memory.h, seen.read(memory.h) * jnp.maximum(1 - alpha(seen) * _overlap(seen, traced), 0)
    )
    change = alpha(traced) * step.error * traced.x
    h = traced.write(h, traced.read(h) + change)
    return memory._replace(h=h), vectors.add(params, traced.vector(change))


def _overlap(seen: Active, traced: Active) -> jax.Array:
    """xᵢzᵢ, for each weight that the gradient has. A trace that is sparse is the gradient itself."""
    return seen.x * (seen.read(traced.x) if traced.indices is None else traced.x)


def _zeros(params: Vector) -> jax.Array:
    return jnp.zeros_like(ravel_pytree(params)[0])


def _moved(beta: jax.Array, change: jax.Array) -> jax.Array:
    """β + change, within its bounds. A change that is NaN, as 0 / 0 is, counts as none."""
    return jnp.clip(beta + jnp.where(jnp.isnan(change), 0, change), _LEAST_BETA, _MOST_BETA)
