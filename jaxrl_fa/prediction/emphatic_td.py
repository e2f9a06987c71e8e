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
    """Settings of emphatic TD(λ). `interest` is a function of the observation; by default it is 1."""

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
