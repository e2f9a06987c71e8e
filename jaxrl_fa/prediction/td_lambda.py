"""Semi-gradient TD(λ) (Sutton and Barto, sections 12.2 and 12.9)."""

import jax

from jaxrl_fa import learner, traces, vectors
from jaxrl_fa.learner import predict
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.TraceConfig):
    """Settings of TD(λ)."""


class State(learner.State[Config]):
    """Adds `trace`, which holds γλz between steps."""

    trace: vectors.Vector


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, trace=vectors.zeros_like)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← ρ (γλz + ∇v̂(S, w)) (12.25), then w ← w + α δ z (12.7), with ρ = 1 on-policy."""
    config, t, x = state.config, transition, state.gradient(transition.obs, transition.action)
    z = traces.visit(config.trace, state.trace, x)
    state = state.ascend(t.ratio * td_error(state, t), z, x)
    return state.replace(trace=traces.decay(z, config.gamma * config.lam * t.ratio, t.done))
