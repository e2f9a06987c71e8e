"""Emphatic TD(λ) (Sutton and Barto, sections 11.8 and 12.11)."""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, traces, vectors
from jaxrl_fa._config import checks
from jaxrl_fa.learner import predict
from jaxrl_fa.learner.config import Lambda, StepSize
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.GradientConfig):
    """Settings of emphatic TD(λ).

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.0001.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.0.
        interest: a function of the observation; None is 1.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import emphatic_td
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = emphatic_td.Config(table, step_size=0.5)
        >>> state = emphatic_td.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, ratio=1, reward=4, next_obs=0, **ends)
        >>> emphatic_td.predict(emphatic_td.update(state, step), 0).round(3).tolist()
        2.0
    """

    needs = ("ratio",)

    step_size: StepSize = 1e-4  # the emphasis grows to about an episode's length, or 1 / (1 − γ)
    lam: Lambda = 0.0
    interest: Annotated[Callable[[Obs], Any] | None, checks.optional(checks.function)] = None


class State(learner.State[Config]):
    """Adds `trace` and `followon`, which hold γλz and ργF between steps."""

    episodic = ("trace", "followon")

    trace: vectors.Vector
    followon: jax.Array


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, trace=vectors.zeros_like, followon=jnp.zeros(()))


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """F ← ρ₋₁γF + I,  M = λI + (1 − λ)F,  z ← ρ (γλz + M ∇v̂(S, w)),  w ← w + α δ z."""
    config, t, x = state.config, transition, state.gradient(transition.obs)
    interest = 1.0 if config.interest is None else jnp.asarray(config.interest(t.obs), float)
    followon = state.followon + interest
    emphasis = config.lam * interest + (1 - config.lam) * followon
    z = vectors.accumulate(state.trace, x, emphasis)
    return state.ascend(t.ratio * td_error(state, t), z, x).replace(
        trace=traces.decay(z, config.gamma * config.lam * t.ratio, t.done),
        followon=traces.decay(followon, config.gamma * t.ratio, t.done),
    )
