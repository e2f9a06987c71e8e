"""What a step rule is given, and what it must give."""

from abc import abstractmethod
from typing import NamedTuple, Protocol, runtime_checkable

import jax

from jaxrl_fa._config import checks
from jaxrl_fa.transition import Memory
from jaxrl_fa.vectors import Vector


class Step(NamedTuple):
    """One step of a learner, which plain SGD would take as w ← w + α δ z.

    With sparse features `gradient` is sparse, and so is `trace` if the learner keeps none. The
    functions of `fa.vectors` take either kind. For a minibatch, δ is −1 and both vectors are the
    gradient of its loss.

    Attributes:
        step_size: α, read from the learner's schedule.
        error: δ, times the importance ratio if there is one.
        gradient: ∇v̂ or ∇q̂ at the state that is being updated.
        trace: z, or `gradient` again.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> x = jnp.array([1.0, 0.0])
        >>> step = fa.step_rules.Step(step_size=0.5, error=2.0, gradient=x, trace=x)
        >>> fa.vectors.scale(step.step_size * step.error, step.trace).tolist()
        [1.0, 0.0]
    """

    step_size: jax.Array
    error: jax.Array
    gradient: Vector
    trace: Vector


@runtime_checkable
class StepRule(Protocol):
    """The part that moves the weights: a config's `step_rule`. Its memory is `state.opt_state`.

    Derive yours from `fa.Settings` too, so that its `float` fields are open to a grid. If it sets
    `needs_own_error = True`, learners from minibatches refuse it. If it defines
    `step_sizes(memory, params, step_size)`, that serves `state.step_sizes()`.

    Examples:
        >>> import jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import td0
        >>> class Sign(fa.Settings, fa.step_rules.StepRule):
        ...     def update(self, memory, params, step):
        ...         factor = step.step_size * jnp.sign(step.error)
        ...         return memory, fa.vectors.add(params, step.trace, factor)
        >>> config = td0.Config(fa.Linear(fa.features.OneHot(2)), step_size=0.5, step_rule=Sign())
        >>> step = fa.Transition(obs=0, reward=9, next_obs=1, terminated=True, truncated=False)
        >>> td0.update(td0.init(config, jax.random.key(0), 0), step).params.tolist()
        [0.5, 0.0]
    """

    def init(self, params: Vector, step_size: jax.Array) -> Memory:
        """The first memory, given the first weights and the first α. By default there is none."""
        return ()

    @abstractmethod
    def update(self, memory: Memory, params: Vector, step: Step) -> tuple[Memory, Vector]:
        """The memory and the weights after a step."""


def check_takes_minibatches(rule: StepRule | None) -> None:
    """Refuse a rule that would mistake the gradient of a loss for that of one value."""
    if getattr(rule, "needs_own_error", False):
        raise checks.InputError(
            f"the step_rule {type(rule).__name__} needs the error and gradient of one transition, "
            "but this learner steps on minibatches; give it an optimizer such as adam"
        )
